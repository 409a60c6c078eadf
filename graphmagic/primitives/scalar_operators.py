"""Python's operators. With an array operand each is a ufunc. On scalars it has Python's or NumPy's own arithmetic."""

import functools
import math
import operator
import platform
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.observed import type_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, COMPLEX, FLOAT, INT, ArrayType, ConstantType, ScalarType, TupleType, Type
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import F32, F64, Complex, Number, Register, has_kind, parts
from graphmagic.primitives import elementwise
from graphmagic.primitives.conversions import cast, convert_operand, require_exact_float
from graphmagic.primitives.elementwise import Elementwise, floor_divide, floor_remainder
from graphmagic.primitives.inference import attempt, constant, known_integer, require_numbers
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.table import Checks, Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter


@dataclass(frozen=True)
class Arithmetic:
    """Whose rules one operation follows: Python's raise or make big ints, and NumPy's warn."""

    checks: Checks
    is_python: bool

    def overflows_if(self, condition: Register) -> None:
        (self.checks.leave_if if self.is_python else self.checks.overflows_if)(condition)

    def watch(self, result: Register, *operands: Register, carried: Sequence[Register] = ()) -> Register:
        return result if self.is_python else self.checks.watch(result, *operands, carried=carried)


@dataclass(eq=False, repr=False, kw_only=True)
class ScalarPrimitive(Primitive):
    """An operation on scalars that native code computes in registers."""

    def compute(
        self, checks: Checks, result: ScalarType, types: Sequence[ScalarType], operands: Sequence[Number]
    ) -> Number:
        raise NotImplementedError


@dataclass(eq=False, repr=False, kw_only=True)
class Operator(ScalarPrimitive):
    on_arrays: Elementwise
    rules: dict[str, Callable[..., Number]] = field(default_factory=dict)  # By dtype kind. Each takes an Arithmetic.
    compares: bool = False

    def __post_init__(self) -> None:
        self.infer = self._infer
        self.expand = self._expand

    def _expand(self, writer: GraphWriter, *operands: Value) -> Value | None:
        types = [operand.type for operand in operands]
        classes = set(map(type, types))
        if ArrayType in classes:
            if self.on_arrays is elementwise.POWER:
                require_numbers(*operands)
                return elementwise.array_power(writer, *operands)
            if classes <= {ArrayType, ScalarType, TupleType}:
                return writer.apply(self.on_arrays, *operands)
        if TupleType in classes:
            return _on_tuples(writer, self, *operands)
        if self.compares and any(isinstance(each, ConstantType) for each in types):
            return _compare_constants(self, operands)
        if self.on_arrays is elementwise.POWER and _goes_through_ufunc(self._infer(*operands), types):
            return writer.apply(elementwise.POWER, *operands)  # Its loop may round otherwise than C's `pow`.
        return None

    def _infer(self, *operands: Value) -> Type:
        require_numbers(*operands)
        if self.evaluate is operator.invert and operands[0].type == BOOL:
            raise Unsupported(reasons.WOULD_RAISE, "~ on a bool is deprecated")
        if self.evaluate is operator.pow and operands[0].type in (INT, BOOL) and operands[1].type == INT:
            return FLOAT if (known_integer(operands[1]) or 0) < 0 else INT
        return _result_of(self.evaluate, *[each.type for each in operands if isinstance(each.type, ScalarType)])

    def compute(
        self, checks: Checks, result: ScalarType, types: Sequence[ScalarType], operands: Sequence[Number]
    ) -> Number:
        if result.is_python:
            common = np.result_type(np.int64, *(each.dtype for each in types))
            is_float_power = self.evaluate is operator.pow and result == FLOAT
            dtypes = [result.dtype if is_float_power or (result == BOOL and not self.compares) else common] * len(types)
            if self.compares and common.kind != "i":  # Python compares an int with a float exactly.
                for operand in operands:
                    if isinstance(operand, Register):
                        require_exact_float(checks, operand)
        else:
            dtypes = list(self.on_arrays.loop_dtypes(types)[: len(types)])
        rule = next((rule for kinds, rule in self.rules.items() if dtypes[0].kind in kinds), None)
        if rule is None or len(set(dtypes)) > 1 or not has_kind(dtypes[0]):
            raise Unsupported(reasons.NO_KERNEL, f"{self.name.removeprefix('op.')} on {dtypes[0]} scalars")
        converted = [convert_operand(checks, *each) for each in zip(operands, types, dtypes, strict=True)]
        if result == COMPLEX and _KEEPS_REALS and self.evaluate in _WITH_A_REAL and set(types) != {COMPLEX}:
            rule = _WITH_A_REAL[self.evaluate]
            converted = [
                each if type_ == COMPLEX else parts(each)[0] for each, type_ in zip(converted, types, strict=True)
            ]
        number = rule(Arithmetic(checks, result.is_python), *converted)
        if self is MULTIPLY and isinstance(number, Complex) and _goes_through_ufunc(result, types):
            _leave_on_underflow(checks, number, *converted)
            for factor in converted:
                unless_padding_overflows(checks, factor)
        return cast(checks, number, result.dtype)


