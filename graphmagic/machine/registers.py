"""Machine values with Python's operators. Arithmetic wraps, and never contracts or reorders floats."""

import struct
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, Union

import numpy as np


@dataclass(frozen=True, eq=False)
class Kind:
    """A machine type. `family` is a NumPy dtype kind, or "p" for a pointer."""

    llvm: str
    family: str
    bits: int

    def suffix(self, lanes: int) -> str:
        return (f"v{lanes}" if lanes > 1 else "") + (f"f{self.bits}" if self.family == "f" else self.llvm)

    def spelt(self, lanes: int) -> str:
        return f"<{lanes} x {self.llvm}>" if lanes > 1 else self.llvm

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.family == "i" else 0

    @property
    def highest(self) -> int:
        return (1 << self.bits - (self.family == "i")) - 1

    def literal(self, value: float) -> str:
        if self.family == "f":
            rounded = struct.unpack("f", struct.pack("f", value))[0] if self.bits == 32 else value
            return "0x" + struct.pack(">d", float(rounded)).hex()
        if self.family == "p":
            return "null"
        if self.family == "b":
            return "true" if value else "false"
        half = 1 << self.bits - 1
        return str((int(value) + half) % (2 * half) - half)


FLAG = Kind("i1", "b", 1)
POINTER = Kind("ptr", "p", 64)
F32, F64 = Kind("float", "f", 32), Kind("double", "f", 64)
_KINDS = {(family, bits): Kind(f"i{bits}", family, bits) for family in "iu" for bits in (8, 16, 32, 64)}
_KINDS |= {("b", 8): FLAG, ("f", 32): F32, ("f", 64): F64, ("c", 64): F32, ("c", 128): F64}
U8, I32, I64, U64 = _KINDS["u", 8], _KINDS["i", 32], _KINDS["i", 64], _KINDS["u", 64]


def has_kind(dtype: np.dtype) -> bool:
    return (dtype.kind, dtype.itemsize * 8) in _KINDS


def kind_of(dtype: np.dtype) -> Kind:
    """Return the kind of a dtype, or of each half of a complex one."""
    return _KINDS[dtype.kind, dtype.itemsize * 8]


def integer_kind(family: str, bits: int) -> Kind:
    return _KINDS[family, bits]


Operand = Union["Register", int, float]


class Writer(Protocol):
    """The function that a register belongs to, as far as computing with registers needs it."""

    null: "Register"
    compares_quietly: bool

    def emit(self, instruction: str) -> None: ...

    def compute(self, kind: Kind, instruction: str, lanes: int = 1) -> "Register": ...

    def derive(self, kind: Kind, instruction: str, lanes: int = 1) -> "Register": ...

    def constant(self, kind: Kind, value: float) -> "Register": ...

    def word(self, value: Operand) -> "Register": ...

    def flag(self, value: bool) -> "Register": ...

    def buffer(self, size: int, alignment: int = 16) -> "Register": ...

    def pack(self, registers: Sequence[Operand]) -> "Register": ...

    def when(self, condition: "Register", *, rarely: bool = False) -> AbstractContextManager[None]: ...

    def call(
        self, callee: "str | Register", result: Kind | None, *arguments: Operand, hints: str = "", lanes: int = 1
    ) -> "Register": ...


