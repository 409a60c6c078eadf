"""Whether an engine computed what plain NumPy did: to the bit for graphmagic, approximately for a peer."""

import hashlib
from typing import Any

import numpy as np


def describe(value: Any) -> Any:
    """Return a value's type, layout and contents, in a form whose `repr` is the same in every process."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray | np.generic):
        steps = [step for step, size in zip(value.strides, value.shape, strict=True) if size > 1]
        return kind, str(value.dtype), value.shape, steps, hashlib.sha1(np.ascontiguousarray(value).data).hexdigest()
    if isinstance(value, int | float | complex | str | bytes | None):
        return value
    if isinstance(value, list | tuple | dict):
        return kind, [describe(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return kind


def fingerprints(variables: dict[str, Any]) -> dict[str, str]:
    return {name: hashlib.sha1(repr(describe(value)).encode()).hexdigest()[:12] for name, value in variables.items()}


def differing_names(expected: dict[str, str], found: dict[str, str]) -> set[str]:
    return {name for name, _ in expected.items() ^ found.items()}


def disagreement(expected: Any, found: Any) -> str | None:
    """Say how a peer's result differs by more than rounding, or return None.

    Rounding can tip a comparison, so one integer in a thousand, such as an iteration count, may differ.
    """
    if isinstance(expected, tuple):
        return next(filter(None, (disagreement(a, b) for a, b in zip(expected, found, strict=True))), None)
    expected, found = np.asarray(expected), np.asarray(found)
    if expected.shape != found.shape:
        return f"shape {found.shape} instead of {expected.shape}"
    if expected.dtype.kind in "fc":
        tolerance = 1e-4 if expected.dtype == np.float32 else 1e-7
        close = np.isclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).mean())
        wrong, allowed = np.count_nonzero(~close), 0
    else:
        wrong, allowed = np.count_nonzero(found != expected), expected.size // 1000
    return f"{wrong} of {expected.size} values differ" if wrong > allowed else None