@functools.cache
def _result_of(evaluate: Callable[..., object], *operands: ScalarType) -> Type:
    return type_of(attempt(evaluate, *(each.cls(1) for each in operands)))


def _goes_through_ufunc(result: Type, operands: Sequence[Type]) -> bool:
    """NumPy's scalars only have their own arithmetic for a result that has the type of an operand."""
    is_inexact = isinstance(result, ScalarType) and not result.is_python and result.dtype.kind in "fc"
    return is_inexact and result not in operands


def _leave_on_underflow(checks: Checks, product: Complex, *factors: Any) -> None:
    """One factor is real. The ufunc fuses its multiply and add, so a part that underflows may get another sign."""
    a, b = factors
    for part, x, y in (product.real, a.real, b.real), (product.imag, a.real, b.imag), (product.imag, a.imag, b.real):
        checks.leave_if(part.equals(0.0) & x.differs(0.0) & y.differs(0.0))


def unless_padding_overflows(checks: Checks, factor: Number) -> Number:
    """NumPy fills its last vector with 1 + 1j, and reports an overflow of that times a factor that it repeats."""
    real, imaginary = parts(factor)
    checks.leave_if((abs(real) + abs(imaginary)).equals(math.inf))
    return factor


def _compare_constants(primitive: Operator, operands: Sequence[Value]) -> Value | None:
    values = [each.type.value for each in operands if isinstance(each.type, ConstantType)]
    is_plain = all(value is None or type(value) is str or isinstance(value, np.dtype) for value in values[:1])
    if len(values) == 2 and is_plain and type(values[1]) in (str, type, type(None), type(values[0])):
        return constant(attempt(primitive.evaluate, *values))
    return None


def _on_tuples(writer: GraphWriter, primitive: Operator, *operands: Value) -> Value | None:
    tuples = [each for each in operands if isinstance(each.type, TupleType) and not each.type.is_list]
    if primitive is ADD and len(tuples) == 2:
        return writer.apply("tuple", *unpack(writer, tuples[0]), *unpack(writer, tuples[1]))
    if primitive is MULTIPLY and tuples == [operands[0]] and operands[1].type == INT:
        count = known_integer(operands[1])
        return writer.apply("tuple", *unpack(writer, tuples[0]) * count) if count is not None and count < 9 else None
    if primitive.compares and len(tuples) == 2 and all(isinstance(each, Constant) for each in tuples):
        return constant(attempt(primitive.evaluate, *(each.value for each in tuples if isinstance(each, Constant))))
    return None


def _checked(instruction: str) -> Callable[..., Number]:
    def rule(arithmetic: Arithmetic, a: Register, b: Register) -> Register:
        result, overflowed = a.checked(instruction, b)
        arithmetic.overflows_if(overflowed)
        return result

    return rule


def _float_rule(combine: Callable[[Register, Register], Register]) -> Callable[..., Register]:
    return lambda arithmetic, a, b: arithmetic.watch(combine(a, b), a, b, carried=(a, b))


_add, _subtract, _multiply = _float_rule(operator.add), _float_rule(operator.sub), _float_rule(operator.mul)


def _by_parts(rule: Callable[..., Register]) -> Callable[..., Number]:
    return lambda arithmetic, a, b: Complex(rule(arithmetic, a.real, b.real), rule(arithmetic, a.imag, b.imag))


def _finite(arithmetic: Arithmetic, result: Complex) -> Complex:
    """Python's and NumPy's versions differ in what they make of infinite parts."""
    arithmetic.checks.leave_if(~(result.real.is_finite() & result.imag.is_finite()))
    return result


def _complex_multiply(arithmetic: Arithmetic, a: Complex, b: Complex) -> Complex:
    _require_plain_complex_arithmetic()
    return _finite(arithmetic, Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real))


