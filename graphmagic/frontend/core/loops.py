"""A loop is built again until the types at its head stop growing."""

import ast
from collections.abc import Callable

from graphmagic.frontend.core.builder import Builder
from graphmagic.frontend.core.expressions import condition
from graphmagic.frontend.core.flow import Jumps, State, join_states
from graphmagic.frontend.source.syntax import assigned_names
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Region, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type

MOST_LOOP_PASSES = 20
Pass = tuple[list[Region], State | None]  # A loop's regions, and the state in which it ends without a `break`.


def jump(builder: Builder, node: ast.Break | ast.Continue) -> None:
    is_break = isinstance(node, ast.Break)
    (builder.loop.breaks if is_break else builder.loop.continues).append(builder.flow)
    builder.emit(operations.BREAK if is_break else operations.CONTINUE)
    builder.flow = None


def while_pass(builder: Builder, node: ast.While) -> Pass:
    with builder.inside(Region()) as test:
        goes_on = condition(builder, node.test)
        builder.emit(operations.YIELD, [goes_on])
    ended = None if isinstance(goes_on, Constant) and goes_on.value else builder.state.copy()
    with builder.inside(Region()) as body:
        builder.block(node.body)
    return [test, body], ended


def for_pass(builder: Builder, node: ast.For, item: Type, value_for: Callable[[Value], Value]) -> Pass:
    """`value_for` gives what the loop's target gets for an item."""
    ended = builder.state.copy()
    with builder.inside(Region([Value(item)])) as body:
        builder.assign(node.target, node.iter, value_for(body.parameters[0]))
        builder.block(node.body)
    return [body], ended


def iterate(
    builder: Builder, node: ast.For | ast.While, one_pass: Callable[[], Pass], orelse: list[ast.stmt]
) -> list[Region]:
    """Return the regions of the last pass, followed by that of the `else` clause."""
    outer, key = builder.loop, (builder.activation, node)
    changing = {builder.activation.variables.get(name) for name in assigned_names([node])}
    values = {variable: value for variable, value in builder.state.values.items() if variable not in changing}
    # Starting from the last time that this loop was built keeps nested loops from taking exponential time.
    head = join_states([builder.state, builder.heads.get(key)], {})
    for _ in range(MOST_LOOP_PASSES):
        assert head
        builder.loop, builder.flow = Jumps(), State(dict(head.types), dict(values))
        regions, ended = one_pass()
        grown = join_states([head, builder.flow, *builder.loop.continues], {})
        assert grown
        if grown.types == head.types:
            break
        is_settled = builder.widen(head, grown, regions, [ended, *builder.loop.breaks])
        head = grown
        if is_settled:
            break
    else:
        raise Unsupported(reasons.LIMIT, f"the loop's types did not settle in {MOST_LOOP_PASSES} passes")
    builder.heads[key] = head
    breaks, builder.loop, builder.flow = builder.loop.breaks, outer, ended
    with builder.inside(Region()) as otherwise:
        builder.block(orelse)
    builder.flow = join_states([builder.flow, *breaks], values)
    return [*regions, otherwise]
