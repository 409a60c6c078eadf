"""Loops, which Python and native code can hand to each other between any two steps."""

import ast
import contextlib
import functools

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import StatementHandlers
from graphmagic.frontend.core.flow import AS_ON_ENTRY, State, Unreachable
from graphmagic.frontend.core.loops import Pass, iterate, jump, while_pass
from graphmagic.frontend.core.statements import in_python
from graphmagic.frontend.islands.lessons import ANY_NAME
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import rows
from graphmagic.frontend.source.derived import Role, derive
from graphmagic.frontend.source.syntax import at, may_be_iterator, opens_rows
from graphmagic.ir import heap, operations
from graphmagic.ir.activations import cursor_names, is_cursor
from graphmagic.ir.graph import Region, Value, Variable
from graphmagic.ir.nodes import For, Load, Statement
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, AnyType, ContainerType, ObjectType, TupleType, Type, is_typed, join
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import ITERATORS, item_type, unpack


def sequence_of(builder: IslandState, node: ast.expr) -> Value:
    """Build what a `for` statement runs over, where `enumerate`, `zip` and their kin have a graph form."""
    sequence = _sequence_of(builder, node)
    if isinstance(sequence.type, TupleType):  # Nothing else can see that a display is a list.
        return access.with_real_lists(builder, builder.apply("tuple", *unpack(builder, sequence)))
    return sequence


def _sequence_of(builder: IslandState, node: ast.expr) -> Value:
    if not isinstance(node, ast.Call) or not node.args:
        return builder.expression(node)
    if not isinstance(node.func, ast.Name) and not (
        may_be_iterator(node.func) and isinstance(getattr(node.func, "value", None), ast.Name)
    ):
        return builder.expression(node)
    if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
        return builder.expression(node)
    with builder.inside(Region()):
        callee = builder.expression(node.func)
    primitive = next((each for cls, each in ITERATORS.items() if getattr(callee, "value", None) is cls), None)
    if primitive is None:
        return builder.expression(node)
    mark, flow = builder.mark(), builder.state.copy()
    builder.expression(node.func)
    positional = [sequence_of(builder, each) for each in node.args]
    keywords = {keyword.arg or "": builder.expression(keyword.value) for keyword in node.keywords}
    with contextlib.suppress(Unsupported):
        opened = call_table.call_primitive(primitive, builder, Arguments(positional, keywords), primitive.name)
        if is_typed(opened.type) or not builder.calls_out:
            return opened
    builder.rewind((mark[0], flow))
    return builder.expression(node)


def is_foreign_iterator(builder: IslandState, sequence: Value) -> bool:
    """Say whether it is a generator, or another iterator that may run any code, which the loop can call."""
    if not isinstance(sequence.type, ObjectType) or not builder.calls_out or builder.is_in_recursion:
        return False
    is_running = isinstance(sequence.node, Load) and is_cursor(sequence.node.variable.name)
    return class_attribute(sequence.type.cls, "__next__") is not MISSING and (
        is_running or heap.is_own_iterator(sequence.type.cls)
    )


def item_of(builder: IslandState, node: ast.For, sequence: Value) -> tuple[Value, Type]:
    """Return the sequence, through a fallback if only Python can iterate over it, and the type of its items."""
    try:
        sequence = access.without_none(builder, sequence)
        if is_foreign_iterator(builder, sequence):
            builder.lessons.written.add(ANY_NAME)
            return sequence, builder.given_by(node.target)
        if not isinstance(held := sequence.type, ContainerType) or held.cls in (list, tuple):
            return sequence, UNKNOWN if held == UNKNOWN else item_type(held)
        if held.cls not in heap.ITERATORS:
            held = ContainerType(heap.ITERATOR_CLASSES[held.cls], held.origins)
            sequence = access.evaluate(builder, iter, [sequence], held)
        keys, values = (AnyType(heap.keys_of(held, part)) for part in (heap.ITEM, heap.VALUE))
        views = {"values": values, "items": TupleType((keys, values))}
        return sequence, next(
            (each for name, each in views.items() if held.cls is heap.ITERATOR_CLASSES[heap.VIEW_CLASSES[name]]), keys
        )
    except Unsupported as problem:
        builder.span = builder.span_of(node.iter)
        return builder.fallback(node.iter, problem, [(node.iter, sequence)]), UNKNOWN


@functools.lru_cache(maxsize=256)
def _with_item_apart(loop: ast.For) -> tuple[str, list[ast.stmt]]:
    """An iterator cannot give an item twice, so the item waits in a temporary for a statement that assigns it."""
    name = f"$item{loop.lineno}_{loop.col_offset}"
    first = at(loop.target, ast.Assign([loop.target], ast.Name(name, ast.Load())))
    return name, [derive(first, loop, Role.PART), *loop.body]


def _one_pass(builder: IslandState, node: ast.For, item: Type, is_iterator: bool) -> Pass:
    ended = builder.state.copy()
    with builder.inside(Region([Value(item)])) as body, contextlib.suppress(Unreachable):
        if is_iterator:
            name, statements = _with_item_apart(node)
            builder.store(_variable(builder, name), body.parameters[0])
        else:
            statements = node.body
            builder.assign(node.target, node.iter, rows.taken(builder, builder.narrowed(body.parameters[0])))
        builder.block(statements)
    return [body], ended


def _variable(builder: IslandState, name: str) -> Variable:
    return builder.declare(name) if builder.activation is builder.root else builder.variable_named(name)


def for_loop(builder: IslandState, node: ast.For, sequence: Value, taken: Value, orelse: list[ast.stmt]) -> None:
    sequence, item = item_of(builder, node, sequence)
    cursor = [_variable(builder, name) for name in cursor_names(node)]
    for variable, value in zip(cursor, (sequence, taken), strict=True):
        builder.state.types[variable] = value.type
    calls_out = is_foreign_iterator(builder, sequence)
    is_iterator = calls_out or access.class_of(sequence.type) in heap.ITERATORS
    regions = iterate(builder, node, functools.partial(_one_pass, builder, node, item, is_iterator), orelse)
    builder.add(For([sequence, taken], regions=regions, cursor=cursor, calls_out=calls_out))
    for variable in cursor if builder.flow else ():
        builder.state.types[variable] = UNKNOWN


def _for(builder: IslandState, node: ast.For) -> None:
    if opens_rows(node.iter):
        in_python(builder, node)  # Only Python opens a table, and the loop then has native code of its own.
        return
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