@functools.cache
def _require_plain_complex_arithmetic() -> None:
    """C compilers may fuse the multiply and the add."""
    a, b = 1 + 2**-30, 1 - 2**-30
    if any((cls(a, 1) * cls(b, 1)).real != a * b - 1 for cls in (complex, np.complex128)):
        raise Unsupported(reasons.NOT_EXACT, "complex scalars on this platform")


def _smiths_denominator(arithmetic: Arithmetic, b: Complex) -> tuple[Register, Register, Register]:
    _require_plain_complex_arithmetic()
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = is_wide.select(b.real, b.imag), is_wide.select(b.imag, b.real)
    ratio = small / large
    denominator = large + small * ratio
    arithmetic.checks.leave_if(~denominator.is_finite())
    return is_wide, ratio, denominator


def _complex_divide(arithmetic: Arithmetic, a: Complex, b: Complex) -> Complex:
    """Smith's method. Python divides by the denominator, and NumPy multiplies by its reciprocal."""
    is_wide, ratio, denominator = _smiths_denominator(arithmetic, b)
    real = is_wide.select(a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = is_wide.select(a.imag - a.real * ratio, a.imag * ratio - a.real)
    if arithmetic.is_python:
        return _finite(arithmetic, Complex(real / denominator, imag / denominator))
    scale = denominator.like(1.0) / denominator
    return _finite(arithmetic, Complex(real * scale, imag * scale))


def _add_a_real(arithmetic: Arithmetic, a: Any, b: Any) -> Complex:
    return Complex(a.real + b, a.imag) if isinstance(a, Complex) else Complex(b.real + a, b.imag)


def _subtract_with_a_real(arithmetic: Arithmetic, a: Any, b: Any) -> Complex:
    return Complex(a.real - b, a.imag) if isinstance(a, Complex) else Complex(a - b.real, -b.imag)


def _multiply_by_a_real(arithmetic: Arithmetic, a: Any, b: Any) -> Complex:
    z, x = (a, b) if isinstance(a, Complex) else (b, a)
    return Complex(z.real * x, z.imag * x)


def _divide_with_a_real(arithmetic: Arithmetic, a: Any, b: Any) -> Complex:
    if isinstance(a, Complex):
        arithmetic.checks.leave_if(b.equals(0.0))
        return Complex(a.real / b, a.imag / b)
    is_wide, ratio, denominator = _smiths_denominator(arithmetic, b)
    scaled = a * ratio
    return _finite(
        arithmetic, Complex(is_wide.select(a, scaled) / denominator, -is_wide.select(scaled, a) / denominator)
    )


# From 3.14, Python does not make a real operand complex first. That changes zeros' signs, and what infinities give.
_KEEPS_REALS = repr((complex(1, -0.0) + 0.0).imag) == "-0.0"
_WITH_A_REAL: dict[Hashable, Callable[..., Number]] = {
    operator.add: _add_a_real,
    operator.sub: _subtract_with_a_real,
    operator.mul: _multiply_by_a_real,
    operator.truediv: _divide_with_a_real,
}


def _float_divide(arithmetic: Arithmetic, a: Register, b: Register) -> Register:
    if arithmetic.is_python:
        arithmetic.checks.leave_if(b.equals(0.0))
    return arithmetic.watch(a / b, a, b, carried=(a,))


def _integer_divide(arithmetic: Arithmetic, a: Register, b: Register) -> Register:
    require_exact_float(arithmetic.checks, a)
    require_exact_float(arithmetic.checks, b)
    arithmetic.checks.leave_if(b.equals(0))
    return a.to(F64) / b.to(F64)


def _floored(rule: Callable[[Register, Register], Register]) -> Callable[..., Number]:
    def divide(arithmetic: Arithmetic, a: Register, b: Register) -> Register:
        arithmetic.checks.leave_if(b.equals(0))
        if a.kind.family == "i":
            arithmetic.checks.leave_if(b.equals(-1) & a.equals(a.kind.lowest))
        return rule(a, b)

    return divide


def libm(name: str, *operands: Register) -> Register:
    """Call C's maths library under a name that LLVM does not know, so that it rewrites nothing."""
    suffix = "f" if operands[0].kind is F32 else ""
    call = operands[0].function.call
    return call(f"c.{name}{suffix}", operands[0].kind, *operands, hints="readnone willreturn")


def _float_divmod(arithmetic: Arithmetic, a: Register, b: Register) -> tuple[Register, Register]:
    arithmetic.checks.leave_if(b.equals(0.0) | ~a.is_finite() | ~b.is_finite())
    truncated = libm("fmod", a, b)
    is_exact = truncated.equals(0.0)
    wrong_sign = ~is_exact & ((b < 0.0) ^ (truncated < 0.0))
    remainder = is_exact.select(b.like(0.0).intrinsic("copysign", b), wrong_sign.select(truncated + b, truncated))
    quotient = (a - truncated) / b
    quotient = wrong_sign.select(quotient - 1.0, quotient)
    floor = quotient.intrinsic("floor")
    floor = (quotient - floor > 0.5).select(floor + 1.0, floor)
    return quotient.equals(0.0).select(b.like(0.0).intrinsic("copysign", a / b), floor), remainder


def _float_floor_divide(arithmetic: Arithmetic, a: Register, b: Register) -> Register:
    quotient, _ = _float_divmod(arithmetic, a, b)
    arithmetic.checks.leave_if(~quotient.is_finite())
    return quotient


@functools.cache
def _has_accurate_pow() -> bool:
    """Since 2.28, the error of glibc's `pow` before its last rounding is under 0.02 ulp for moderate results."""
    name, version = platform.libc_ver()
    return name == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28)


