"""The state that all parts of the lowering share: the function, the current side exit, and what is held until then."""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphmagic.fusion.planner import Kernel
from graphmagic.ir.layouts import C_CONTIGUOUS, F_CONTIGUOUS
from graphmagic.ir.locks import cached_property
from graphmagic.ir.types import INT, AnyType, ScalarType
from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import F64, I32, I64, POINTER, Complex, Register, kind_of
from graphmagic.native.emitting.values import (
    LoweredValue,
    Memory,
    Reference,
    Scalar,
    contiguous_strides,
    has_references,
    owners,
)
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host.float_errors import flag_bits
from graphmagic.native.runtime import marks, memory
from graphmagic.native.runtime.support import add_reference

# The words that one native call shares with the functions that it calls. MASK is from `ErrorState`, and HELPERS is the
# array of objects that the code calls. THREADS is 0 in a share of a loop that runs on several threads. Recursion ends
# when DEPTH has counted down, or the stack has come down to FLOOR. POLL, BUDGET, WORK and DUE belong to `polling`.
# SHARED points to the variables that recursive functions use too. COLLECTS says whether the garbage collector was on.
# MARKS points to where the code says what it is doing. INNER_LAPS counts the steps of recursive functions.
MASK, THREADS, HELPERS, INPUTS, OUTPUTS, SHARED, COLLECTS, DEPTH, FLOOR = range(0, 72, 8)
POLL, BUDGET, WORK, DUE, MARKS, INNER_LAPS, POOL = range(72, 128, 8)
WORK_BETWEEN_LOOKS = 1 << 14  # At the clock. A scalar node is one unit, and so is an element of an array.
THREAD_STATE, CONTEXT_BYTES = POOL + memory.THREAD_STATE, POOL + memory.POOL_BYTES
_HEAP_TYPE = 1 << 9
SPARE_BYTES, BRIEF_BYTES = 1 << 15, 1 << 11


class OwnerTable:
    """The references that native code owns. In memory, they do not weigh on LLVM at each of the many exits."""

    def __init__(self, function: Function) -> None:
        self.function, self.start = function, function.buffer(8)
        self.used = self.size = 0

    def add(self) -> int:
        self.used, self.size = self.used + 1, max(self.size, self.used + 1)
        return self.used - 1

    def address(self, index: int) -> Register:
        return self.start + 8 * index

    def initialise(self) -> None:
        if self.size:
            self.function.resize(self.start, 8 * self.size)
            self.function.call("c.memset", POINTER, self.start, self.function.constant(I32, 0), 8 * self.size)