class Register:
    """`known` holds the value of an integer or flag constant, so that index arithmetic folds as it is written.

    With several `lanes` it is a vector. A single value that meets one is repeated in each lane.
    """

    __slots__ = ("function", "kind", "known", "lanes", "text", "typed")

    def __init__(self, function: Writer, kind: Kind, text: str, known: int | None = None, lanes: int = 1) -> None:
        self.function, self.kind, self.text, self.known, self.lanes = function, kind, text, known, lanes
        self.typed = f"{kind.llvm if lanes == 1 else kind.spelt(lanes)} {text}"

    @property
    def llvm(self) -> str:
        return self.kind.spelt(self.lanes)

    @property
    def identity(self) -> Hashable:
        """Registers of one function that have the same identity hold the same value."""
        return self.kind, self.text

    def spread(self, lanes: int) -> "Register":
        if self.lanes >= lanes:
            return self
        if not self.text.startswith("%"):
            return Register(self.function, self.kind, f"<{', '.join([self.typed] * lanes)}>", self.known, lanes)
        vector = self.kind.spelt(lanes)
        first = self.function.compute(self.kind, f"insertelement {vector} poison, {self.typed}, i32 0", lanes)
        everywhere = f"shufflevector {first.typed}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.function.compute(self.kind, everywhere, lanes)

    def _combine(self, kind: Kind, instruction: str, other: Operand) -> "Register":
        if not isinstance(other, Register):
            other = self.function.constant(self.kind, other)
        if self.lanes != other.lanes:
            return self.spread(other.lanes)._combine(kind, instruction, other.spread(self.lanes))
        write = self.function.compute if self.kind.family == "f" else self.function.derive
        return write(kind, f"{instruction} {self.typed}, {other.text}", self.lanes)

    def like(self, other: Operand) -> "Register":
        return other if isinstance(other, Register) else self.function.constant(self.kind, other)

    def __bool__(self) -> bool:
        raise TypeError("a register has no value at compile time")

    def binary(self, instruction: str, other: Operand) -> "Register":
        return self._combine(self.kind, instruction, other)

    def _arithmetic(self, instruction: str, other: Operand, neutral: int) -> "Register":
        if self.kind.family == "f":
            return self._combine(self.kind, "f" + instruction, other)
        other = self.like(other)
        if other.known == neutral:
            return self
        if self.known is not None and other.known is not None:
            return self.like(getattr(int, f"__{instruction}__")(self.known, other.known))
        return other if self.known == neutral and instruction != "sub" else self._combine(self.kind, instruction, other)

    def __add__(self, other: Operand) -> "Register":
        if self.kind is not POINTER:
            return self._arithmetic("add", other, 0)
        offset = other if isinstance(other, Register) else self.function.constant(I64, other)
        if offset.known == 0:
            return self
        instruction = f"getelementptr inbounds i8, {self.typed}, {offset.typed}"
        return self.function.derive(POINTER, instruction, max(self.lanes, offset.lanes))

    def field(self, index: int) -> "Register":
        """Return the address of a word after this one, for a single use."""
        return (
            self.function.compute(POINTER, f"getelementptr inbounds i8, {self.typed}, i64 {8 * index}")
            if index
            else self
        )

    def __sub__(self, other: Operand) -> "Register":
        return self._arithmetic("sub", other, 0)

    def __mul__(self, other: Operand) -> "Register":
        other = self.like(other)
        if self.kind.family != "f" and 0 in (self.known, other.known):
            return self.like(0)
        return self._arithmetic("mul", other, 1)

    def __truediv__(self, other: Operand) -> "Register":
        """Divide. Integers round towards zero, and the divisor must not be 0."""
        return self.binary({"f": "fdiv", "i": "sdiv", "u": "udiv"}[self.kind.family], other)

    def __mod__(self, other: Operand) -> "Register":
        """C's remainder of integers, which has the sign of the dividend."""
        return self.binary("srem" if self.kind.family == "i" else "urem", other)

    def __and__(self, other: Operand) -> "Register":
        return self._logical("and", self.like(other), 1)

    def __or__(self, other: Operand) -> "Register":
        return self._logical("or", self.like(other), 0)

    def _logical(self, instruction: str, other: "Register", neutral: int) -> "Register":
        if self.kind is FLAG:
            for first, second in (self, other), (other, self):
                if first.known is not None:
                    return second if first.known == neutral else first
        return self.binary(instruction, other)

    def __xor__(self, other: Operand) -> "Register":
        return self.binary("xor", other)

    def __lshift__(self, other: Operand) -> "Register":
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> "Register":
        return self.binary("ashr" if self.kind.family == "i" else "lshr", other)

    def __invert__(self) -> "Register":
        return self.like(not self.known) if self.kind is FLAG and self.known is not None else self ^ -1

    def __neg__(self) -> "Register":
        if self.kind.family == "f":
            return self.function.compute(self.kind, f"fneg {self.typed}", self.lanes)
        return self.like(0) - self

    def __abs__(self) -> "Register":
        if self.kind.family == "f":
            return self.intrinsic("fabs")
        return (self < 0).select(-self, self) if self.kind.family == "i" else self

    def _compare(self, relation: str, other: Operand) -> "Register":
        other = self.like(other)
        if self.known is not None and other.known is not None:
            return self.function.constant(FLAG, getattr(int, f"__{relation}__")(self.known, other.known))
        if self.kind.family == "f" and relation not in ("eq", "ne") and self.function.compares_quietly:
            return self.binary_test("ord", other) & self._rank()._compare(relation, other._rank())
        if self.kind.family == "f":
            instruction = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif self.text == other.text:
            return self.function.constant(FLAG, relation in ("eq", "le", "ge"))
        else:
            sign = "" if relation in ("eq", "ne") else "s" if self.kind.family == "i" else "u"
            instruction = f"icmp {sign}{relation}"
        return self._combine(FLAG, instruction, other)

    def _rank(self) -> "Register":
        """Return an integer that orders as this float does."""
        bits = self.reinterpret(integer_kind("i", self.kind.bits))
        return (bits < 0).select(-(bits & bits.kind.highest), bits)

    def __lt__(self, other: Operand) -> "Register":
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> "Register":
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> "Register":
        return self._compare("gt", other)

    def __ge__(self, other: Operand) -> "Register":
        return self._compare("ge", other)

    def equals(self, other: Operand) -> "Register":
        return self._compare("eq", other)

    def differs(self, other: Operand) -> "Register":
        return self._compare("ne", other)

    def is_nan(self) -> "Register":
        return self.differs(self)

    def is_finite(self) -> "Register":
        return abs(self).binary_test("one", float("inf"))

    def binary_test(self, predicate: str, other: Operand) -> "Register":
        return self._combine(FLAG, f"fcmp {predicate}", other)

    def select(self, chosen: Operand, otherwise: Operand) -> "Register":
        model = next((each for each in (chosen, otherwise) if isinstance(each, Register)), self.function.word(0))
        chosen, otherwise = model.like(chosen), model.like(otherwise)
        if self.known is not None:
            return chosen if self.known else otherwise
        lanes = max(self.lanes, chosen.lanes, otherwise.lanes)
        choices = f"{chosen.spread(lanes).typed}, {otherwise.spread(lanes).typed}"
        return self.function.derive(model.kind, f"select {self.typed}, {choices}", lanes)

    def as_bits(self) -> "Register":
        """Return a word with one bit for each lane of a flag."""
        if self.lanes == 1:
            return self.to(U64)
        kind = Kind(f"i{self.lanes}", "u", self.lanes)
        return self.function.compute(kind, f"bitcast {self.typed} to {kind.llvm}").to(U64)

    def in_any_lane(self) -> "Register":
        return self if self.lanes == 1 else self.as_bits().differs(0)

    def smaller(self, other: Operand) -> "Register":
        return (self < other).select(self, other)

    def larger(self, other: Operand) -> "Register":
        return (self > other).select(self, other)

    def intrinsic(self, name: str, *others: "Register") -> "Register":
        lanes = max(each.lanes for each in (self, *others))
        operands = [each.spread(lanes) for each in (self, *others)]
        return self.function.call(f"llvm.{name}.{self.kind.suffix(lanes)}", self.kind, *operands, lanes=lanes)

    def trailing_zeros(self) -> "Register":
        """The integer is not 0."""
        return self.intrinsic("cttz", self.function.flag(True))

    def checked(self, instruction: str, other: "Register") -> tuple["Register", "Register"]:
        """Add, subtract or multiply integers, and also return whether that overflowed."""
        pair = Kind(f"{{{self.kind.llvm}, i1}}", "pair", 0)
        sign = "s" if self.kind.family == "i" else "u"
        both = self.function.call(f"llvm.{sign}{instruction}.with.overflow.{self.kind.llvm}", pair, self, other)
        compute = self.function.compute
        return compute(self.kind, f"extractvalue {both.typed}, 0"), compute(FLAG, f"extractvalue {both.typed}, 1")

    def to(self, kind: Kind) -> "Register":
        """Convert as C does. A float must be within the range of an integer that it becomes."""
        source = self.kind
        if source is kind:
            return self
        if kind is FLAG:
            return self.differs(0)
        if self.known is not None and (kind.family in "iu" or kind is F64):
            return self.function.constant(kind, self.known)
        if source.llvm == kind.llvm:
            return Register(self.function, kind, self.text, lanes=self.lanes)
        if POINTER in (source, kind):
            instruction = "ptrtoint" if source is POINTER else "inttoptr"
        elif source.family == "f":
            resize = "fpext" if kind.bits > source.bits else "fptrunc"
            instruction = {"f": resize, "i": "fptosi", "u": "fptoui"}[kind.family]
        elif kind.family == "f":
            instruction = "sitofp" if source.family == "i" else "uitofp"
        else:
            instruction = "trunc" if kind.bits < source.bits else "sext" if source.family == "i" else "zext"
        return self.function.compute(kind, f"{instruction} {self.typed} to {kind.spelt(self.lanes)}", self.lanes)

    def reinterpret(self, kind: Kind) -> "Register":
        return self.function.compute(kind, f"bitcast {self.typed} to {kind.spelt(self.lanes)}", self.lanes)

    def load(self, kind: Kind, lanes: int = 1) -> "Register":
        """Read neighbouring values from one address, or one value from each of a vector of addresses."""
        if kind is FLAG:
            return self.load(U8, lanes).differs(0)
        if self.lanes == 1:
            alignment = ", align 1" if lanes > 1 else ""
            return self.function.compute(kind, f"load {kind.spelt(lanes)}, {self.typed}{alignment}", lanes)
        function, lanes = self.function, self.lanes
        every_lane, unused = function.flag(True).spread(lanes), Register(function, kind, "poison", lanes=lanes)
        gather = f"llvm.masked.gather.{kind.suffix(lanes)}.v{lanes}p0"
        return function.call(gather, kind, self, function.constant(I32, 1), every_lane, unused, lanes=lanes)

    def with_lane(self, lane: int, element: "Register") -> "Register":
        return self.function.compute(self.kind, f"insertelement {self.typed}, {element.typed}, i32 {lane}", self.lanes)

    def lane(self, lane: int) -> "Register":
        return self if self.lanes == 1 else self.function.compute(self.kind, f"extractelement {self.typed}, i32 {lane}")

    def store(self, value: "Register") -> None:
        stored = value.to(U8).spread(value.lanes) if value.kind is FLAG else value
        self.function.emit(f"store {stored.typed}, {self.typed}{', align 1' if stored.lanes > 1 else ''}")

    def store_volatile(self, value: "Register") -> None:
        """LLVM keeps it, and keeps it in its place among the others."""
        self.function.emit(f"store volatile {value.typed}, {self.typed}")

    def atomic_load(self, kind: Kind) -> "Register":
        return self.function.compute(kind, f"load atomic {kind.llvm}, {self.typed} seq_cst, align 8")

    def atomic(self, instruction: str, value: "Register") -> "Register":
        """Apply `add`, `or` or `xchg` to the word at this address, and return what was there."""
        return self.function.compute(value.kind, f"atomicrmw {instruction} {self.typed}, {value.typed} seq_cst")


