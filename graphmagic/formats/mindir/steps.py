"""Writes the graph nodes for one step of a MindIR function, and follows the weights' values."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.formats.errors import FormatError
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.operators import ASSIGNMENTS
from graphmagic.formats.mindir.operators.assignments import assigned
from graphmagic.formats.mindir.operators.operands import truth
from graphmagic.formats.mindir.operators.table import apply_operator
from graphmagic.formats.mindir.program import ORDER, Function, Program, Step
from graphmagic.formats.mindir.slots import SlotWriter, is_number
from graphmagic.formats.model import Weight
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Symbol


@dataclass(eq=False)
class Closure:
    function: Function
    bound: tuple[object, ...]


@dataclass(eq=False)
class Choice:
    condition: object
    closures: tuple[object, object]


class StepReader:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.writer = SlotWriter(program.size)
        self.places = {weight: place for place, weight in enumerate(program.weights)}
        self.weights: list[Any] = []

    def symbolic(self, found: object) -> object:
        self.writer.spend()
        if isinstance(found, np.ndarray):
            return Symbol(self.writer, constant(found if found.ndim else found[()]))
        return tuple(map(self.symbolic, found)) if type(found) is tuple else found

    def loaded(self, tree: object) -> object:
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

    def structural(self, step: Step, operands: tuple[Any, ...]) -> object:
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
                return bind(callee, tuple(bound))
            case "Switch", (condition, Function() | Closure() as first, second):
                return Choice(truth(self.loaded(condition)), (first, second))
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


def bind(callee: object, arguments: tuple[object, ...]) -> Closure:
    if isinstance(callee, Function):
        return Closure(callee, arguments)
    if not isinstance(callee, Closure):
        raise FormatError("the file is damaged: it calls something that is not a function")
    return Closure(callee.function, callee.bound + arguments)


def _describe(operand: object) -> str:
    if isinstance(operand, Symbol):
        return str(operand.value.type)
    return repr(operand) if operand is None or is_number(operand) else type(operand).__name__.strip("_").lower()
