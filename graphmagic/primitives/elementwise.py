"""Element-wise array operations: every NumPy ufunc, `where`, `clip` and `astype`.

One without a machine rule for a dtype runs NumPy's own inner loop, so it still joins a kernel.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.layouts import C_CONTIGUOUS, Layout
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import COMPLEX, FLOAT, INT, NONE, ArrayType, TupleType, Type, is_numeric, shape_of
from graphmagic.machine.registers import FLAG, Complex, Number, Register, choose, integer_kind
from graphmagic.primitives import batches
from graphmagic.primitives.inference import (
    array_or_scalar,
    attempt,
    broadcast,
    dtype_of,
    requested_dtype,
    require_numbers,
    result_layout,
)
from graphmagic.primitives.symbols import Array, Symbol, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define, primitive_for
from graphmagic.primitives.writer import GraphWriter

Rule = Callable[..., Number]
LARGEST_UNROLLED_POWER = 64
_WEAK = {id(each): each.cls for each in (INT, FLOAT, COMPLEX)}


@dataclass(eq=False, repr=False, kw_only=True)
class Elementwise(Primitive):
    passes_saved: int = 1
    ufunc: np.ufunc | None = None
    # Machine rules, by the dtype kinds that they serve.
    rules: dict[str, Rule] = field(default_factory=dict)
    # The integer rule only takes a constant second operand in this range.
    constant_operand: range | None = None
    # The float rule can overflow, divide by zero or be invalid.
    faults: bool = False
    # NumPy's loop takes another path, with other bits, when an operand after the first does not vary.
    notices_broadcasting: bool = False

    def __post_init__(self) -> None:
        self.infer = self.infer or self._infer
        self.batch = batches.elementwise(functools.partial(call, self))

    def loop_dtypes(self, types: Sequence[Type], **attributes: object) -> tuple[np.dtype, ...]:
        """Return the dtype that each operand is converted to, then those of the results."""
        assert self.ufunc
        return _resolve(self.ufunc, promotion_keys(types))

    def rule_for(self, dtypes: Sequence[np.dtype], integers: Sequence[int | None]) -> Rule | None:
        """Return the machine rule for operands of these dtypes. `integers` holds those that are constants."""
        if len(set(dtypes)) > 1:
            return None
        if self.constant_operand is not None and dtypes[0].kind in "iu":
            operand = integers[1]
            if operand is None or operand not in self.constant_operand:
                return None
        return next((rule for kinds, rule in self.rules.items() if dtypes[0].kind in kinds), None)

    def _infer(self, *operands: Value, **attributes: object) -> Type:
        require_numbers(*operands)
        types = tuple([operand.type for operand in operands])
        if attributes or any(isinstance(each, ArrayType) and each.layout.order != "C" for each in types):
            rank = max(len(shape_of(each)) for each in types)
            return self._result(types, result_layout(operands, rank), **attributes)
        return _usual_result(self, types, C_CONTIGUOUS)

    def _result(self, types: tuple[Type, ...], layout: Layout, **attributes: object) -> Type:
        shape = broadcast([shape_of(each) for each in types])
        dtypes = self.loop_dtypes(types, **attributes)[len(types) :]
        results = tuple(array_or_scalar(dtype, shape, layout) for dtype in dtypes)
        return results[0] if len(results) == 1 else TupleType(results)


_usual_result = functools.lru_cache(maxsize=1024)(Elementwise._result)


def promotion_keys(types: Sequence[Type]) -> tuple[Any, ...]:
    """A Python number is weak (NEP 50), and stands for itself by its class."""
    keys = tuple([_WEAK.get(id(each)) or dtype_of(each).char for each in types])
    return keys if str in map(type, keys) else tuple([dtype_of(each).char for each in types])


@functools.cache
def _resolve(ufunc: np.ufunc, keys: tuple[object, ...]) -> tuple[np.dtype, ...]:
    operands = [np.dtype(key) if isinstance(key, str) else key for key in keys]
    return tuple(map(requested_dtype, attempt(ufunc.resolve_dtypes, (*operands, *[None] * ufunc.nout))))


def _lists_as_arrays(primitive: Elementwise, writer: GraphWriter, *operands: Value) -> Value | None:
    if not any(isinstance(operand.type, TupleType) for operand in operands):
        return None
    arrays = [writer.apply("array", each) if isinstance(each.type, TupleType) else each for each in operands]
    return writer.apply(primitive, *arrays)


def define_ufunc(ufunc: np.ufunc, name: str = "", method: str = "", **details: Any) -> Elementwise:
    signature = Signature(" ".join(f"x{index}" for index in range(ufunc.nin)))
    primitive = Elementwise(name or ufunc.__name__, evaluate=ufunc, ufunc=ufunc, signature=signature, **details)
    primitive.expand = functools.partial(_lists_as_arrays, primitive)
    return define(primitive, ufunc, method=method)


def floor_divide(a: Register, b: Register) -> Register:
    """The divisor is not 0, and the quotient fits."""
    if a.kind.family == "u":
        return a / b
    if b.known is not None and b.known > 0 and b.known.bit_count() == 1:
        return a >> b.known.bit_length() - 1
    return a / b - _rounded_up(a % b, b).to(a.kind)


def floor_remainder(a: Register, b: Register) -> Register:
    if b.known is not None and b.known > 0 and b.known.bit_count() == 1:
        return a & b.known - 1
    remainder = a % b
    return remainder if a.kind.family == "u" else _rounded_up(remainder, b).select(remainder + b, remainder)


def _rounded_up(remainder: Register, divisor: Register) -> Register:
    if divisor.known is not None and divisor.known > 0:
        return remainder < 0
    return remainder.differs(0) & ((remainder ^ divisor) < 0)


def _integer_power(base: Register, exponent: Register) -> Register:
    assert exponent.known is not None
    return functools.reduce(operator.mul, [base] * exponent.known, base.like(1))


def _in_shift_range(count: Register) -> Register:
    return count.to(integer_kind("u", count.kind.bits)) < count.kind.bits


def _left_shift(a: Register, count: Register) -> Register:
    return _in_shift_range(count).select(a << (count & a.kind.bits - 1), 0)


def _right_shift(a: Register, count: Register) -> Register:
    if a.kind.family == "i":
        return a >> _in_shift_range(count).select(count, a.kind.bits - 1)
    return _in_shift_range(count).select(a >> (count & a.kind.bits - 1), 0)


def _bits(number: Register) -> Register:
    return number.reinterpret(integer_kind("i", number.kind.bits))


def _magnitude_against_infinity(number: Register, relation: Callable[[Register, Register], Register]) -> Register:
    # On the bits, because comparing a NaN as a float sets the processor's flag for an invalid operation.
    bits = _bits(number)
    return relation(bits & bits.kind.highest, _bits(number.like(float("inf"))))


def _logical(combine: Callable[[Register, Register], Register]) -> dict[str, Rule]:
    return {"biuf": lambda a, b: combine(a.to(FLAG), b.to(FLAG))}


def _rounding(intrinsic: str) -> dict[str, Rule]:
    return {"f": lambda x: x.intrinsic(intrinsic), "biu": lambda x: x}


ADD = define_ufunc(np.add, rules={"b": operator.or_, "iufc": operator.add}, faults=True)
SUBTRACT = define_ufunc(np.subtract, rules={"iufc": operator.sub}, faults=True)
MULTIPLY = define_ufunc(np.multiply, rules={"b": operator.and_, "iuf": operator.mul}, faults=True)
DIVIDE = define_ufunc(np.divide, rules={"f": operator.truediv}, faults=True)
FLOOR_DIVIDE = define_ufunc(np.floor_divide, rules={"iu": floor_divide}, constant_operand=range(1, 2**64))
REMAINDER = define_ufunc(np.remainder, rules={"iu": floor_remainder}, constant_operand=range(1, 2**64))
POWER = define_ufunc(
    np.power, rules={"iu": _integer_power}, constant_operand=range(LARGEST_UNROLLED_POWER), notices_broadcasting=True
)
SQUARE = define_ufunc(np.square, rules={"iuf": lambda x: x * x}, faults=True)
SQRT = define_ufunc(np.sqrt, rules={"f": lambda x: x.intrinsic("sqrt")}, faults=True)
RECIPROCAL = define_ufunc(np.reciprocal, rules={"f": lambda x: x.like(1.0) / x}, faults=True)
NEGATIVE = define_ufunc(np.negative, rules={"iufc": operator.neg})
POSITIVE = define_ufunc(np.positive, rules={"iufc": lambda x: x})
ABSOLUTE = define_ufunc(np.absolute, rules={"biuf": abs})
define_ufunc(np.fabs, rules={"f": abs})
CONJUGATE = define_ufunc(np.conjugate, rules={"iuf": lambda x: x, "c": lambda z: Complex(z.real, -z.imag)})
define_ufunc(np.copysign, rules={"f": lambda a, b: a.intrinsic("copysign", b)})
define_ufunc(np.floor, rules=_rounding("floor"))
define_ufunc(np.ceil, rules=_rounding("ceil"))
define_ufunc(np.trunc, rules=_rounding("trunc"))
define_ufunc(np.rint, rules=_rounding("roundeven"))
define_ufunc(np.sign, rules={"iu": lambda x: (x > 0).to(x.kind) - (x < 0).to(x.kind)})
# Floats stay with NumPy's loop: which of 0.0 and -0.0 wins depends on the processor.
MAXIMUM = define_ufunc(np.maximum, rules={"biu": Register.larger})
MINIMUM = define_ufunc(np.minimum, rules={"biu": Register.smaller})
EQUAL = define_ufunc(np.equal, rules={"biuf": Register.equals})
NOT_EQUAL = define_ufunc(np.not_equal, rules={"biuf": Register.differs})
LESS = define_ufunc(np.less, rules={"biuf": operator.lt})
LESS_EQUAL = define_ufunc(np.less_equal, rules={"biuf": operator.le})
GREATER = define_ufunc(np.greater, rules={"biuf": operator.gt})
GREATER_EQUAL = define_ufunc(np.greater_equal, rules={"biuf": operator.ge})
BITWISE_AND = define_ufunc(np.bitwise_and, rules={"biu": operator.and_})
BITWISE_OR = define_ufunc(np.bitwise_or, rules={"biu": operator.or_})
BITWISE_XOR = define_ufunc(np.bitwise_xor, rules={"biu": operator.xor})
INVERT = define_ufunc(np.invert, rules={"biu": operator.invert})
LEFT_SHIFT = define_ufunc(np.left_shift, rules={"iu": _left_shift})
RIGHT_SHIFT = define_ufunc(np.right_shift, rules={"iu": _right_shift})
define_ufunc(np.logical_and, rules=_logical(operator.and_))
define_ufunc(np.logical_or, rules=_logical(operator.or_))
define_ufunc(np.logical_xor, rules=_logical(operator.xor))
define_ufunc(np.logical_not, rules={"biuf": lambda x: ~x.to(FLAG)})
define_ufunc(np.isnan, rules={"f": lambda x: _magnitude_against_infinity(x, operator.gt)})
define_ufunc(np.isinf, rules={"f": lambda x: _magnitude_against_infinity(x, Register.equals)})
define_ufunc(np.isfinite, rules={"f": lambda x: _magnitude_against_infinity(x, operator.lt)})
define_ufunc(np.signbit, rules={"f": lambda x: _bits(x) < 0})
define_ufunc(np.fmax, notices_broadcasting=True)
define_ufunc(np.fmin, notices_broadcasting=True)
for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.signature is None and primitive_for(_ufunc) is None:
        define_ufunc(_ufunc)


def _one_sided_clip(writer: GraphWriter, array: Value, low: Value, high: Value | None = None) -> Value | None:
    if not isinstance(array.type, ArrayType) and is_numeric(array.type) and getattr(array.type, "is_python", False):
        array = writer.apply(f"to.{dtype_of(array.type).name}", array)  # `np.clip` makes it an array, so it is strong.
        return writer.apply(CLIP, array, low, *([high] if high else []))
    if high is None or NONE in (low.type, high.type):
        bound, extreme = (high, MINIMUM) if low.type == NONE and high else (low, MAXIMUM)
        require_numbers(array, bound)
        if high is None or (dtype_of(array.type).kind in "iu" and not _is_small_count(bound)):
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "clip")  # NumPy versions differ on bounds out of range.
        return writer.apply(extreme, array, bound)
    if _may_drop_a_bound(array, low, high):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "clip")
    return None


def _may_drop_a_bound(array: Value, *bounds: Value) -> bool:
    """NumPy ignores an int that cannot clip an integer dtype. Against a float bound, that may change a zero's sign."""
    kinds = [getattr(getattr(each.type, "dtype", None), "kind", None) for each in (array, *bounds)]
    if kinds[0] not in ("i", "u") or not {"f", "c"} & {*kinds}:
        return False
    limits = np.iinfo(dtype_of(array.type))
    return any(
        each.type == INT and not (isinstance(each, Constant) and limits.min < each.value < limits.max)
        for each in bounds
    )


