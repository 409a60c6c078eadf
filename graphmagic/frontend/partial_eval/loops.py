"""Loops. One is only unrolled if it runs over objects, or needs its counter at compile time."""

import ast
import functools
from collections.abc import Callable

from graphmagic.frontend.core.builder import StatementHandlers
from graphmagic.frontend.core.expressions import condition
from graphmagic.frontend.core.flow import AS_ON_ENTRY, Jumps, Unreachable, join_states
from graphmagic.frontend.core.loops import Pass, for_pass, iterate, jump, while_pass
from graphmagic.frontend.partial_eval.boxing import made_since
from graphmagic.frontend.partial_eval.containers import iterator_over
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.fallbacks import local_names_in
from graphmagic.frontend.partial_eval.inputs import LONGEST_SEQUENCE
from graphmagic.frontend.partial_eval.statements import end_call, leave
from graphmagic.frontend.partial_eval.variables import load, temporary
from graphmagic.frontend.partial_eval.virtual_objects import Extent, Lessons, MadeIterator, Outside, held
from graphmagic.frontend.source.syntax import LOOPS, Jump
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Region, Value, Variable
from graphmagic.ir.nodes import For
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import INT, RANGE, UNKNOWN, ScalarType, Type
from graphmagic.primitives.inference import constant


def _jump(builder: Evaluator, node: ast.Break | ast.Continue) -> None:
    is_break = isinstance(node, ast.Break)
    loop = next((each for each in reversed(builder.extents) if isinstance(each.syntax, LOOPS)), None)
    if loop is None or loop.born < builder.activation.born:
        end_call(builder, Jump.BREAK if is_break else Jump.CONTINUE, constant(None))  # The loop is around this piece.
        return
    leave(builder, loop)
    if loop.broke and is_break:
        builder.store(loop.broke, constant(True))
    jump(builder, node)


def _any_for(builder: Evaluator, node: ast.For) -> None:
    iterable = builder.expression(node.iter)
    written = len(builder.region.nodes)
    try:
        if node in builder.lessons.live:
            raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "a loop over a container that a fallback in it may change")
        is_counted = iterable.type == RANGE and not isinstance(iterable, Constant)
        items = None if is_counted and node not in builder.lessons.unrolled else iterator_over(builder, iterable)
    except Unsupported as problem:
        del builder.region.nodes[written:]
        builder.span = builder.span_of(node.iter)
        _for(
            builder,
            node,
            builder.fallback(node.iter, problem, [(node.iter, iterable)]),
            UNKNOWN,
            lambda item: item,
            None,
        )
        return
    if items is None:
        _for(builder, node, iterable, INT, lambda item: item, None, can_unroll=True)
        return
    is_forced = items.is_static or node in builder.lessons.unrolled
    length = held((builder.pin(items.length) if is_forced else None) or items.length)
    count = length if type(length) is int else None
    if count is not None and count <= LONGEST_SEQUENCE and (is_forced or count < 2):
        is_exposed, stalings = _body_uses_container(builder, node), builder.stalings
        _unroll(builder, node, items, count, lambda: _exhausted(builder, node, items))
        if is_exposed and builder.stalings > stalings:
            raise Lessons.add(builder.lessons.live, node)
    elif items.is_static:
        builder.leave_to_python(node, builder.not_constant("The length of this loop"), [(node.iter, iterable)])
    elif count and node in builder.lessons.peeled:
        _unroll(builder, node, items, 1, lambda: _counted(builder, node, items, 1))
    elif iterable.type == RANGE:
        _for(builder, node, iterable, INT, lambda item: item, count, can_unroll=True)
    else:
        _counted(builder, node, items, 0)


def _body_uses_container(builder: Evaluator, node: ast.For) -> bool:
    """Say whether a loop's body names a real list or dict that the loop takes its items from."""
    in_body = local_names_in(builder, (each for statement in node.body for each in ast.walk(statement)))
    shared = {*local_names_in(builder, ast.walk(node.iter))}.intersection(in_body)
    things = [held(value) for name in shared if (value := builder.state.values.get(builder.variable_named(name)))]
    return any(isinstance(thing, Outside) and isinstance(thing.value, list | dict) for thing in things)


def _exhausted(builder: Evaluator, node: ast.For, items: MadeIterator) -> None:
    items.check()
    builder.block(node.orelse)


def _counted(builder: Evaluator, node: ast.For, items: MadeIterator, first: int) -> None:
    count = held(items.length) if isinstance(items.length, Constant) else None
    _for(builder, node, builder.apply("range", constant(first), items.length), INT, items.at, count, can_unroll=True)


def _item_at(builder: Evaluator, node: ast.For, at: Callable[[Value], Value], index: Value) -> Value:
    try:
        return at(index)
    except Unsupported:  # The function of a `map` has no graph form.
        raise Lessons.add(builder.lessons.real, node.iter) from None


def _unroll(builder: Evaluator, node: ast.For, items: MadeIterator, count: int, rest: Callable[[], None]) -> None:
    broke = _flag(builder)

    def begin(index: int) -> None:
        builder.assign(node.target, node.iter, _item_at(builder, node, items.at, constant(index)))

    for index in range(count):
        _unless(builder, broke, functools.partial(_step, builder, node, broke, functools.partial(begin, index)))
    _unless(builder, broke, rest)


