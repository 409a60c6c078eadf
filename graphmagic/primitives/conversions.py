"""Machine rules for turning a number of one type into another."""

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ScalarType
from graphmagic.machine.registers import F32, F64, FLAG, I64, Complex, Kind, Number, Register, kind_of
from graphmagic.primitives.table import Checks

LARGEST_EXACT_INTEGER = 2**53


def cast(checks: Checks, number: Number, dtype: np.dtype) -> Number:
    """Cast as `astype` does, and leave where C's result is undefined."""
    kind = kind_of(dtype)
    if dtype.kind == "c":
        if isinstance(number, Complex):
            return Complex(_resize(checks, number.real, kind), _resize(checks, number.imag, kind))
        return Complex(_resize(checks, number, kind), checks.function.constant(kind, 0.0))
    if isinstance(number, Complex):
        if kind is not FLAG:
            raise Unsupported(reasons.WOULD_RAISE, "the cast discards imaginary parts")
        return number.real.to(FLAG) | number.imag.to(FLAG)
    if number.kind.family == "f" and kind.family in "iu":
        fits = (number > float(kind.lowest - 1)) & (number < float(kind.highest + 1))
        checks.leave_if(~fits)
        return fits.select(number, 0.0).to(kind)
    return _resize(checks, number, kind)


def _resize(checks: Checks, number: Register, kind: Kind) -> Register:
    result = number.to(kind)
    return checks.watch(result, number) if number.kind is F64 and kind is F32 else result


def can_fault(source: np.dtype, target: np.dtype) -> bool:
    """Say whether a cast can overflow, underflow or be invalid."""
    return source.kind in "fc" and target.kind != "b" and not np.can_cast(source, target)


def convert_operand(checks: Checks, number: Number, source: ScalarType, dtype: np.dtype) -> Number:
    """Convert a scalar operand to the dtype of an operation. A Python int must fit, where a NumPy one wraps."""
    if source.cls is int and isinstance(number, Register):
        if dtype.kind in "iu":
            require_fit(checks, number, kind_of(dtype))
        elif dtype.kind in "fc" and kind_of(dtype) is F32:
            require_exact_float(checks, number)
    return cast(checks, number, dtype)


def require_fit(checks: Checks, integer: Register, kind: Kind) -> None:
    if kind.lowest > integer.kind.lowest:
        checks.leave_if(integer < kind.lowest)
    if kind.highest < integer.kind.highest:
        checks.leave_if(integer > kind.highest)


def require_exact_float(checks: Checks, integer: Register) -> None:
    if integer.kind is I64:
        checks.leave_if((integer > LARGEST_EXACT_INTEGER) | (integer < -LARGEST_EXACT_INTEGER))


def convert_element(checks: Checks, number: Number, source: ScalarType, dtype: np.dtype) -> Number:
    """Convert as `array[i] = scalar` does, which checks the range of every integer."""
    if dtype.kind in "iu" and isinstance(number, Register) and number.kind.family in "iu":
        require_fit(checks, number, kind_of(dtype))
    elif dtype.kind in "fc" and kind_of(dtype) is F32 and isinstance(number, Register) and number.kind.family in "iu":
        require_fit(checks, number, I64)
        require_exact_float(checks, number.to(I64))
    return cast(checks, number, dtype)