def _is_small_count(value: Value) -> bool:
    return getattr(value.type, "cls", None) is not int or (isinstance(value, Constant) and 0 <= value.value < 128)


CLIP = define(
    Elementwise(
        "clip",
        evaluate=np.clip,
        ufunc=np._core.umath.clip,  # type: ignore[attr-defined]
        signature=Signature("a a_min a_max"),
        expand=_one_sided_clip,
        rules={"biu": lambda x, low, high: x.larger(low).smaller(high)},
        notices_broadcasting=True,
    ),
    np.clip,
    method="clip",
)


@dataclass(eq=False, repr=False, kw_only=True)
class _Where(Elementwise):
    def loop_dtypes(self, types: Sequence[Type], **attributes: Any) -> tuple[np.dtype, ...]:
        choices = [np.dtype(key) if isinstance(key, str) else key(0) for key in promotion_keys(types[1:])]
        dtype = requested_dtype(np.result_type(*choices))
        return np.dtype(bool), dtype, dtype, dtype

    def rule_for(self, dtypes: Sequence[np.dtype], integers: Sequence[int | None]) -> Rule | None:
        return choose

    def _infer(self, *operands: Value, **attributes: object) -> Type:
        result = super()._infer(*operands)
        return result if isinstance(result, ArrayType) else ArrayType(dtype_of(result), ())


