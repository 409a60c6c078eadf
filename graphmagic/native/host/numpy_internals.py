"""Everything that native code knows about the inside of NumPy and CPython. None of it is a stable interface."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.host import system

# Byte offsets in an object, in an ndarray, in a list or tuple, and in a float or a NumPy scalar.
REFERENCE_COUNT, CLASS = 0, 8
DATA, RANK, SHAPE, STRIDES, BASE, DESCRIPTOR, FLAGS, WEAK_REFERENCES = range(16, 80, 8)
LENGTH, LIST_ITEMS = 16, 24
SCALAR_VALUE = 16

C_CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE, WARNS_ON_WRITE = 0x1, 0x4, 0x100, 0x400, 1 << 31
BUFFER_SIZE = 8192
_C_API = {"PyArray_Scalar": 60, "PyArray_Resize": 80, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
_C_API |= {"PyDataType_GetArrFuncs": 365}
_DTYPE_FUNCTIONS = {"argmax": 26, "dot": 27, "argmin": 46}  # In `PyArray_ArrFuncs`, which NumPy 2's ABI fixes.

_addresses: dict[str, int] = {}
_kept_alive: list[object] = []


def has_known_layouts() -> bool:
    return _knows_objects() and _knows_arrays() and error_state() is not None


def read_memory(address: int, cls: Any = ctypes.c_ssize_t) -> Any:
    return cls.from_address(address).value


def _knows_objects() -> bool:
    """In both probes, a pointer is followed only after the plain fields around it have matched."""
    items = [1.5, np.float64(2.5), np.int32(7)]
    values = zip(items, (ctypes.c_double, ctypes.c_double, ctypes.c_int32), strict=True)
    count, holders = read_memory(id(items) + REFERENCE_COUNT), [items] * 3
    return (
        read_memory(id(items) + REFERENCE_COUNT) == count + len(holders)
        and read_memory(id(items) + CLASS) == id(list)
        and read_memory(id(items) + LENGTH) == read_memory(id(kept := tuple(items)) + LENGTH) == len(kept)
        and read_memory(read_memory(id(items) + LIST_ITEMS) + 8) == id(items[1])
        and all(read_memory(id(value) + SCALAR_VALUE, cls) == value for value, cls in values)
    )


def _knows_arrays() -> bool:
    owner = np.empty((5, 8))
    view = owner[1:, ::3]
    at, reference, flags = id(view), weakref.ref(view), C_CONTIGUOUS | OWNS_DATA | ALIGNED | WRITEABLE
    pointers = [view.ctypes.data, id(owner), id(view.dtype), id(reference)]
    return (
        [read_memory(at + offset) for offset in (DATA, BASE, DESCRIPTOR, WEAK_REFERENCES)] == pointers
        and read_memory(at + RANK, ctypes.c_int) == view.ndim
        and [read_memory(id(each) + FLAGS, ctypes.c_int) & flags for each in (owner, view)]
        == [flags, ALIGNED | WRITEABLE]
        and [read_memory(read_memory(at + offset) + 8) for offset in (SHAPE, STRIDES)]
        == [view.shape[1], view.strides[1]]
    )


@functools.cache
def error_state() -> Any:
    """Return the context variable behind `np.errstate`. Its value is another object whenever the state changes."""
    return getattr(np._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]


def _capsule_pointer(capsule: object, name: bytes | None) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def address_of(symbol: str) -> int:
    """Resolve a name of the form `c.sin`, `py.PyList_Append` or `numpy.PyArray_Scalar`, or one made here."""
    family, _, name = symbol.partition(".")
    if family == "c":
        return system.c_address(name)
    if family == "py":
        return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
    if family == "numpy":
        table = _capsule_pointer(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
        return ctypes.c_size_t.from_address(table + 8 * _C_API[name]).value
    return _addresses[symbol]


def symbol_for(value: type | np.dtype | bool | None) -> str:
    """Name an object that lives as long as the process."""
    symbol = f"object.{value!r}".replace("'", "")
    _addresses[symbol] = id(value)
    return symbol


def symbol_for_address(name: str, address: int) -> str:
    _addresses[name] = address
    return name


class _CallInfo(ctypes.Structure):
    _fields_ = (
        ("loop", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("needs_interpreter", ctypes.c_bool),
    )


def symbol_for_loop(ufunc: np.ufunc, dtypes: Sequence[np.dtype]) -> str:
    """Name three pointers: a ufunc's own inner loop, its context and its data."""
    symbol = f"loop.{ufunc.__name__}.{''.join(dtype.char for dtype in dtypes)}"
    if symbol not in _addresses:
        try:
            resolved, capsule = ufunc._resolve_dtypes_and_context(tuple(dtypes))  # type: ignore[attr-defined]
            ufunc._get_strided_loop(capsule)  # type: ignore[attr-defined]
            address = _capsule_pointer(capsule, b"numpy_1.24_ufunc_call_info")
        except (AttributeError, TypeError, ValueError):
            raise Unsupported(reasons.NO_KERNEL, ufunc.__name__) from None
        if tuple(resolved) != tuple(dtypes) or _CallInfo.from_address(address).needs_interpreter:
            raise Unsupported(reasons.NO_KERNEL, ufunc.__name__)
        _kept_alive.append(capsule)
        _addresses[symbol] = address
    return symbol


@functools.cache
def symbol_for_function(name: str, dtype: np.dtype) -> str:
    """Name one of a dtype's own functions. `dot` is the one that `dot` and `matmul` call for two vectors."""
    functions_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(address_of("numpy.PyDataType_GetArrFuncs"))
    address = read_memory(functions_of(dtype) + 8 * _DTYPE_FUNCTIONS[name], ctypes.c_size_t)
    if not address or (name != "dot" and _search(address, np.array([0, 0, 1, 0], dtype)) != 2 * (name == "argmax")):
        raise Unsupported(reasons.NO_KERNEL, name)
    return symbol_for_address(f"{name}.{dtype.char}", address)


def _search(address: int, probe: np.ndarray) -> int:
    found, word = np.full(1, -1, np.intp), ctypes.c_ssize_t
    ctypes.PYFUNCTYPE(None, *[word] * 4)(address)(probe.ctypes.data, probe.size, found.ctypes.data, 0)
    return int(found[0])


@functools.cache
def sums_are_one_tree() -> bool:
    """Up to NumPy 2.2, a long sum adds one tree of BUFFER_SIZE elements after another."""
    values = np.zeros(4 * BUFFER_SIZE, np.float32)
    values[::BUFFER_SIZE] = 2**24, 0, 1, 1
    return bool(values.sum() == 2**24 + 2)


@functools.cache
def windows_are_one_tree() -> bool:
    """Say whether a 2-D view that fits in NumPy's buffer is summed as its contiguous copy is."""
    values = np.sin(np.arange(20000.0)) * 1e3
    views = [values.reshape(-1, width)[:rows, 1:-1] for rows, width in ((3, 5), (40, 200), (2, 4000), (2000, 5))]
    return sums_are_one_tree() and all(view.sum() == view.copy().sum() for view in views)
