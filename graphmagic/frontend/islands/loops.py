"""Loops, which Python and native code can hand to each other between any two steps."""

import ast
import functools

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import StatementHandlers
from graphmagic.frontend.core.flow import AS_ON_ENTRY, State
from graphmagic.frontend.core.loops import for_pass, iterate, jump, while_pass
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.syntax import may_be_iterator
from graphmagic.ir import operations
from graphmagic.ir.activations import cursor_names
from graphmagic.ir.graph import Region, Value
from graphmagic.ir.nodes import For, Statement
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, Type, join
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import ITERATORS, item_type


def sequence_of(builder: IslandState, node: ast.expr) -> Value:
    """Build what a `for` statement runs over, where `enumerate`, `zip` and their kin have a graph form."""
    if not isinstance(node, ast.Call) or not node.args:
        return builder.expression(node)
    if not isinstance(node.func, ast.Name) and not may_be_iterator(node.func):
        return builder.expression(node)
    if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
        return builder.expression(node)
    with builder.inside(Region()):
        callee = builder.expression(node.func)
    primitive = next((each for cls, each in ITERATORS.items() if getattr(callee, "value", None) is cls), None)
    if primitive is None:
        return builder.expression(node)
    builder.expression(node.func)
    operands = [(each, sequence_of(builder, each)) for each in node.args]
    named = builder.operands(*(keyword.value for keyword in node.keywords))
    keywords = {keyword.arg or "": value for keyword, (_, value) in zip(node.keywords, named, strict=True)}
    arguments = Arguments([value for _, value in operands], keywords)
    return builder.attempt(
        node, operands + named, lambda *_: call_table.call_primitive(primitive, builder, arguments, primitive.name)
    )


def item_of(builder: IslandState, node: ast.For, sequence: Value) -> tuple[Value, Type]:
    """Return the sequence, through a fallback if only Python can iterate over it, and the type of its items."""
    try:
        return sequence, UNKNOWN if sequence.type == UNKNOWN else item_type(sequence.type)
    except Unsupported as problem:
        builder.span = builder.span_of(node.iter)
        return builder.fallback(node.iter, problem, [(node.iter, sequence)]), UNKNOWN


def for_loop(builder: IslandState, node: ast.For, sequence: Value, taken: Value, orelse: list[ast.stmt]) -> None:
    sequence, item = item_of(builder, node, sequence)
    names = cursor_names(node)
    cursor = [
        builder.declare(name) if builder.activation is builder.root else builder.variable_named(name) for name in names
    ]
    for variable, value in zip(cursor, (sequence, taken), strict=True):
        builder.state.types[variable] = value.type

    regions = iterate(builder, node, functools.partial(for_pass, builder, node, item, lambda each: each), orelse)
    builder.add(For([sequence, taken], regions=regions, cursor=cursor))
    for variable in cursor if builder.flow else ():
        builder.state.types[variable] = UNKNOWN


def _for(builder: IslandState, node: ast.For) -> None:
    for_loop(builder, node, sequence_of(builder, node.iter), constant(0), node.orelse)


def while_loop(builder: IslandState, node: ast.While, *, with_else: bool = True) -> None:
    regions = iterate(builder, node, functools.partial(while_pass, builder, node), node.orelse if with_else else [])
    builder.emit(operations.WHILE, (), None, regions)


def widen(builder: IslandState, head: State, grown: State, regions: list[Region], exits: list[State | None]) -> bool:
    """Mostly, a variable grows only because the loop is the first to assign it, and no load would change.

    Wherever such a variable may still be as on entry, it may then also be as an earlier step left it.
    """
    changes = {each: new for each, new in grown.types.items() if new != head.types.get(each, AS_ON_ENTRY)}
    for variable, new in changes.items():
        old = head.types.get(variable, AS_ON_ENTRY)
        if AS_ON_ENTRY not in old.members or AS_ON_ENTRY not in new.members:
            return False
        if variable in builder.read_as_on_entry and builder.resolve(variable, old) != builder.resolve(variable, new):
            return False
    nodes = (node for region in regions for node in region.walk() if isinstance(node, Statement))
    points = [node.after for node in nodes] + [state.types for state in exits if state]
    for types in (each for each in points if each is not None):
        for variable, new in changes.items():
            if AS_ON_ENTRY in (held := types.get(variable, AS_ON_ENTRY)).members:
                types[variable] = new if held is AS_ON_ENTRY else join(new, held)
    return True


STATEMENTS: StatementHandlers = {ast.For: _for, ast.While: while_loop, ast.Break: jump, ast.Continue: jump}