def _where_as_nonzero(writer: GraphWriter, condition: Value, *choices: Value) -> Value | None:
    if len(choices) == 1:
        raise Unsupported(reasons.WOULD_RAISE, "either both or neither of x and y should be given")
    return _lists_as_arrays(WHERE, writer, condition, *choices) if choices else writer.apply("nonzero", condition)


WHERE: Elementwise = define(
    _Where("where", evaluate=np.where, signature=Signature("x0 / x1 x2"), expand=_where_as_nonzero), np.where
)


@dataclass(eq=False, repr=False, kw_only=True)
class _Cast(Elementwise):
    """Converting the operand is all that there is to do."""

    def loop_dtypes(self, types: Sequence[Type], **attributes: object) -> tuple[np.dtype, ...]:
        dtype = requested_dtype(attributes.get("dtype", dtype_of(types[0])))
        if dtype_of(types[0]).kind == "c" and dtype.kind not in "cb":
            raise Unsupported(reasons.WOULD_RAISE, "the cast discards imaginary parts")
        return dtype, dtype

    def rule_for(self, dtypes: Sequence[np.dtype], integers: Sequence[int | None]) -> Rule | None:
        return lambda x: x

    def _infer(self, *operands: Value, **attributes: object) -> Type:
        result = super()._infer(*operands, **attributes)
        if getattr(operands[0].type, "is_python", False) or (self is ASTYPE and not attributes):
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, self.name)
        if isinstance(operands[0].type, ArrayType) and not isinstance(result, ArrayType):
            return ArrayType(dtype_of(result), ())
        return result