def _square_as_pow(function: Function, base: Register) -> Register:
    """`pow(x, 2)` is `x * x` unless the exact square is within its error of halfway between two floats."""
    square = base * base
    error, result = base.intrinsic("fma", base, -square), Slot(function, F64, square)
    is_certain = (square + error * (0.5 / 0.47)).equals(square) & (square > 2.0**-128) & (square < 2.0**128)
    with function.when(~is_certain, rarely=True):
        result.set(libm("pow", base, base.like(2.0)))
    return result.get()


def _float_power(arithmetic: Arithmetic, base: Register, exponent: Register) -> Register:
    is_square = exponent.text == exponent.like(2.0).text and base.kind is F64 and _has_accurate_pow()
    result = _square_as_pow(arithmetic.checks.function, base) if is_square else libm("pow", base, exponent)
    arithmetic.checks.leave_if(~result.is_finite() & ~base.is_nan())
    return result


def _integer_power(arithmetic: Arithmetic, base: Register, exponent: Register) -> Register:
    checks, function = arithmetic.checks, arithmetic.checks.function

    def times(a: Register, b: Register) -> Register:
        product, overflowed = a.checked("mul", b)
        if arithmetic.is_python:  # NumPy's power wraps in silence.
            checks.leave_if(overflowed)
        return product

    if exponent.known is not None and 0 < exponent.known <= 4:
        return functools.reduce(times, [base] * exponent.known)
    checks.leave_if(exponent < 0)
    result, factor, remaining = Slot(function, base.kind, 1), Slot(function, base.kind, base), Slot(function, base.kind)
    remaining.set(exponent)
    with function.loop() as done:
        with function.when((remaining.get() & 1).differs(0)):
            result.set(times(result.get(), factor.get()))
        remaining.set(remaining.get() >> 1)
        function.jump_if(remaining.get().equals(0), done)
        factor.set(times(factor.get(), factor.get()))
    return result.get()


def _complex_power(arithmetic: Arithmetic, base: Complex, exponent: Complex) -> Complex:
    """Both multiply for a small whole exponent. Python starts from 1, which can change the sign of a zero."""
    zero, one = base.real.like(0.0), base.real.like(1.0)
    count = next((each for each in range(2, 17) if exponent.real.text == zero.like(float(each)).text), None)
    if count is None or exponent.imag.text != zero.text:
        raise Unsupported(reasons.NO_KERNEL, "** on complex scalars")
    times = functools.partial(_complex_multiply, arithmetic)
    if arithmetic.is_python or count > 3:
        result, factor = Complex(one, zero), base
        for bit in range(count.bit_length()):
            factor = times(factor, factor) if bit else factor
            result = times(result, factor) if count >> bit & 1 else result
    else:
        result = times(base, base) if count == 2 else times(base, times(base, base))
    if not arithmetic.is_python:
        is_zero = base.real.equals(0.0) & base.imag.equals(0.0)
        result = Complex(is_zero.select(zero, result.real), is_zero.select(zero, result.imag))
    return result


