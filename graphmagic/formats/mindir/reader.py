"""Turns a MindIR program into a graph in value form, for the types of one call.

A `Switch` between functions becomes `if`, tail calls that come round again become `loop`, other recursion stays
`call`, and every other call is inlined. Names from the file are only looked up, and none reaches the graph.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphmagic.formats.errors import FormatError, quoted
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.arguments import accept, example_type
from graphmagic.formats.mindir.blocks import Flow
from graphmagic.formats.mindir.operators import ASSIGNMENTS, apply_operator, assigned, plain, truth
from graphmagic.formats.mindir.program import ORDER, Function, Program, Step
from graphmagic.formats.mindir.slots import Slots, SlotWriter, is_number, join
from graphmagic.formats.model import Weight
from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Region, Value
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, Type
from graphmagic.passes.dead_code import remove_dead_code
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Symbol, map_parts, parts, to_symbol, to_value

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


@dataclass(eq=False)
class _Closure:
    function: Function
    bound: tuple[Any, ...]


@dataclass(eq=False)
class _Choice:
    condition: Any
    closures: tuple[Any, Any]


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


class _Reader:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.writer = SlotWriter(program.size)
        self.places = {weight: place for place, weight in enumerate(program.weights)}
        self.weights: list[Any] = []
        self.flows: dict[Function, Flow] = {}
        self.inlining: list[Function] = []
        self.recursive: set[Function] = set()
        self.graphs: dict[tuple[Any, ...], Graph] = {}
        self.results: dict[tuple[Any, ...], Slots] = {}  # The types of what recursive calls give, as known so far.

    def attempt(self, types: Sequence[Type]) -> Graph | None:
        """Return None after learning something about recursion that calls for another attempt."""
        writer, program, assumed = self.writer, self.program, dict(self.results)
        stored = [ArrayType(weight.data.dtype, weight.data.shape, ANY_LAYOUT) for weight in program.weights]
        graph = Graph("loaded", Region([Value(each) for each in (*types, *stored)]))
        self.graphs, self.inlining, writer.region = {}, [], graph.body
        given = [to_symbol(writer, value) for value in graph.body.parameters]
        arguments = [accept(writer, *each) for each in zip(range(len(types)), program.inputs, given, strict=False)]
        self.weights = list(map(plain, given[len(types) :]))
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

    def leave(self, target: int, payload: Any) -> Slots:
        pack = self.writer.pack
        return {_NEXT: target} | pack((target,), payload) | pack(_WEIGHTS, tuple(self.weights))

    def arrive(self, target: int, slots: Slots) -> Any:
        self.weights = list(self.writer.unpack(_WEIGHTS, slots))
        return self.writer.unpack((target,), slots)

    def branch(self, condition: Any, *routes: Callable[[], Slots]) -> Slots:
        weights = list(self.weights)

        def follow(route: Callable[[], Slots]) -> Slots:
            self.weights = list(weights)
            try:
                return route()
            except _NoResult:
                return {}

        return self.writer.branch(condition, *(functools.partial(follow, route) for route in routes))

    # Blocks

    def inline(self, function: Function, arguments: tuple[Any, ...]) -> Slots:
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
        if not isinstance(callee, _Choice):
            return self.jump(scope, block, callee, arguments)

        def route(closure: Any) -> Slots:
            slots = self.jump(scope, block, closure, arguments)
            target = slots[_NEXT]
            is_private = target > block and scope.flow.entrances[target] == 1
            return self.settle(scope, target, slots) if is_private else slots

        return self.branch(callee.condition, *(functools.partial(route, closure) for closure in callee.closures))

    def jump(self, scope: _Scope, block: int, callee: Any, arguments: tuple[Any, ...]) -> Slots:
        closure = _closure(callee, arguments)
        if closure.function not in scope.flow.blocks[block].successors:
            raise FormatError("the file is damaged: a function has the name of a value")
        target = scope.flow.numbers[closure.function]
        if (block, target) in scope.flow.tangled:
            return self.leave(_RETURN, self.call(closure, ()))
        return self.leave(target, closure.bound)

    def while_loop(self, scope: _Scope, header: int, first: Slots, staying: int) -> Slots:
        """The header is written for the test, the body and the way out. What each does not need is dropped later."""

        def choose(slots: Slots) -> tuple[_Choice, tuple[Any, ...]]:
            choice, arguments = self.run(scope.flow.blocks[header], self.arrive(header, slots))
            if not isinstance(choice, _Choice):
                raise FormatError("the file is damaged: a loop has no test")
            return choice, arguments

        def take(slots: Slots, side: int) -> Slots:
            choice, arguments = choose(slots)
            return self.jump(scope, header, choice.closures[side], arguments)

        def test(slots: Slots) -> Any:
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

    def invoke(self, callee: Any, arguments: tuple[Any, ...]) -> Slots:
        if isinstance(callee, _Choice):
            return self.branch(
                callee.condition, *(functools.partial(self.invoke, each, arguments) for each in callee.closures)
            )
        closure = _closure(callee, arguments)
        if closure.function in self.recursive:
            return self.recurse(closure.function, closure.bound)
        return self.inline(closure.function, closure.bound)

    def recurse(self, function: Function, arguments: tuple[Any, ...]) -> Slots:
        writer, slots = self.writer, _without(self.leave(0, arguments), *_NEXT)
        if any(isinstance(leaf, _Closure | _Choice) for leaf in slots.values()):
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
        if any(isinstance(kind, _Closure | _Choice) for kind in self.results[key].values()):
            raise FormatError("a recursive function of its returns a function, which graphmagic cannot do")
        node = writer.emit(operations.CALL, writer.passed(slots, kinds), graph=self.graphs[key])
        return _without(slots, 0) | writer.received(self.results[key], node.add_output)

    # Steps

    def run(self, function: Function, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        """Write a function's steps. Return what it then calls and the arguments, or None and its result."""
        if len(arguments) != len(function.inputs):
            raise FormatError(f"the file is damaged: a function of {len(function.inputs)} inputs gets {len(arguments)}")
        values = dict(zip(function.inputs, arguments, strict=True))

        def find(name: str) -> Any:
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

    def symbolic(self, found: Any) -> Any:
        self.writer.spend()
        if isinstance(found, np.ndarray):
            return Symbol(self.writer, constant(found if found.ndim else found[()]))
        return tuple(map(self.symbolic, found)) if type(found) is tuple else found

    def loaded(self, tree: Any) -> Any:
        """Put each weight's present value in its place."""
        self.writer.spend()
        if type(tree) is tuple:
            return tuple(map(self.loaded, tree))
        return self.weights[self.places[tree]] if isinstance(tree, Weight) else tree

    def step(self, step: Step, operands: tuple[Any, ...]) -> Any:
        try:
            result = self.structural(step, operands)
            if result is NotImplemented:
                operands = tuple(self.loaded(each) for each in operands if each is not ORDER)
                result = apply_operator(self.writer, step.operator, operands, step.options)
            if type(result) is int and not -(2**63) <= result < 2**63:
                raise OverflowError("a number does not fit in 64 bits")
            if isinstance(result, Symbol) and result.ndim > limits.HIGHEST_RANK:
                raise ValueError(f"the result has more than {limits.HIGHEST_RANK} axes")
        except FormatError:
            raise
        except (Unsupported, TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            given = ", ".join(map(_describe, operands[:8]))
            cause = error.subject if isinstance(error, Unsupported) else str(error)
            raise FormatError(f"its operator {step.operator} cannot take ({given}): {cause[:200]}") from error
        return result

    def structural(self, step: Step, operands: tuple[Any, ...]) -> Any:
        match step.operator, operands:
            case "UpdateState", _:
                return ORDER
            case "Depend", (value, *_):
                return value
            case "Load", (value, _):
                return self.loaded(value)
            case "MakeTuple" | "RealMakeTuple" | "make_list", _:
                return operands
            case "TupleGetItem" | "RealTupleGetItem" | "ListGetItem" | "list_getitem", (
                tuple() as items,
                int() as place,
            ):
                return items[place]
            case "Partial", (callee, *bound):
                self.writer.spend(len(getattr(callee, "bound", ())))
                return _closure(callee, tuple(bound))
            case "Switch", (condition, Function() | _Closure() as first, second):
                return _Choice(truth(self.loaded(condition)), (first, second))
            case "Switch", (condition, first, second):
                routes = [functools.partial(self.writer.pack, (0,), self.loaded(each)) for each in (first, second)]
                return self.writer.unpack((0,), self.writer.branch(truth(self.loaded(condition)), *routes))
            case name, (target, *others) if name in ASSIGNMENTS:
                value = assigned(name, self.loaded(target), [self.loaded(each) for each in others if each is not ORDER])
                if not isinstance(target, Weight):
                    return value
                self.weights[self.places[target]] = value
                return target
        return NotImplemented


def _closure(callee: Any, arguments: tuple[Any, ...]) -> _Closure:
    if isinstance(callee, Function):
        return _Closure(callee, arguments)
    if not isinstance(callee, _Closure):
        raise FormatError("the file is damaged: it calls something that is not a function")
    return _Closure(callee.function, callee.bound + arguments)


def _any_size(kind: Any) -> Any:
    """Forget sizes, so that a function that calls itself on ever shorter arrays needs only one graph."""
    if not isinstance(kind, ArrayType):
        return kind
    return replace(kind, shape=tuple(size if size == 1 else None for size in kind.shape))


def _fresh(leaf: Any) -> Any:
    """The caller may change a result, and the file's own arrays must stay as they are."""
    source = getattr(leaf, "value", None)
    while isinstance(source, Value) and source.node and getattr(source.node.operation, "makes_view", False):
        source = source.node.inputs[0]
    is_own = isinstance(source, Value) and source.node and not source.node.regions
    return leaf.copy() if getattr(leaf, "ndim", 0) and not is_own else leaf


def _describe(operand: Any) -> str:
    if isinstance(operand, Symbol):
        return str(operand.value.type)
    return repr(operand) if operand is None or is_number(operand) else type(operand).__name__.strip("_").lower()