ASTYPE: Elementwise = define(
    _Cast("astype", evaluate=lambda x, dtype: x.astype(dtype), signature=Signature("x", "dtype")), method="astype"
)
define(
    Primitive(
        "numpy.astype",
        evaluate=lambda x, dtype: np.astype(x, dtype),
        signature=Signature("x", "dtype"),
        expand=lambda writer, x, **options: writer.apply(ASTYPE, x, **options) if shape_of(x.type) else None,
    ),
    np.astype,
)


def _conjugate_method(writer: GraphWriter, array: Value) -> Value:
    require_numbers(array)
    if not isinstance(array.type, ArrayType) or array.type.dtype.kind != "c":
        raise Unsupported(reasons.UNSUPPORTED_TYPE, array.type)
    return writer.apply(CONJUGATE, array)


define(
    Primitive("conj", evaluate=lambda x: x.conjugate(), signature=Signature("x"), expand=_conjugate_method),
    method="conj conjugate",
)

SHORTCUT_EXPONENTS = (2, 0.5, -1, 0, 1)


def array_power(writer: GraphWriter, base: Value, exponent: Value) -> Value:
    """`base ** exponent`, where NumPy swaps some scalar exponents for other ufuncs."""
    if isinstance(exponent, Constant) and isinstance(base.type, ArrayType) and not shape_of(exponent.type):
        kind, key = base.type.dtype.kind, (type(exponent.value), exponent.value)
        if key == (int, 2) or (key == (float, 2.0) and kind == "f"):
            return writer.apply(SQUARE, base)
        if kind in "fc" and key in ((float, 0.5), (int, -1)):
            return writer.apply(SQRT if exponent.value > 0 else RECIPROCAL, base)
    return writer.apply(ARRAY_POWER, base, exponent)


def _infer_array_power(base: Value, exponent: Value) -> Type:
    assert POWER.infer
    result = POWER.infer(base, exponent)
    if isinstance(base.type, ArrayType) and base.type.dtype.kind == "b" and not shape_of(exponent.type):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, base.type)  # Its dtype depends on the exponent's value.
    return result


