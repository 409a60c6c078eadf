"""Support functions for Python objects. They are compiled once, and optimised code inlines the short ones."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from graphmagic.machine.function import Function, Module
from graphmagic.machine.registers import I32, POINTER, Kind, Operand, Register
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.linking.linker import Needs, support_library

Body = Callable[..., Operand | None]  # It takes the function and its parameters, and gives the result.


@dataclass(frozen=True)
class Support:
    name: str
    result: Kind | None
    parameters: tuple[Kind, ...]
    body: Body
    is_short: bool

    def __call__(self, function: Function, *arguments: Operand) -> Register:
        module = function.module
        if self.is_short and self.name not in module.functions:
            self.write(module).is_copy = True
        return function.call(self.name, self.result, *arguments)

    def write(self, module: Module) -> Function:
        hints = "alwaysinline" if self.is_short else ""
        function = module.function(self.name, self.result, self.parameters, exported=True, hints=hints)
        function.finish(self.body(function, *function.parameters))
        return function


class SupportLibrary:
    """Its functions need the interpreter's lock. Each may call those that were defined before it, and itself."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.functions, self.needs = prefix, list[Support](), dict[str, Needs]()
        support_library(prefix, self.needs)(self._write)

    def _write(self, module: Module) -> None:
        for each in self.functions:
            each.write(module)

    def define(self, result: Kind | None, *parameters: Kind, is_short: bool = False) -> Callable[[Body], Support]:
        def register(body: Body) -> Support:
            self.functions.append(Support(f"{self.prefix}.{body.__name__}", result, parameters, body, is_short))
            self.needs[self.functions[-1].name] = Needs.LOCK
            return self.functions[-1]

        return register


def lasting(function: Function, value: type | bool | None) -> Register:
    return function.address_of(inside.symbol_for(value))


def class_of(pointer: Register) -> Register:
    return (pointer + inside.CLASS).load(POINTER)


def is_null(pointer: Register) -> Register:
    return pointer.equals(pointer.function.null)


def add_reference(pointer: Register) -> Register:
    """An immortal object has a negative count in its lower half."""
    count = pointer.load(I32)
    pointer.store(count + ((count >= 0).to(I32) if sys.version_info >= (3, 12) else 1))
    return pointer
