import ctypes

import pytest

from graphmagic.machine.function import Module, Slot
from graphmagic.machine.registers import F64, I64, U64
from graphmagic.native.linking import linker


def new_function(*kinds):
    return Module().function("f", kinds[0], kinds, exported=True)


def test_a_function_prints_as_llvm_text():
    function = new_function(F64, F64)
    a, b = function.parameters
    function.finish(a * b + a)
    assert str(function).split("\n")[1:] == [
        "%v1 = fmul double %p0, %p1",
        "%v2 = fadd double %v1, %p0",
        "ret double %v2",
        "}",
    ]


def test_known_integers_fold_and_leave_no_code():
    function = new_function(I64)
    (n,) = function.parameters
    assert (function.word(6) * 7 - 2).known == 40
    assert (n * 1 + 0) is n
    assert (n * 0).known == 0
    assert function.size == 0


def test_an_integer_is_computed_once_and_a_float_each_time():
    function = new_function(I64, F64)
    n, x = function.parameters
    assert (n - 2).identity == (n - 2).identity != (n - 2).to(U64).identity
    assert (x * x).identity != (x * x).identity  # It may set a flag.


@pytest.mark.parametrize("effort", [linker.DRAFT, 2])
def test_a_loop_runs_at_both_tiers(effort):
    function = new_function(I64)
    total = Slot(function, I64, 0)
    with function.count(0, function.parameters[0]) as index, function.when((index & 1).equals(1)):
        total.set(total.get() + index)
    function.finish(total.get())
    library = linker.load(function.module.finish(), effort)
    assert ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library["f"])(10) == 1 + 3 + 5 + 7 + 9


def test_a_function_forgets_what_only_some_paths_computed():
    function = Module().function("f", I64, [I64])
    (n,) = function.parameters
    before, slot = n + 1, Slot(function, I64, n, is_steady=True)
    with function.when(n > 0):
        assert n + 1 is before
        assert slot.get() is n
        slot.set(inside := n + 2)
    assert n + 1 is before
    assert n + 2 is not inside
    assert (after := slot.get()) is not n and after is not inside
    with function.loop():
        assert slot.get() is not after