# The same as `power`, except for SHORTCUT_EXPONENTS, whose treatment depends on NumPy's version.
ARRAY_POWER: Elementwise = define(
    Elementwise(
        "array_power",
        evaluate=operator.pow,
        ufunc=np.power,
        infer=_infer_array_power,
        rules=POWER.rules,
        constant_operand=POWER.constant_operand,
        notices_broadcasting=True,
    )
)


def stop_gradient(x: Array) -> Array:
    """Return `x`, which `grad` then treats as a constant."""
    return x


STOP_GRADIENT = define(
    Primitive(
        "stop_gradient", evaluate=stop_gradient, signature=Signature("x"), infer=lambda x: x.type, makes_view=True
    ),
    stop_gradient,
)
add_rules(STOP_GRADIENT, None, batch=lambda x: call(STOP_GRADIENT, x.array))


def standing_for(value: Array, original: Array) -> Array:
    """Return `value`, whose gradient goes to `original`."""
    return value


STANDING_FOR = define(
    Primitive("standing_for", evaluate=standing_for, infer=lambda value, original: value.type, makes_view=True),
    standing_for,
)
add_rules(
    STANDING_FOR,
    None,
    lambda g, *_: g,
    batch=lambda *both: call(STANDING_FOR, *(batches.repeated(each, both) for each in both)),
)


def _share(g: Array, wins: Any, ties: Any) -> Array:
    """Operands that tie for an extreme get half each."""
    return np.where(wins, np.where(ties, g * 0.5, g), 0)


def _base_gradient(g: Array, out: Array, x: Array, y: Array) -> Array:
    """`x ** -1` is only avoided where it must be, since the derivative of this with respect to `y` needs it."""
    is_flat = y == 0
    if out.dtype.kind == "f" and isinstance(y, Symbol) and not isinstance(y.value, Constant):
        is_flat = is_flat & np.logical_not(np.abs(x) >= np.finfo(out.dtype).tiny)
    return g * y * x ** (y - 1 + is_flat)


def _exponent_gradient(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(np.where((x == 0) | (out == 0), out.dtype.type(1), x))


# An element-wise rule gives a cotangent of the result's shape, which `grad` sums over the axes that were broadcast.
add_rules(ADD, lambda g, *_: g)
add_rules(SUBTRACT, lambda g, *_: g, lambda g, *_: -g)
add_rules(MULTIPLY, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
add_rules(DIVIDE, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y)
add_rules(REMAINDER, lambda g, *_: g, lambda g, out, x, y: -g * (x // y))
add_rules("fmod", lambda g, *_: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
add_rules("divmod", composite=lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)))
add_rules(
    "modf",
    composite=lambda x: (np.subtract(*(np.where(np.isinf(x), 0, each) for each in (x, np.trunc(x)))), np.trunc(x)),
)
add_rules("frexp", composite=lambda x: (np.ldexp(x, -(e := np.frexp(call(STOP_GRADIENT, x))[1])), e))
add_rules("ldexp", lambda g, out, x, exponent: np.ldexp(g, exponent), None)
add_rules(SQUARE, lambda g, out, x: g * (2 * x))
add_rules(SQRT, lambda g, out, x: g / (2 * out))
add_rules(RECIPROCAL, lambda g, out, x: -g * out * out)
add_rules(NEGATIVE, lambda g, *_: -g)
add_rules("copysign", lambda g, out, x, y: g * np.sign(x) * np.sign(out), None)
add_rules("heaviside", None, lambda g, out, x, y: np.where(x == 0, g, 0))
add_rules("nextafter", lambda g, *_: g, None)
add_rules(WHERE, None, lambda g, out, test, *_: np.where(test, g, 0), lambda g, out, test, *_: np.where(test, 0, g))
add_rules(
    CLIP,
    lambda g, out, x, low, high: np.where((x >= low) & (x <= high), g, 0),
    lambda g, out, x, low, high: np.where((x < low) & (low <= high), g, 0),
    lambda g, out, x, low, high: np.where((x > high) | (low > high), g, 0),
)
for _name in "power", "array_power", "float_power":
    add_rules(_name, _base_gradient, _exponent_gradient)
for _name in "positive", "conjugate", "astype":
    add_rules(_name, lambda g, *_, **options: g)
for _name in "absolute", "fabs":
    add_rules(_name, lambda g, out, x: g * np.sign(x))
for _name in "maximum", "minimum", "fmax", "fmin":
    add_rules(_name, lambda g, out, x, y: _share(g, x == out, x == y), lambda g, out, x, y: _share(g, y == out, x == y))
for _name in "floor", "ceil", "trunc", "rint", "sign", "floor_divide", "spacing":
    add_rules(_name, None)
