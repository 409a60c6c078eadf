"""The inputs that `set_inputs` and `input_signature` declare."""

from collections.abc import Sequence

from graphmagic.tensors.tensor import DYNAMIC_RANK, DYNAMIC_SIZE, Tensor

EVERY_AXIS = frozenset(range(64))

DynamicAxes = tuple[frozenset[int], ...]  # By argument.


def dynamic_axes(declared: Sequence[object]) -> DynamicAxes:
    shapes = [each.shape if isinstance(each, Tensor) else () for each in declared]
    return tuple(
        EVERY_AXIS
        if shape == DYNAMIC_RANK
        else frozenset(axis for axis, size in enumerate(shape) if size == DYNAMIC_SIZE)
        for shape in shapes
    )


def check_inputs(declared: Sequence[object], arguments: Sequence[object]) -> None:
    if len(declared) != len(arguments):
        raise ValueError(f"{len(declared)} inputs were declared, but {len(arguments)} were passed by position")
    for index, (wanted, given) in enumerate(zip(declared, arguments, strict=True)):
        if not isinstance(wanted, Tensor):
            continue
        if not isinstance(given, Tensor) or given.dtype != wanted.dtype:
            found = given.dtype if isinstance(given, Tensor) else type(given).__name__
            raise TypeError(f"input {index} was declared as a Tensor of {wanted.dtype}, but is {found}")
        sizes = zip(wanted.shape, given.shape, strict=False)
        fits = given.ndim == wanted.ndim and all(size in (DYNAMIC_SIZE, real) for size, real in sizes)
        if not fits and wanted.shape != DYNAMIC_RANK:
            raise ValueError(f"input {index} was declared with shape {wanted.shape}, but has shape {given.shape}")