def _shift(primitive: Elementwise) -> Callable[..., Number]:
    def shift(arithmetic: Arithmetic, a: Register, count: Register) -> Number:
        result = primitive.rules["iu"](a, count)
        if arithmetic.is_python:
            arithmetic.checks.leave_if(count < 0)
            if primitive is elementwise.LEFT_SHIFT and isinstance(result, Register):
                arithmetic.checks.leave_if((count > 63) | (result >> (count & 63)).differs(a))
        return result

    return shift


def _negate(arithmetic: Arithmetic, a: Register) -> Register:
    arithmetic.overflows_if(a.differs(0) if a.kind.family == "u" else a.equals(a.kind.lowest))
    return -a


def _integer_abs(arithmetic: Arithmetic, a: Register) -> Register:
    if a.kind.family == "i":
        arithmetic.overflows_if(a.equals(a.kind.lowest))
    return abs(a)


def _complex_abs(arithmetic: Arithmetic, z: Complex) -> Register:
    result = libm("hypot", z.real, z.imag)
    arithmetic.checks.leave_if(~result.is_finite())
    return result


def _plain(rule: Callable[..., Number]) -> Callable[..., Number]:
    return lambda arithmetic, *operands: rule(*operands)


def _operator(
    function: Any, on_arrays: Elementwise, rules: dict[str, Callable[..., Number]], *also: object
) -> Operator:
    name = f"op.{function.__name__.strip('_')}"
    signature = Signature("x1 x2" if on_arrays.signature.operands != "x0" else "x")
    primitive = Operator(name, evaluate=function, on_arrays=on_arrays, rules=rules, signature=signature)
    return define(primitive, function, *also)


def _comparison(function: object, on_arrays: Elementwise, on_complex: Callable[..., Number] | None = None) -> Operator:
    rules = {"biuf": _plain(on_arrays.rules["biuf"])} | ({"c": _plain(on_complex)} if on_complex else {})
    primitive = _operator(function, on_arrays, rules)
    primitive.compares = True
    return primitive


_or, _and = _plain(operator.or_), _plain(operator.and_)
ADD = _operator(operator.add, elementwise.ADD, {"b": _or, "iu": _checked("add"), "f": _add, "c": _by_parts(_add)})
_operator(operator.sub, elementwise.SUBTRACT, {"iu": _checked("sub"), "f": _subtract, "c": _by_parts(_subtract)})
MULTIPLY = _operator(
    operator.mul, elementwise.MULTIPLY, {"b": _and, "iu": _checked("mul"), "f": _multiply, "c": _complex_multiply}
)
_operator(operator.truediv, elementwise.DIVIDE, {"i": _integer_divide, "f": _float_divide, "c": _complex_divide})
_operator(operator.floordiv, elementwise.FLOOR_DIVIDE, {"iu": _floored(floor_divide), "f": _float_floor_divide})
_operator(
    operator.mod, elementwise.REMAINDER, {"iu": _floored(floor_remainder), "f": lambda *each: _float_divmod(*each)[1]}
)
_operator(operator.pow, elementwise.POWER, {"iu": _integer_power, "f": _float_power, "c": _complex_power}, pow)
_operator(operator.and_, elementwise.BITWISE_AND, {"biu": _and})
_operator(operator.or_, elementwise.BITWISE_OR, {"biu": _or})
_operator(operator.xor, elementwise.BITWISE_XOR, {"biu": _plain(operator.xor)})
_operator(operator.lshift, elementwise.LEFT_SHIFT, {"iu": _shift(elementwise.LEFT_SHIFT)})
_operator(operator.rshift, elementwise.RIGHT_SHIFT, {"iu": _shift(elementwise.RIGHT_SHIFT)})
_operator(operator.neg, elementwise.NEGATIVE, {"iu": _negate, "fc": _plain(operator.neg)})
_operator(operator.pos, elementwise.POSITIVE, {"iufc": _plain(lambda x: x)})
_operator(operator.invert, elementwise.INVERT, {"biu": _plain(operator.invert)})
_operator(operator.abs, elementwise.ABSOLUTE, {"iu": _integer_abs, "bf": _plain(abs), "c": _complex_abs}, abs)
_comparison(operator.eq, elementwise.EQUAL, lambda a, b: a.real.equals(b.real) & a.imag.equals(b.imag))
_comparison(operator.ne, elementwise.NOT_EQUAL, lambda a, b: a.real.differs(b.real) | a.imag.differs(b.imag))
_comparison(operator.lt, elementwise.LESS)
_comparison(operator.le, elementwise.LESS_EQUAL)
_comparison(operator.gt, elementwise.GREATER)
_comparison(operator.ge, elementwise.GREATER_EQUAL)
