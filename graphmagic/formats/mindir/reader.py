"""Turns a MindIR program into a graph in value form, for the types of one call.

A `Switch` between functions becomes `if`, tail calls that come round again become `loop`, other recursion stays
`call`, and every other call is inlined. Names from the file are only looked up, and none reaches the graph.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphmagic.formats.errors import FormatError, quoted
from graphmagic.formats.mindir.arguments import accept, example_type
from graphmagic.formats.mindir.blocks import Flow
from graphmagic.formats.mindir.operators import ASSIGNMENTS
from graphmagic.formats.mindir.operators.operands import without_0d
from graphmagic.formats.mindir.program import Function, Program
from graphmagic.formats.mindir.slots import Slots, is_number, join
from graphmagic.formats.mindir.steps import Choice, Closure, StepReader, bind
from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Region, Value
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.nodes import Call
from graphmagic.ir.types import ArrayType, Type
from graphmagic.primitives.symbols import map_parts, parts, to_symbol, to_value
from graphmagic.transforms.value_form.dead_code import remove_dead_code

# The slots that leave a block hold the arguments for each block that may come next, under its number, with:
_NEXT = ("next",)  # which of them does come next,
_WEIGHTS = ("weights",)  # and the weights' values.
_RETURN = -1  # Stands for the caller.


def check(program: Program) -> None:
    """Raise `FormatError` unless the program makes sense for the inputs that it declares."""
    types = [example_type(each) for each in program.inputs]
    if None not in types:
        specialise(program, [each for each in types if each])


def specialise(program: Program, types: Sequence[Type]) -> Graph:
    """The graph takes the inputs and then the weights, and returns one value.

    If the program assigns to anything, that value is a pair: the result, and all the weights' new values.
    """
    reader = _Reader(program)
    try:
        while not (graph := reader.attempt(types)):
            pass
    except RecursionError:
        raise FormatError("its calls or tuples nest too deeply") from None
    return remove_dead_code(graph)


@dataclass(frozen=True)
class _Scope:
    flow: Flow
    loop: set[int] | None = None


class _NoResult(Exception):
    """A call is not yet known to return, since its own type is still being found."""


class _Recursive(Exception):
    """A function that was being inlined calls itself."""


def _targets(slots: Slots) -> list[int]:
    return sorted(path[0] for path in slots if len(path) == 1 and isinstance(path[0], int))


def _without(slots: Slots, name: int | str) -> Slots:
    return {path: leaf for path, leaf in slots.items() if path[0] != name}


class _Reader(StepReader):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.flows: dict[Function, Flow] = {}
        self.inlining: list[Function] = []
        self.recursive: set[Function] = set()
        self.graphs: dict[tuple[object, ...], Graph] = {}
        self.results: dict[tuple[Any, ...], Slots] = {}  # The types of what recursive calls give, as known so far.

    def attempt(self, types: Sequence[Type]) -> Graph | None:
        """Return None after learning something about recursion that calls for another attempt."""
        writer, program, assumed = self.writer, self.program, dict(self.results)
        stored = [ArrayType(weight.data.dtype, weight.data.shape, ANY_LAYOUT) for weight in program.weights]
        graph = Graph("loaded", Region([Value(each) for each in (*types, *stored)]))
        self.graphs, self.inlining, writer.region = {}, [], graph.body
        given = [to_symbol(writer, value) for value in graph.body.parameters]
        arguments = [accept(writer, *each) for each in zip(range(len(types)), program.inputs, given, strict=False)]
        self.weights = list(map(without_0d, given[len(types) :]))
        try:
            end = self.inline(program.main, tuple(arguments))
        except _Recursive:
            return None
        if self.results != assumed:
            return None
        if not end:
            raise FormatError("its graph never returns")
        result = writer.unpack((_RETURN,), end)
        if not all(map(is_number, parts(result))):
            raise FormatError("it returns something other than Tensors and numbers")
        result = (result, writer.unpack(_WEIGHTS, end)) if program.assigns else result
        writer.emit(operations.RETURN, [to_value(writer, map_parts(_fresh, result))])
        return graph

    def leave(self, target: int, payload: object) -> Slots:
        pack = self.writer.pack
        return {_NEXT: target} | pack((target,), payload) | pack(_WEIGHTS, tuple(self.weights))

    def arrive(self, target: int, slots: Slots) -> Any:
        self.weights = list(self.writer.unpack(_WEIGHTS, slots))
        return self.writer.unpack((target,), slots)

    def branch(self, condition: object, *routes: Callable[[], Slots]) -> Slots:
        weights = list(self.weights)

        def follow(route: Callable[[], Slots]) -> Slots:
            self.weights = list(weights)
            try:
                return route()
            except _NoResult:
                return {}

        return self.writer.branch(condition, *(functools.partial(follow, route) for route in routes))

    # Blocks

    def inline(self, function: Function, arguments: tuple[object, ...]) -> Slots:
        if function in self.inlining:
            self.recursive.add(function)
            raise _Recursive
        if function not in self.flows:
            self.flows[function] = Flow(function)
            self.writer.spend(len(self.flows[function].blocks))
        self.inlining.append(function)
        end = self.settle(_Scope(self.flows[function]), 0, self.leave(0, arguments))
        self.inlining.pop()
        return end

    def settle(self, scope: _Scope, first: int, slots: Slots, skips_first: bool = False) -> Slots:
        """Write the pending blocks that can only be reached through `first`, as far as the loop around them goes."""

        def belongs(block: int) -> bool:
            is_inside = block != _RETURN and (scope.loop is None or block in scope.loop)
            return is_inside and scope.flow.dominates(first, block) and not (skips_first and block == first)

        while (block := next(filter(belongs, _targets(slots)), None)) is not None:
            slots = self.enter(scope, block, slots) if _targets(slots) == [block] else self.perhaps(scope, block, slots)
        return slots

    def perhaps(self, scope: _Scope, block: int, slots: Slots) -> Slots:
        own = {path: leaf for path, leaf in slots.items() if path[0] in (block, *_WEIGHTS)}
        others = _without(slots, block)
        if len(left := _targets(others)) == 1:
            others[_NEXT] = left[0]
        return self.branch(slots[_NEXT] == block, lambda: self.settle(scope, block, own), lambda: others)

    def enter(self, scope: _Scope, block: int, slots: Slots) -> Slots:
        loop = scope.flow.loop_of(block)
        self.writer.spend(len(loop))
        try:
            if not loop:
                return self.block(scope, block, slots)
            staying = scope.flow.staying_branch(block, loop)
            inner = _Scope(scope.flow, loop)
            return (
                self.any_loop(inner, block, slots) if staying is None else self.while_loop(inner, block, slots, staying)
            )
        except _NoResult:
            return {}

    def block(self, scope: _Scope, block: int, slots: Slots) -> Slots:
        callee, arguments = self.run(scope.flow.blocks[block], self.arrive(block, slots))
        if callee is None:
            return self.leave(_RETURN, self.loaded(arguments))
        if not isinstance(callee, Choice):
            return self.jump(scope, block, callee, arguments)

        def route(closure: Any) -> Slots:
            slots = self.jump(scope, block, closure, arguments)
            target = slots[_NEXT]
            is_private = target > block and scope.flow.entrances[target] == 1
            return self.settle(scope, target, slots) if is_private else slots

        return self.branch(callee.condition, *(functools.partial(route, closure) for closure in callee.closures))

    def jump(self, scope: _Scope, block: int, callee: object, arguments: tuple[object, ...]) -> Slots:
        closure = bind(callee, arguments)
        if closure.function not in scope.flow.blocks[block].successors:
            raise FormatError("the file is damaged: a function has the name of a value")
        target = scope.flow.numbers[closure.function]
        if (block, target) in scope.flow.tangled:
            return self.leave(_RETURN, self.call(closure, ()))
        return self.leave(target, closure.bound)

    def while_loop(self, scope: _Scope, header: int, first: Slots, staying: int) -> Slots:
        """The header is written for the test, the body and the way out. What each does not need is dropped later."""

        def choose(slots: Slots) -> tuple[Choice, tuple[Any, ...]]:
            choice, arguments = self.run(scope.flow.blocks[header], self.arrive(header, slots))
            if not isinstance(choice, Choice):
                raise FormatError("the file is damaged: a loop has no test")
            return choice, arguments

        def take(slots: Slots, side: int) -> Slots:
            choice, arguments = choose(slots)
            return self.jump(scope, header, choice.closures[side], arguments)

        def test(slots: Slots) -> object:
            condition = to_value(self.writer, choose(slots)[0].condition)
            return self.writer.apply("builtin.not_", condition) if staying else condition

        def step(slots: Slots) -> Slots:
            return _without(self.settle(scope, header, take(slots, staying), skips_first=True), *_NEXT)

        return take(self.writer.loop(_without(first, *_NEXT), test, step), 1 - staying)

    def any_loop(self, scope: _Scope, header: int, first: Slots) -> Slots:
        """With `break` or `return`, the state also holds where to go next and what to take there."""

        def step(slots: Slots) -> Slots:
            return self.settle(scope, header, self.block(scope, header, slots), skips_first=True)

        last = self.writer.loop(first | {_NEXT: header}, lambda slots: slots[_NEXT] == header, step)
        last = _without(last, header)
        exits = _targets(last)
        return last | {_NEXT: exits[0]} if len(exits) == 1 else last if exits else {}

    # Calls

    def call(self, callee: Any, arguments: tuple[Any, ...]) -> Any:
        end = self.invoke(callee, arguments)
        if not end:
            raise _NoResult
        return self.arrive(_RETURN, end)

    def invoke(self, callee: object, arguments: tuple[object, ...]) -> Slots:
        if isinstance(callee, Choice):
            return self.branch(
                callee.condition, *(functools.partial(self.invoke, each, arguments) for each in callee.closures)
            )
        closure = bind(callee, arguments)
        if closure.function in self.recursive:
            return self.recurse(closure.function, closure.bound)
        return self.inline(closure.function, closure.bound)

    def recurse(self, function: Function, arguments: tuple[Any, ...]) -> Slots:
        writer, slots = self.writer, _without(self.leave(0, arguments), *_NEXT)
        if any(isinstance(leaf, Closure | Choice) for leaf in slots.values()):
            raise FormatError("it passes a function to a recursive function, which graphmagic cannot do")
        kinds = {path: _any_size(kind) for path, kind in writer.kinds(slots).items()}
        key = (function, *kinds.items())
        if key not in self.graphs:
            body, parameters = writer.parameters(kinds)
            self.graphs[key] = Graph(f"recursive{len(self.graphs)}", body)
            outer, self.inlining = self.inlining, []
            with writer.inside(body):
                end = _without(self.inline(function, self.arrive(0, parameters)), *_NEXT)
                end = end if self.program.assigns else _without(end, *_WEIGHTS)
                if end:
                    self.results[key] = join(self.results.get(key, {}), writer.kinds(end))
                    writer.emit(operations.RETURN, writer.passed(end, self.results[key]))
            self.inlining = outer
        if key not in self.results:
            return {}
        if any(isinstance(kind, Closure | Choice) for kind in self.results[key].values()):
            raise FormatError("a recursive function of its returns a function, which graphmagic cannot do")
        node = writer.add(Call(writer.passed(slots, kinds), graph=self.graphs[key]))
        return _without(slots, 0) | writer.received(self.results[key], node.add_output)

    def run(self, function: Function, arguments: tuple[object, ...]) -> tuple[Any, Any]:
        """Write a function's steps. Return what it then calls and the arguments, or None and its result."""
        if len(arguments) != len(function.inputs):
            raise FormatError(f"the file is damaged: a function of {len(function.inputs)} inputs gets {len(arguments)}")
        values = dict(zip(function.inputs, arguments, strict=True))

        def find(name: str) -> object:
            if name in values:
                return values[name]
            if name not in function.constants and name not in self.program.names:
                raise FormatError(f"the file is damaged: {quoted(name)} is used where it is not defined")
            found = function.constants.get(name, self.program.names.get(name))
            values[name] = self.symbolic(found if self.program.assigns else self.loaded(found))
            return values[name]

        for step in function.steps:
            self.writer.spend()
            operands = tuple(map(find, step.inputs))
            values[step.output] = self.step(step, operands) if step.operator else self.call(find(step.callee), operands)
            if step.operator in ASSIGNMENTS:
                values[step.inputs[0]] = values[step.output]
        if function.tail:
            return find(function.tail.callee), tuple(map(find, function.tail.inputs))
        return None, find(function.output)


def _any_size(kind: object) -> object:
    """Forget sizes, so that a function that calls itself on ever shorter arrays needs only one graph."""
    if not isinstance(kind, ArrayType):
        return kind
    return replace(kind, shape=tuple(size if size == 1 else None for size in kind.shape))


def _fresh(leaf: Any) -> object:
    """The caller may change a result, and the file's own arrays must stay as they are."""
    source = getattr(leaf, "value", None)
    while isinstance(source, Value) and source.node and getattr(source.node.operation, "makes_view", False):
        source = source.node.inputs[0]
    is_own = isinstance(source, Value) and source.node and not source.node.regions
    return leaf.copy() if getattr(leaf, "ndim", 0) and not is_own else leaf
