"""Loops. One is only unrolled if it runs over objects, or needs its counter at compile time."""

import ast
from collections.abc import Callable
from typing import Any

from graphmagic.frontend.islands.variables import AS_ON_ENTRY, State, Unreachable, join_states
from graphmagic.frontend.partial_eval import fragments
from graphmagic.frontend.partial_eval.assignments import AssignmentBuilder
from graphmagic.frontend.partial_eval.inputs import LONGEST_SEQUENCE
from graphmagic.frontend.partial_eval.variables import made_since
from graphmagic.frontend.partial_eval.virtual_objects import Extent, Items, Outside, Plan, held
from graphmagic.frontend.source.syntax import LOOPS
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Region, Value, Variable
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import INT, RANGE, UNKNOWN, ScalarType, Type
from graphmagic.primitives.inference import constant


class LoopBuilder(AssignmentBuilder):
    def _jump(self, jump: int, states: list[State | None]) -> None:
        loop = next((each for each in reversed(self.extents) if isinstance(each.syntax, LOOPS)), None)
        if loop is None or loop.born < self.activation.born:
            self.end(jump, constant(None))  # The loop is around this piece.
            return
        self.leave(loop)
        if loop.broke and jump == fragments.BREAK:
            self.store(loop.broke, constant(True))
        states.append(self.flow)
        self.emit(operations.BREAK if jump == fragments.BREAK else operations.CONTINUE)
        self.flow = None

    def on_Break(self, node: ast.Break) -> None:
        self._jump(fragments.BREAK, self.loop.breaks)

    def on_Continue(self, node: ast.Continue) -> None:
        self._jump(fragments.CONTINUE, self.loop.continues)

    def on_For(self, node: ast.For) -> None:
        iterable = self.expression(node.iter)
        written = len(self.region.nodes)
        try:
            if node in self.plan.live:
                raise Unsupported(
                    reasons.UNSUPPORTED_SYNTAX, "a loop over a container that a fallback in it may change"
                )
            is_counted = iterable.type == RANGE and not isinstance(iterable, Constant)
            items = None if is_counted and node not in self.plan.unrolled else self.iterator(iterable)
        except Unsupported as problem:
            del self.region.nodes[written:]
            self.span = self.span_of(node.iter)
            self._for(
                node, self.fallback(node.iter, problem, [(node.iter, iterable)]), UNKNOWN, lambda item: item, None
            )
            return
        if items is None:
            self._for(node, iterable, INT, lambda item: item, None, can_unroll=True)
            return
        is_forced = items.is_static or node in self.plan.unrolled
        length = held((self.pin(items.length) if is_forced else None) or items.length)
        count = length if type(length) is int else None
        if count is not None and count <= LONGEST_SEQUENCE and (is_forced or count < 2):
            is_exposed, stalings = self._body_uses_container(node), self.stalings
            self._unroll(node, items, count, lambda: self._exhausted(node, items))
            if is_exposed and self.stalings > stalings:
                raise Plan.add(self.plan.live, node)
        elif items.is_static:
            self.leave_to_python(node, self.not_constant("The length of this loop"), [(node.iter, iterable)])
        elif count and node in self.plan.peeled:
            self._unroll(node, items, 1, lambda: self._counted(node, items, 1))
        elif iterable.type == RANGE:
            self._for(node, iterable, INT, lambda item: item, count, can_unroll=True)
        else:
            self._counted(node, items, 0)

    def _body_uses_container(self, node: ast.For) -> bool:
        """Say whether a loop's body names a real list or dict that the loop takes its items from."""
        in_body = self.local_names_in(each for statement in node.body for each in ast.walk(statement))
        shared = {*self.local_names_in(ast.walk(node.iter))}.intersection(in_body)
        things = [held(value) for name in shared if (value := self.state.values.get(self.variable_named(name)))]
        return any(isinstance(thing, Outside) and isinstance(thing.value, list | dict) for thing in things)

    def _exhausted(self, node: ast.For, items: Items) -> None:
        items.check()
        self.block(node.orelse)

    def _counted(self, node: ast.For, items: Items, first: int) -> None:
        count = held(items.length) if isinstance(items.length, Constant) else None
        self._for(node, self.apply("range", constant(first), items.length), INT, items.at, count, can_unroll=True)

    def _assign_item(self, node: ast.For, item: Callable[[], Value]) -> None:
        try:
            value = item()
        except Unsupported:  # The function of a `map` has no graph form.
            raise Plan.add(self.plan.real, node.iter) from None
        self.assign(node.target, node.iter, value)

    def _unroll(self, node: ast.For, items: Items, count: int, rest: Callable[[], None]) -> None:
        broke = self._flag()
        for index in range(count):
            begin = lambda: self._assign_item(node, lambda: items.at(constant(index)))  # noqa: B023, E731
            self._unless(broke, lambda: self._step(node, broke, begin))  # noqa: B023
        self._unless(broke, rest)

    def _flag(self) -> Variable:
        broke = self.temporary("broke")
        self.store(broke, constant(False))
        return broke

    def _unless(self, broke: Variable, build: Callable[[], None]) -> None:
        if self.flow is not None:
            self.branch(self.load(broke), lambda: None, build)

    def _step(self, node: ast.For | ast.While, broke: Variable, begin: Callable[[], None]) -> None:
        """Write one step of an unrolled loop. If it may jump, it goes into a loop that runs once."""
        outer, values = self.loop, dict(self.state.values)
        self.loop = jumps = type(outer)()
        try:
            with (
                self.inside(Region([Value(INT)])) as body,
                self.within(Extent(next(self.clock), node, broke=broke)) as step,
            ):
                begin()
                self.block(node.body)
        finally:
            self.loop = outer
        states = [self.flow, *jumps.breaks, *jumps.continues]
        if step.conditional:
            self.emit(operations.FOR, [constant(range(1)), constant(0)], None, [body, Region()])
            self.flow = join_states(states, values)
        else:
            self.region.nodes += body.nodes[:-1] if states[1:] else body.nodes
            self.flow = states[-1]

    def _for(
        self,
        node: ast.For,
        sequence: Value,
        item: Type,
        at: Callable[[Value], Value],
        count: int | None,
        can_unroll: bool = False,
    ) -> None:
        def one_pass() -> tuple[list[Region], State | None]:
            ended = self.state.copy()
            with self.inside(Region([Value(item)])) as body:
                self._assign_item(node, lambda: at(body.parameters[0]))
                self.block(node.body)
            return [body], ended

        before = dict(self.state.types)
        regions = self._repeat(node, one_pass, can_unroll and (count or 0) <= LONGEST_SEQUENCE)
        self.emit(operations.FOR, [sequence, constant(0)], None, regions)
        if count:
            self._consider_peeling(node, before)

    def _consider_peeling(self, node: ast.For | ast.While, before: dict[Variable, Type]) -> None:
        """After `total = 0`, a first step may make `total` an array. If it surely runs, the rest needs no union."""
        if self.flow and node not in self.plan.peeled:
            numbers = [variable for variable, type_ in before.items() if getattr(type_, "is_python", False)]
            members = {member for variable in numbers for member in self.flow.types[variable].members}
            if any(not isinstance(each, ScalarType) and each not in (UNKNOWN, AS_ON_ENTRY) for each in members):
                raise Plan.add(self.plan.peeled, node)

    def on_While(self, node: ast.While, *, with_else: bool = True) -> None:
        broke = self._flag()
        for _ in range(LONGEST_SEQUENCE if node in self.plan.unrolled else node in self.plan.peeled):
            if self.flow is None or held(self.load(broke)) is not False or not self._is_constantly(node.test, True):
                break
            self._step(node, broke, lambda: None)
        self._unless(broke, lambda: self._while(node))

    def _is_constantly(self, test: ast.expr, wanted: bool) -> bool:
        """Write a test if it gives this constant, and else leave no trace of it."""
        written, state = len(self.region.nodes), self.state.copy()
        if held(self.condition(test)) is wanted:
            return True
        del self.region.nodes[written:]
        self.flow = state
        return False

    def _while(self, node: ast.While) -> None:
        if self._is_constantly(node.test, False):
            self.block(node.orelse)
            return
        before = dict(self.state.types)
        with self.inside(Region()):
            state, runs_once = self.state.copy(), self._is_constantly(node.test, True)
        self.flow = state

        def one_pass() -> tuple[list[Region], State | None]:
            with self.inside(Region()) as test:
                condition = self.condition(node.test)
                self.emit(operations.YIELD, [condition])
            ended = None if held(condition) is True else self.state.copy()
            with self.inside(Region()) as body:
                self.block(node.body)
            return [test, body], ended

        self.emit(operations.WHILE, (), None, self._repeat(node, one_pass, can_unroll=True))
        if runs_once:
            self._consider_peeling(node, before)

    def _repeat(
        self, node: Any, one_pass: Callable[[], tuple[list[Region], State | None]], can_unroll: bool
    ) -> list[Region]:
        since = next(self.clock)

        def forgetful_pass() -> tuple[list[Region], State | None]:
            """What a pass made is new each time, so it must not reach the head, where the types have to settle."""
            with self.within(Extent(since, node, True, can_unroll and node not in self.plan.unrolled)):
                try:
                    regions, ended = one_pass()
                except Unreachable:
                    raise Plan.add(self.plan.opaque, self.activation.outermost.syntax) from None
            for state in filter(None, [self.flow, *self.loop.continues, *self.loop.breaks]):
                for variable, type_ in list(state.types.items()):
                    if variable in self.owners and self.owners[variable].born > since:
                        del state.types[variable]
                    elif made_since(type_, since):
                        state.types[variable] = UNKNOWN
            return regions, ended

        self.heads.pop((self.activation, node), None)
        outer = self.loop
        try:
            with self.within(Extent(since, conditional=bool(node.orelse))):
                return self._iterate(node, forgetful_pass, node.orelse)
        finally:
            self.loop = outer