class Emitter:
    """Implements `Checks`. Each check that fails jumps to `exit`, where Python takes over with nothing changed."""

    def __init__(self, function: Function, context: Register, helpers: list[object]) -> None:
        self.function, self.context, self.helpers = function, context, helpers
        self.exit: str | None = None
        self.marks, self.statement_number = marks.address(function), 0
        self.caller_number = 0  # Of the statement under way, even if it shares an earlier one's kernel and mark.
        self.budget = Slot(function, I64)
        self.temporaries, self.variables = OwnerTable(function), OwnerTable(function)
        self.may_repeat = False  # A loop inside the statement may come back to this point.
        self.is_last_effect = False  # The write being lowered is its transaction's only one, and its last node.
        self.views = function.null  # The dict of the views that have become objects, for `memory.view`.
        self.kernels = 0  # With those of the support code, such as a histogram.
        self.kernel_ir: list[Kernel] = []
        self.conditions: set[Callable[[], bool]] = set()  # What must hold whenever the code is entered.
        self.end_of_sharing: str | None = None  # If the loop's steps are independent: an exit for a share.
        self.counts_common_objects = False  # It owns references to objects that no share can have to itself.
        self.calls_python = self.writes_early = self.assigns_arrays = False
        # The owners of the arrays that the current statement has read, or None if that depends on a branch.
        self.reads: dict[Hashable, Register] | None = {}
        self._borrowed: list[tuple[list[str], Register]] = []
        self._watched: list[Sequence[Register]] = []
        self._untested: dict[Register, None] = {}
        with function.on_entry():
            self._view_count = Slot(function, I64, 0)

    @cached_property
    def spare_bytes(self) -> Register:
        """Room on the stack for the one temporary of an assignment."""
        return self.function.buffer(SPARE_BYTES, 64)

    @property
    def outputs(self) -> Register:
        """The list that Python reads after an exit."""
        return (self.context + OUTPUTS).load(POINTER)

    @property
    def graveyard(self) -> Register:
        return self.context + (POOL + memory.GRAVEYARD)

    def setting(self, offset: int) -> Register:
        return (self.context + offset).load(I64)

    def mark(self, work: marks.Work = marks.Work.NATIVE) -> None:
        """Say what the code is doing, so that the report can tell where its time went."""
        number = self.statement_number if work is marks.Work.NATIVE else self.caller_number
        (self.marks + marks.MARK).store_volatile(self.function.word(len(marks.Work) * number + work))

    @contextmanager
    def marked(self, work: marks.Work) -> Iterator[None]:
        self.mark(work)
        yield
        self.mark()

    def leave_if(self, condition: Register) -> None:
        if condition.known != 0:
            assert self.exit, "nothing may fail after a statement's effects have begun"
            self.function.jump_if(condition, self.exit, rarely=True)

    def stay_on_one_thread_if(self, condition: Register) -> None:
        """A share may leave at any point, because all that it has done is then undone."""
        if self.end_of_sharing:
            self.function.jump_if(condition & self.setting(THREADS).equals(0), self.end_of_sharing, rarely=True)

    @contextmanager
    def outside_shares(self) -> Iterator[None]:
        """Write a rare path that needs the interpreter. No share takes it, so its calls do not rule sharing out."""
        self.stay_on_one_thread_if(self.function.flag(True))
        symbols = set(self.function.symbols)
        yield
        self.function.symbols = symbols

    def retain_owners(self, value: LoweredValue) -> list[Register]:
        self.counts_common_objects |= has_references(value)
        if isinstance(value, Reference) and not isinstance(value.type, AnyType):
            return [add_reference(value.pointer)]
        return [self.retain(owner) for owner in owners(value)]

    def overflows_if(self, condition: Register) -> None:
        with self.function.when(condition, rarely=True):
            self.leave_if((self.setting(MASK) & flag_bits()["over"]).differs(0))

    def watch(self, result: Register, *operands: Register, carried: Iterable[Register] = ()) -> Register:
        for operand in carried:
            self._untested.pop(operand, None)
        self._untested[result] = None
        self._watched.append((result, operands[0], operands[-1]))
        return result

    def settle(self) -> None:
        """Test the watched results. One finite value clears a whole chain, and NaN data that just flows is no fault."""
        if not self._watched:
            return
        is_finite = functools.reduce(operator.and_, [result.is_finite() for result in self._untested])
        with self.function.when(~is_finite, rarely=True):
            find = _fault_finder(self.function.module)
            faults = [self.function.call(find, I64, *(each.to(F64) for each in step)) for step in self._watched]
            self.leave_if((functools.reduce(operator.or_, faults) & self.setting(MASK)).differs(0))
        self._watched, self._untested = [], {}

    def charge(self, work: Register | int = WORK_BETWEEN_LOOKS) -> None:
        self.budget.set(self.budget.get() - (work if isinstance(work, int) else work.smaller(WORK_BETWEEN_LOOKS)))

    def scalar(self, type_: ScalarType, value: Any) -> Scalar:
        kind, constant = kind_of(type_.dtype), self.function.constant
        if type_.dtype.kind == "c":
            return Scalar(type_, Complex(constant(kind, float(value.real)), constant(kind, float(value.imag))))
        return Scalar(type_, constant(kind, value.item() if isinstance(value, np.generic) else value))

    def integer(self, register: Register) -> Scalar:
        return Scalar(INT, register)

    def lasting(self, value: type | np.dtype | bool | None) -> Register:
        """Return a pointer to an object that lives as long as the process."""
        return self.function.address_of(inside.symbol_for(value))

    def helper(self, value: object) -> Register:
        """Return a pointer to any Python object, which the compiled island will keep."""
        self.helpers.append(value)
        return ((self.context + HELPERS).load(POINTER) + 8 * (len(self.helpers) - 1)).load(POINTER)

    def pointer_to(self, value: object) -> Register:
        is_built_in = (
            type(value) is type and not value.__flags__ & _HEAP_TYPE and value.__module__ in ("builtins", "numpy")
        )
        return self.lasting(value) if value is None or is_built_in else self.helper(value)  # type: ignore[arg-type]

    def new_view_number(self) -> Register:
        self._view_count.set(self._view_count.get() + 1)
        return self._view_count.get()

    def retain(self, pointer: Register) -> Register:
        self.function.call("py.Py_IncRef", None, pointer)
        return pointer

    @property
    def owns_objects(self) -> bool:
        return bool(self.temporaries.size or self.variables.size)

    def replace(self, owner: Register, pointer: Register) -> None:
        """Put a reference at an address in a table, and give up the one that was there."""
        self.function.call("memory.replace", None, self.context + POOL, owner, pointer)

    def hold(self, pointer: Register) -> Register:
        """Own a new reference until the end of the statement."""
        owner = self.temporaries.address(self.temporaries.add())
        if self.may_repeat:
            self.replace(owner, pointer)
        else:
            owner.store(pointer)
        return pointer

    def borrow(self, pointer: Register) -> Register:
        """Use an object that a container holds, which stays there until the statement's writes."""
        self._borrowed.append((self.function.bookmark(), pointer))
        return pointer

    def own_what_is_borrowed(self) -> None:
        """Other threads may run in what follows, so each reference is counted where it was read after all."""
        while self._borrowed:
            point, pointer = self._borrowed.pop()
            with self.function.at(point):
                self.hold(self.retain(pointer))

    def release_held(self) -> None:
        self._borrowed.clear()
        self.release(self.temporaries, self.temporaries.used)
        self.temporaries.used = 0

    def release(self, table: OwnerTable, count: int) -> None:
        if count:
            self.function.call("memory.release", None, self.context + POOL, table.start, count)

    def allocate(self, dtype: np.dtype, shape: list[Register], *, fortran: bool = False) -> Memory:
        function = self.function
        arguments = self.context + POOL, self.lasting(dtype), len(shape), function.pack(shape), int(fortran)
        with function.on_entry():
            last_size = function.pack([0])
        array = self.hold(function.call("memory.allocate", POINTER, *arguments, last_size))
        self.leave_if(array.equals(function.null))
        layout = F_CONTIGUOUS if fortran else C_CONTIGUOUS
        strides = contiguous_strides(shape, dtype.itemsize, layout.order)
        data = (array + inside.DATA).load(POINTER)
        return Memory(dtype, shape, strides, data, array, function.word(0), function.word(1), layout)

    def allocate_briefly(self, dtype: np.dtype, shape: list[Register]) -> Memory:
        """Return room that may be on the stack, so that no object owns it. It must not outlive its statement."""
        function, strides = self.function, contiguous_strides(shape, dtype.itemsize)
        data = Slot(function, POINTER, function.buffer(BRIEF_BYTES, 64))
        with function.when(strides[0] * shape[0] > BRIEF_BYTES):
            data.set(self.allocate(dtype, shape).data)
        one = function.word(1)
        return Memory(dtype, shape, strides, data.get(), self.lasting(None), one, one, C_CONTIGUOUS)


def _fault_finder(module: Module) -> str:
    """Write the function that says which flags an operation raised, from its result and its operands."""
    if "faults_of" not in module.functions:
        function = module.function("faults_of", I64, [F64] * 3, hints="noinline cold readnone")
        result, a, b = function.parameters
        bits = flag_bits()
        is_new_nan = result.is_nan() & ~a.is_nan() & ~b.is_nan()
        is_new_infinity = ~result.is_finite() & a.is_finite() & b.is_finite()
        function.finish(is_new_nan.select(bits["invalid"], is_new_infinity.select(bits["over"] | bits["divide"], 0)))
    return "faults_of"