@dataclass(frozen=True, eq=False)
class Complex:
    real: Register
    imag: Register

    @property
    def identity(self) -> Hashable:
        return self.real.identity, self.imag.identity

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)


Number = Register | Complex


def parts(number: Number) -> tuple[Register, ...]:
    return (number.real, number.imag) if isinstance(number, Complex) else (number,)


def from_parts(registers: "list[Register] | tuple[Register, ...]") -> Number:
    return Complex(*registers) if len(registers) == 2 else registers[0]


def choose(condition: Register, chosen: Number, otherwise: Number) -> Number:
    return from_parts([condition.select(a, b) for a, b in zip(parts(chosen), parts(otherwise), strict=True)])


def load_number(address: Register, dtype: np.dtype) -> Number:
    kind = kind_of(dtype)
    if dtype.kind == "c":
        return Complex(address.load(kind), (address + kind.bits // 8).load(kind))
    return address.load(kind)


def copy_bytes(target: Register, source: Register, size: Register) -> None:
    if size.known in (1, 2, 4, 8):
        target.store(source.load(integer_kind("u", 8 * size.known)))
    elif size.known and size.known <= 64 and not size.known % 8:
        target.store(source.load(I64, size.known // 8))
    else:
        target.function.call("c.memcpy", POINTER, target, source, size)


def store_number(address: Register, number: Number) -> None:
    for index, part in enumerate(parts(number)):
        (address + index * part.kind.bits // 8).store(part)
