"""Tensor: a NumPy array with MindSpore's rules. Its operators and most of its methods come from the table."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.tensors.dtypes import as_dtype, complex64, float32

DYNAMIC_SIZE, DYNAMIC_RANK = -1, (-2,)


class Tensor:
    """`Tensor(data, dtype=None)` copies an array or a nested list, and shares the memory of another Tensor.

    `Tensor(shape=[None, 3], dtype=...)` has no data. It describes an input for `set_inputs`.
    """

    __slots__ = ("__weakref__", "_data")
    __array_priority__ = 1000.0  # So that `array + tensor` is a Tensor.
    _data: np.ndarray

    def __new__(cls, /, *arguments: object, **keywords: object) -> "Tensor":
        has_data = (arguments[0] if arguments else keywords.get("input_data")) is not None
        return object.__new__(Placeholder if cls is Tensor and not has_data else cls)

    def __init__(
        self, input_data: object = None, dtype: Any = None, shape: Any = None, *, const_arg: bool = False
    ) -> None:
        """`const_arg` changes nothing: a Tensor is always an input of a graph."""
        if shape is not None:
            raise ValueError("a Tensor takes data or a shape, not both")
        if isinstance(input_data, Tensor) and (dtype is None or as_dtype(dtype) == input_data.dtype):
            self._data = input_data._data
        else:
            self._data = new_data(input_data, dtype)

    @staticmethod
    def from_numpy(array: np.ndarray) -> "Tensor":
        """Return a Tensor that shares an array's memory."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy takes a NumPy array, not {type(array).__name__}")
        return from_data(np.asarray(array, as_dtype(array.dtype)))

    def asnumpy(self) -> np.ndarray:
        """Return an array that shares this Tensor's memory."""
        return self._data.view()

    numpy = asnumpy

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def dtype(self) -> np.dtype:
        return self._data.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._data.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._data.nbytes

    @property
    def T(self) -> "Tensor":
        return from_data(self._data.T if self.ndim else self._data.copy())

    def item(self) -> Any:
        return self._data.item()

    def tolist(self) -> Any:
        return self._data.tolist()

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator["Tensor"]:
        return (from_data(np.asarray(self._data[index])) for index in range(len(self)))

    def __bool__(self) -> bool:
        if self._data.size != 1:
            raise ValueError(f"the truth of a Tensor of shape {self.shape} is ambiguous: use .any() or .all()")
        return bool(self._data)

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "biu" or self.size != 1:
            raise TypeError("only an integer Tensor with one element can be an index")
        return int(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.asnumpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._data.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_data, (self._data,)

    def __str__(self) -> str:
        return str(self._data)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.size == 1 else format(str(self), spec)

    def __repr__(self) -> str:
        values = np.array2string(self._data, separator=", ")
        separator = "\n" if "\n" in values else ""
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={separator}{values})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __mul__(self, other: object) -> Any: ...
        def __rmul__(self, other: object) -> Any: ...


class Placeholder(Tensor):
    """A Tensor without data."""

    __slots__ = ("_dtype", "_shape")
    is_array = False  # Whether it stands for a plain NumPy array.

    def __init__(self, input_data: None = None, dtype: Any = None, shape: Sequence[int | None] | None = None) -> None:
        if dtype is None:
            raise TypeError("a Tensor needs data, or else a dtype and a shape")
        sizes = DYNAMIC_RANK if shape is None else tuple(DYNAMIC_SIZE if size is None else size for size in shape)
        if sizes != DYNAMIC_RANK and not all(isinstance(size, int) and size >= DYNAMIC_SIZE for size in sizes):
            raise ValueError(f"each size in a shape is a count or None, but got {shape}")
        self._dtype, self._shape = as_dtype(dtype), sizes

    @property
    def _data(self) -> np.ndarray:  # type: ignore[override]
        raise ValueError(f"{self!r} only describes an input, and has no data")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (None, self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"Tensor(shape={list(self.shape)}, dtype={self.dtype})"

    __str__ = __repr__


def from_data(data: np.ndarray) -> Tensor:
    tensor = object.__new__(Tensor)
    tensor._data = data
    return tensor


def default_dtype(found: np.dtype, first: Any) -> np.dtype:
    """Python's floats give float32. `first` is the first number or array in the data."""
    is_python = first is None or type(first) in (bool, int, float, complex)
    return {"f": float32, "c": complex64}.get(found.kind, found) if is_python else as_dtype(found)


def new_data(data: object, dtype: DTypeLike | None = None) -> np.ndarray:
    first = data
    while isinstance(first, tuple | list):
        first = first[0] if first else None
    array = np.asarray(data)
    as_dtype(array.dtype)
    first = first.real if isinstance(first, int | float) and not isinstance(first, np.generic) else first
    wanted = default_dtype(array.dtype, first) if dtype is None else as_dtype(dtype)
    return np.array(array, wanted, order="C")


def tensor(
    input_data: Any = None, dtype: DTypeLike | None = None, shape: object = None, *, const_arg: bool = False
) -> Tensor:
    """The same as `Tensor(...)`."""
    return Tensor(input_data, dtype, shape)
