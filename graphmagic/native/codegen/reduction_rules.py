"""The code of each reduction of the kernel IR, in NumPy's own order.

`operation` names a ufunc, a search or COUNT.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable

import numpy as np

from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.machine import vectors
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import F64, FLAG, I64, Register, integer_kind, kind_of
from graphmagic.native.emitting.inner_loops import call_loop
from graphmagic.native.emitting.masks import count_true
from graphmagic.native.host.numpy_internals import symbol_for_function, symbol_for_loop
from graphmagic.primitives.table import Checks

COUNT = "count"  # Of the true elements of a mask.
SHORTEST_VECTOR_SEARCH = 32
SEARCHES: dict[str, Callable[[Register, Register], Register]] = {"argmax": operator.gt, "argmin": operator.lt}


def neutral(function: Function, operation: str, dtype: np.dtype) -> Register:
    kind, identity = kind_of(dtype), getattr(np, operation).identity
    if identity is not None:
        return function.constant(kind, identity)
    lowest, highest = (-math.inf, math.inf) if dtype.kind == "f" else (kind.lowest, kind.highest)
    return function.constant(kind, lowest if operation == "maximum" else highest)


def divide_total(total: Register, count: Register) -> Register:
    return (total.to(F64) / count.to(F64)).to(total.kind)


def fold(checks: Checks, operation: str, *elements: Register) -> Register:
    """Reduce up to eight elements. NumPy adds fewer than eight in turn, and eight as a tree."""
    pair, terms = functools.partial(combine, checks, operation), list(elements)
    while operation == "add" and len(elements) == SMALL_AXIS and len(terms) > 1:
        terms = list(map(pair, terms[::2], terms[1::2]))
    total = functools.reduce(pair, terms)
    return total + total.like(0) if operation == "add" else total


def combine(checks: Checks, operation: str, a: Register, b: Register) -> Register:
    is_float, is_largest = a.kind.family == "f", operation in ("maximum", "logical_or")
    if operation == "add":
        return checks.watch(a + b, a, b, carried=(a, b)) if is_float else a + b
    if not is_float:
        return a.larger(b) if is_largest else a.smaller(b)
    checks.leave_if(_is_other_zero(a, b))
    return (a.is_nan() | (a >= b if is_largest else a <= b)).select(a, b)


def combine_all(
    checks: Checks, operation: str, first: Register, elements: Callable[[], Iterable[Register]]
) -> Register:
    """`elements` writes a loop. An extreme of floats sets NaNs aside, so that each step waits for one instruction."""
    function, kind = checks.function, first.kind
    total = Slot(function, kind, first, first.lanes)
    if operation == "add" or kind.family != "f":
        for element in elements():
            total.set(combine(checks, operation, total.get(), element))
        return total.get()
    test, worst = ("ogt", -math.inf) if operation == "maximum" else ("olt", math.inf)
    nan = Slot(function, kind, first, first.lanes)
    total.set(first.is_nan().select(worst, first))
    for element in elements():
        number = element.is_nan().select(worst, element)
        nan.set(nan.get().is_nan().select(nan.get(), element))
        total.set(number.binary_test(test, total.get()).select(number, total.get()))
    _leave_if_zeros_differ(checks, total.get(), elements())  # A tie keeps the earlier one, so `first` needs no look.
    return nan.get().is_nan().select(nan.get(), total.get())


def _leave_if_zeros_differ(checks: Checks, best: Register, elements: Iterable[Register]) -> None:
    with checks.function.when(best.equals(0.0).in_any_lane()):
        for element in elements:
            checks.leave_if(_is_other_zero(best, element))


def _is_other_zero(a: Register, b: Register) -> Register:
    """Which of 0.0 and -0.0 is the maximum depends on how NumPy's loop lines them up."""
    kind = integer_kind("i", a.kind.bits)
    return a.equals(0.0) & (a.reinterpret(kind) ^ b.reinterpret(kind)).equals(kind.lowest)


def joining(operation: str) -> str:
    """Return the ufunc that makes one result of two partial ones."""
    return "add" if operation == COUNT else operation


def loop_for(operation: str, dtype: np.dtype) -> str:
    """Raises `Unsupported` if NumPy has none that native code can call."""
    return symbol_for_loop(getattr(np, operation), [dtype] * 3)


def reduce_row(
    checks: Checks, operation: str, dtype: np.dtype, row: Register, length: Register, target: Register
) -> None:
    if operation in SEARCHES:
        target.store(search_row(checks.function, operation, dtype, row, length))
        return
    if operation == COUNT:
        target.store(count_true(checks.function, row, length))
        return
    function, kind, identity = checks.function, kind_of(dtype), getattr(np, operation).identity
    target.store(row.load(kind) if identity is None else function.constant(kind, identity))
    call_loop(function, loop_for(operation, dtype), length, (target, 0), (row, dtype.itemsize), (target, 0))
    if identity is None and dtype.kind == "f":
        strips = vectors.strips(function, length, vectors.lanes_for([dtype]), may_repeat=True)
        elements = ((row + index * dtype.itemsize).load(kind, lanes) for index, lanes in strips)
        _leave_if_zeros_differ(checks, target.load(kind), elements)


def search_row(function: Function, operation: str, dtype: np.dtype, row: Register, length: Register) -> Register:
    """Find the first best element, or the first NaN. NumPy's own function is the quicker on a long row."""
    found, is_long = function.buffer(8), length >= SHORTEST_VECTOR_SEARCH
    if is_long.known != 0:
        with function.when(is_long):
            function.call(symbol_for_function(operation, dtype), None, row, length, found, 0)
    if is_long.known != 1:
        with function.when(~is_long):
            found.store(_search_in_turn(function, operation, dtype, row, length))
    return found.load(I64)


def _search_in_turn(function: Function, operation: str, dtype: np.dtype, row: Register, length: Register) -> Register:
    kind = kind_of(dtype)
    best, found = Slot(function, kind, row.load(kind)), Slot(function, I64, 0)
    has_nan = Slot(function, FLAG, 0)
    with function.count(0, length) as index:
        element = (row + index * dtype.itemsize).load(kind)
        wins = SEARCHES[operation](element, best.get())
        found.set(wins.select(index, found.get()))
        best.set(wins.select(element, best.get()))
        has_nan.set(has_nan.get() | element.is_nan())
    with function.when(has_nan.get(), rarely=True), function.count(0, length) as index:
        backwards = length - 1 - index
        found.set((row + backwards * dtype.itemsize).load(kind).is_nan().select(backwards, found.get()))
    return found.get()


def search_lanes(
    function: Function, operation: str, element_at: Callable[[Register], Register], length: Register
) -> Register:
    first = element_at(function.word(0))
    best, found = Slot(function, first.kind, first, first.lanes), Slot(function, I64, 0, first.lanes)
    with function.count(1, length) as index:
        element, old = element_at(index), best.get()
        wins = SEARCHES[operation](element, old) | (element.is_nan() & ~old.is_nan())
        found.set(wins.select(index, found.get()))
        best.set(wins.select(element, old))
    return found.get()