def _flag(builder: Evaluator) -> Variable:
    broke = temporary(builder, "broke")
    builder.store(broke, constant(False))
    return broke


def _unless(builder: Evaluator, broke: Variable, build: Callable[[], None]) -> None:
    if builder.flow is not None:
        builder.branch(load(builder, broke), lambda: None, build)


def _step(builder: Evaluator, node: ast.For | ast.While, broke: Variable, begin: Callable[[], None]) -> None:
    """Write one step of an unrolled loop. If it may jump, it goes into a loop that runs once."""
    outer, values = builder.loop, dict(builder.state.values)
    builder.loop = jumps = Jumps()
    try:
        with (
            builder.inside(Region([Value(INT)])) as body,
            builder.within(Extent(next(builder.clock), node, broke=broke)) as step,
        ):
            begin()
            builder.block(node.body)
    finally:
        builder.loop = outer
    states = [builder.flow, *jumps.breaks, *jumps.continues]
    if step.conditional:
        builder.add(For([constant(range(1)), constant(0)], regions=[body, Region()]))
        builder.flow = join_states(states, values)
    else:
        builder.region.nodes += body.nodes[:-1] if states[1:] else body.nodes
        builder.flow = states[-1]


def _for(
    builder: Evaluator,
    node: ast.For,
    sequence: Value,
    item: Type,
    at: Callable[[Value], Value],
    count: int | None,
    can_unroll: bool = False,
) -> None:
    one_pass = functools.partial(for_pass, builder, node, item, functools.partial(_item_at, builder, node, at))
    before = dict(builder.state.types)
    regions = _repeat(builder, node, one_pass, can_unroll and (count or 0) <= LONGEST_SEQUENCE)
    builder.add(For([sequence, constant(0)], regions=regions))
    if count:
        _consider_peeling(builder, node, before)


def _consider_peeling(builder: Evaluator, node: ast.For | ast.While, before: dict[Variable, Type]) -> None:
    """After `total = 0`, a first step may make `total` an array. If it surely runs, the rest needs no union."""
    if builder.flow and node not in builder.lessons.peeled:
        numbers = [variable for variable, type_ in before.items() if getattr(type_, "is_python", False)]
        members = {member for variable in numbers for member in builder.flow.types[variable].members}
        if any(not isinstance(each, ScalarType) and each not in (UNKNOWN, AS_ON_ENTRY) for each in members):
            raise Lessons.add(builder.lessons.peeled, node)


def _any_while(builder: Evaluator, node: ast.While) -> None:
    broke = _flag(builder)
    for _ in range(LONGEST_SEQUENCE if node in builder.lessons.unrolled else node in builder.lessons.peeled):
        if (
            builder.flow is None
            or held(load(builder, broke)) is not False
            or not _is_constantly(builder, node.test, True)
        ):
            break
        _step(builder, node, broke, lambda: None)
    _unless(builder, broke, lambda: _while(builder, node))


def _is_constantly(builder: Evaluator, test: ast.expr, wanted: bool) -> bool:
    """Write a test if it gives this constant, and else leave no trace of it."""
    mark = builder.mark()
    if held(condition(builder, test)) is wanted:
        return True
    builder.rewind(mark)
    return False


def _while(builder: Evaluator, node: ast.While) -> None:
    if _is_constantly(builder, node.test, False):
        builder.block(node.orelse)
        return
    before = dict(builder.state.types)
    with builder.inside(Region()):
        state, runs_once = builder.state.copy(), _is_constantly(builder, node.test, True)
    builder.flow = state

    one_pass = functools.partial(while_pass, builder, node)
    builder.emit(operations.WHILE, (), None, _repeat(builder, node, one_pass, can_unroll=True))
    if runs_once:
        _consider_peeling(builder, node, before)


def _repeat(
    builder: Evaluator, node: ast.For | ast.While, one_pass: Callable[[], Pass], can_unroll: bool
) -> list[Region]:
    since = next(builder.clock)

    def forgetful_pass() -> Pass:
        """What a pass made is new each time, so it must not reach the head, where the types have to settle."""
        with builder.within(Extent(since, node, True, can_unroll and node not in builder.lessons.unrolled)):
            try:
                regions, ended = one_pass()
            except Unreachable:
                raise Lessons.add(builder.lessons.opaque, builder.activation.outermost.syntax) from None
        for state in filter(None, [builder.flow, *builder.loop.continues, *builder.loop.breaks]):
            for variable, type_ in list(state.types.items()):
                if variable in builder.owners and builder.owners[variable].born > since:
                    del state.types[variable]
                elif made_since(type_, since):
                    state.types[variable] = UNKNOWN
        return regions, ended

    builder.heads.pop((builder.activation, node), None)
    outer = builder.loop
    try:
        with builder.within(Extent(since, conditional=bool(node.orelse))):
            return iterate(builder, node, forgetful_pass, node.orelse)
    finally:
        builder.loop = outer


STATEMENTS: StatementHandlers = {ast.For: _any_for, ast.While: _any_while, ast.Break: _jump, ast.Continue: _jump}
