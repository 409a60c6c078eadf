"""The numeric builtins, the `math` module, and the scalar types used as conversions."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Effect, Value
from graphmagic.ir.observed import DTYPES
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, COMPLEX, FLOAT, INT, ArrayType, ConstantType, ScalarType, TupleType, Type, join
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import F64, I64, Complex, Number, Register
from graphmagic.primitives.conversions import cast, convert_element
from graphmagic.primitives.inference import constant, dtype_of, is_integer
from graphmagic.primitives.scalar_operators import ScalarPrimitive, libm
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.table import Checks, Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter


def _require_scalars(values: Sequence[Value], kinds: str) -> None:
    for value in values:
        for member in value.type.members:
            if not isinstance(member, ScalarType) or member.dtype.kind not in kinds:
                raise Unsupported(reasons.UNSUPPORTED_TYPE, member)


@dataclass(eq=False, repr=False, kw_only=True)
class ScalarFunction(ScalarPrimitive):
    """A function that takes scalars of some dtype `kinds`, converts them to `operand`, and gives a `result`."""

    result: ScalarType
    operand: ScalarType = FLOAT
    kinds: str = "biuf"
    rule: Callable[..., Number] | None = None  # Takes the checks, then the converted operands.

    def __post_init__(self) -> None:
        self.infer = self._infer

    def _infer(self, *operands: Value) -> Type:
        _require_scalars(operands, self.kinds)
        return self.result

    def compute(
        self, checks: Checks, result: ScalarType, types: Sequence[ScalarType], operands: Sequence[Number]
    ) -> Number:
        if self.rule is None:
            raise Unsupported(reasons.NO_KERNEL, self.name)
        converted = [convert_element(checks, *each, self.operand.dtype) for each in zip(operands, types, strict=True)]
        return self.rule(checks, *converted)


def _function(function: Any, rule: Callable[..., Number] | None, result: ScalarType = FLOAT, **details: Any) -> None:
    name = f"{'math' if function.__module__ == 'math' else 'builtin'}.{function.__name__}"
    details.setdefault("signature", Signature("x0"))
    define(ScalarFunction(name, evaluate=function, rule=rule, result=result, **details), function)


def _finite(checks: Checks, result: Register, *operands: Register) -> Register:
    """`math` raises where C gives an infinity or a new NaN."""
    checks.leave_if(~result.is_finite() & ~operands[0].is_nan())
    return result


def _from_libm(name: str) -> Callable[..., Number]:
    return lambda checks, *operands: _finite(checks, libm(name, *operands), *operands)


def _rounded(intrinsic: str) -> Callable[..., Number]:
    return lambda checks, x: cast(checks, x.intrinsic(intrinsic), INT.dtype)


def _keep_integers(writer: GraphWriter, x: Value) -> Value | None:
    return x if x.type == INT else None


def _hypot(writer: GraphWriter, *coordinates: Value) -> Value | None:
    """It makes a float of each operand, so each union can be settled by itself."""
    if all(len(each.type.members) == 1 for each in coordinates):
        return None
    _require_scalars(coordinates, "biuf")
    return writer.apply("math.hypot", *(writer.apply("to.float", each) for each in coordinates))


def _log(checks: Checks, x: Register, base: Register | None = None) -> Register:
    result = _finite(checks, libm("log", x), x)
    return result if base is None else _finite(checks, result / _finite(checks, libm("log", base), x), x)


def _gcd(checks: Checks, a: Register, b: Register) -> Register:
    function = checks.function
    checks.leave_if(a.equals(I64.lowest) | b.equals(I64.lowest))
    first, second = Slot(function, I64, abs(a)), Slot(function, I64, abs(b))
    with function.loop() as done:
        dividend, divisor = first.get(), second.get()
        function.jump_if(divisor.equals(0), done)
        first.set(divisor)
        second.set(dividend % divisor)
    return first.get()


def _integer_sqrt(checks: Checks, n: Register) -> Number:
    checks.leave_if((n < 0) | (n >= 2**52))  # Below that, the float's root rounds down to the right integer.
    return n.to(F64).intrinsic("sqrt").to(I64)


_TWO = Signature("x0 x1")
_TRIGONOMETRIC = "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"
for _name in *_TRIGONOMETRIC, "exp", "exp2", "expm1", "log2", "log10", "log1p", "cbrt", "erf", "erfc":
    _function(getattr(math, _name), _from_libm(_name))
for _name in "pow", "atan2", "fmod":
    _function(getattr(math, _name), _from_libm(_name), signature=_TWO)
_function(math.log, _log, signature=Signature("x0 / x1"))
_function(math.sqrt, lambda checks, x: _finite(checks, x.intrinsic("sqrt"), x))
_function(math.fabs, lambda checks, x: abs(x))
_function(math.copysign, lambda checks, x, y: x.intrinsic("copysign", y), signature=_TWO)
_function(math.degrees, lambda checks, x: x * (180.0 / math.pi))
_function(math.radians, lambda checks, x: x * (math.pi / 180.0))
_function(math.isnan, lambda checks, x: x.is_nan(), BOOL)
_function(math.isinf, lambda checks, x: abs(x).equals(math.inf), BOOL)
_function(math.isfinite, lambda checks, x: x.is_finite(), BOOL)
_function(math.floor, _rounded("floor"), INT, kinds="f", expand=_keep_integers)
_function(math.ceil, _rounded("ceil"), INT, kinds="f", expand=_keep_integers)
_function(round, _rounded("roundeven"), INT, kinds="f", expand=_keep_integers)
_function(math.gcd, _gcd, INT, operand=INT, kinds="iu", signature=_TWO)
_function(math.isqrt, _integer_sqrt, INT, operand=INT, kinds="iu")
# Python has its own code for these, which native code calls.
_function(math.hypot, None, signature=Signature(), expand=_hypot, expands_unions=True)
_function(math.gamma, None)
_function(math.lgamma, None)
_function(math.factorial, None, INT, kinds="iu")
for _each in math.comb, math.perm, math.lcm:
    _function(_each, None, INT, kinds="iu", signature=_TWO)


def _truncate(writer: GraphWriter, x: Value) -> Value:
    if x.type not in (INT, FLOAT, ScalarType(np.float64)):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, x.type)
    return writer.apply("to.int", x)


define(Primitive("math.trunc", evaluate=math.trunc, signature=Signature("x0"), expand=_truncate), math.trunc)


@dataclass(eq=False, repr=False, kw_only=True)
class Conversion(ScalarPrimitive):
    """`int(x)`, `np.float32(x)` and their kin."""

    target: ScalarType

    def __post_init__(self) -> None:
        self.infer = self._infer
        self.expand = self._expand

    def _expand(self, writer: GraphWriter, x: Value, *imaginary: Value) -> Value | None:
        if imaginary:
            return None
        if x.type == self.target:
            return x
        if isinstance(x.type, ConstantType) and type(x.type.value) is str and self.target == FLOAT:
            return constant(float(x.type.value)) if x.type.value.lower() in ("inf", "+inf", "-inf") else None
        if self.target == BOOL and isinstance(x.type, TupleType):
            return constant(bool(x.type.items))
        if self.target == BOOL and isinstance(x.type, ConstantType) and type(x.type.value) in (str, type(None)):
            return constant(bool(x.type.value))
        if isinstance(x.type, ArrayType) and (not x.type.ndim or (self.target == BOOL and x.type.size == 1)):
            element = writer.apply("getitem", x, constant((0,) * x.type.ndim))
            return writer.apply(self, element)
        return None

    def _infer(self, *operands: Value) -> Type:
        takes_complex = self.target.dtype.kind in "bc" and len(operands) == 1
        _require_scalars(operands, "biufc" if takes_complex else "biuf")
        return self.target

    def compute(
        self, checks: Checks, result: ScalarType, types: Sequence[ScalarType], operands: Sequence[Number]
    ) -> Number:
        if len(operands) == 2:
            real, imag = (cast(checks, operand, FLOAT.dtype) for operand in operands)
            assert isinstance(real, Register) and isinstance(imag, Register)
            return Complex(real, imag)
        if result.is_python or types[0].is_python:
            return convert_element(checks, operands[0], types[0], result.dtype)
        return cast(checks, operands[0], result.dtype)


for _target in (BOOL, INT, FLOAT, COMPLEX, *(ScalarType(dtype.type) for dtype in DTYPES.values())):
    _signature = Signature("x0 / x1" if _target == COMPLEX else "x0")
    define(Conversion(f"to.{_target}", evaluate=_target.cls, target=_target, signature=_signature), _target.cls)
TRUTH = "to.bool"


def _as_element(value: object, dtype: np.dtype) -> object:
    holder = np.empty((), dtype)
    holder[()] = value
    return holder[()]


@dataclass(eq=False, repr=False, kw_only=True)
class _Element(ScalarPrimitive):
    def compute(
        self, checks: Checks, result: ScalarType, types: Sequence[ScalarType], operands: Sequence[Number]
    ) -> Number:
        return convert_element(checks, operands[0], types[0], result.dtype)


# A scalar as `array[i] = scalar` would store it.
define(
    _Element(
        "as_element",
        evaluate=_as_element,
        signature=Signature("value", "dtype"),
        infer=lambda value, dtype: ScalarType(dtype.type),
    ),
    _as_element,
)

_function(operator.not_, lambda checks, x: ~x, BOOL, operand=BOOL, kinds="biufc")

# The second operand if the first is true, and else the third, whatever their types.
CHOOSE = define(
    Primitive(
        "choose",
        effects=Effect.NONE,
        evaluate=lambda condition, chosen, otherwise: chosen if condition else otherwise,
        infer=lambda condition, chosen, otherwise: join(chosen.type, otherwise.type),
    )
)


def _extreme(comparison: str, writer: GraphWriter, *operands: Value) -> Value | None:
    """Python keeps the first of equals, and so the first NaN. The result has the type of the operand that won."""
    if len(operands) == 1 and isinstance(operands[0].type, TupleType) and operands[0].type.items:
        operands = tuple(unpack(writer, operands[0]))
    elif len(operands) < 2:
        return None
    _require_scalars(operands, "biuf")

    def better(best: Value, challenger: Value) -> Value:
        wins = writer.apply(TRUTH, writer.apply(comparison, challenger, best))
        return writer.apply(CHOOSE, wins, challenger, best)

    return functools.reduce(better, operands)


def _element_type(*operands: Value) -> Type:
    array = operands[0].type if len(operands) == 1 else None
    if not isinstance(array, ArrayType) or array.ndim != 1 or array.dtype.kind == "c":
        raise Unsupported(reasons.UNSUPPORTED_TYPE, array)
    return ScalarType(array.dtype.type)


def _define_extreme(function: Callable[..., object], comparison: str) -> None:
    name, expand = f"builtin.{function.__name__}", functools.partial(_extreme, comparison)
    define(Primitive(name, evaluate=function, infer=_element_type, expand=expand, expands_unions=True), function)


_define_extreme(min, "op.lt")
_define_extreme(max, "op.gt")


def _infer_sum(values: Value) -> Type:
    element = _element_type(values)
    return ScalarType(type(0 + dtype_of(element).type(0)))


define(Primitive("builtin.sum", evaluate=sum, signature=Signature("x0"), infer=_infer_sum), sum)


def _divmod(writer: GraphWriter, a: Value, b: Value) -> Value:
    if not (is_integer(a.type) and is_integer(b.type)) and not (a.type == b.type == FLOAT):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "divmod")
    return writer.apply("tuple", writer.apply("op.floordiv", a, b), writer.apply("op.mod", a, b))


define(Primitive("builtin.divmod", evaluate=divmod, signature=_TWO, expand=_divmod), divmod)


def _item(writer: GraphWriter, x: Value) -> Value:
    if isinstance(x.type, ArrayType) and x.type.size == 1:
        x = writer.apply("getitem", x, constant((0,) * x.type.ndim))
    if not isinstance(x.type, ScalarType) or x.type.is_python:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, x.type)
    return writer.apply(f"to.{type(x.type.cls(0).item()).__name__}", x)


define(Primitive("item", evaluate=lambda x: x.item(), signature=Signature("x"), expand=_item), method="item")
