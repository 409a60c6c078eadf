"""Which arrays share memory, so that a write to one can become a new value for all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmagic.ir.graph import Node, Value
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.spans import Span
from graphmagic.ir.types import ArrayType, shape_of
from graphmagic.primitives.batches import inverse
from graphmagic.primitives.indexing import basic_steps
from graphmagic.primitives.shapes import permutation
from graphmagic.primitives.symbols import call, trace, write
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.errors import TransformError


@dataclass(eq=False)
class Buffer:
    """An array's memory. `overlaps` holds the buffers that may or may not be the same memory."""

    external: bool = False  # It may belong to the caller.
    overlaps: set["Buffer"] = field(default_factory=set, repr=False)

    def overlap(self, other: "Buffer") -> None:
        self.overlaps.add(other)
        other.overlaps.add(self)

    def share_with(self, source: "Buffer") -> None:
        """This new buffer may be `source`, and so anything that `source` may be."""
        self.external |= source.external
        for other in [source, *source.overlaps - {self}]:
            self.overlap(other)

    def may_be(self, other: "Buffer") -> bool:
        return other is self or other in self.overlaps


@dataclass(frozen=True)
class Unusable:
    """Stands for a value that the graph cannot give. It is only an error if something uses it."""

    sentence: str


@dataclass(frozen=True, eq=False)
class PythonObject(Unusable):
    """What a print or a `raise` works with. Nothing else may use it."""

    held: Any


@dataclass(eq=False)
class Reference:
    """A whole buffer, or with a `base`, the view that `primitive` makes of another reference."""

    buffer: Buffer
    base: "Reference | None" = None
    primitive: Primitive | None = None
    operands: list[Value] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    first_read: tuple[Value, Value] | None = None  # What the buffer held when the view was made, and the view then.


def _reshape_back(base: Any, view: Any, *shape: object, **options: object) -> object:
    return view.reshape(base.shape)


# For each kind of view: the base's new value, from its old one, the view's new value and the view's other operands.
_WRITE_BACK: dict[str, Callable[..., object]] = {
    "getitem": lambda base, view, key: call("index_set", base, key, view),
    "transpose": lambda base, view, axes=None: np.transpose(view, inverse(permutation(base.ndim, axes))),
    "moveaxis": lambda base, view, source, destination: np.moveaxis(view, destination, source),
    "flip": lambda base, view, axis=None: np.flip(view, axis),
    "flipud": lambda base, view: np.flipud(view),
    "fliplr": lambda base, view: np.fliplr(view),
    "unpackable": lambda base, view, count: view,
    **dict.fromkeys(("reshape", "ravel", "squeeze", "expand_dims", "atleast_1d", "atleast_2d"), _reshape_back),
}


class Memory:
    """What each buffer holds at one point of the program."""

    def __init__(self, writer: GraphWriter, contents: dict[Buffer, Value | Unusable]) -> None:
        self.writer, self.contents = writer, contents

    def allocate(self, value: Value, external: bool = False, shares: tuple[Buffer, ...] = ()) -> Reference:
        buffer = Buffer(external)
        for source in shares:
            buffer.share_with(source)
        self.contents[buffer] = value
        return Reference(buffer)

    def hold(self, node: Node, operands: list[object], inputs: list[Value], result: Value) -> Reference:
        """Return the reference to the array that a primitive has made."""
        primitive, first = node.operation, operands[0] if operands else None
        assert isinstance(primitive, Primitive)
        is_index = primitive.name == "getitem" and isinstance(first, Reference)
        if not primitive.makes_view or (
            is_index and basic_steps(len(shape_of(inputs[0].type)), inputs[1].type) is None
        ):
            return self.allocate(result)
        source = node.inputs[0].type
        may_copy = primitive.name in ("reshape", "ravel") and getattr(source, "layout", None) != C_CONTIGUOUS
        if isinstance(first, Reference) and primitive.name in _WRITE_BACK and not may_copy:
            held = self.contents[first.buffer]
            assert isinstance(held, Value)
            return Reference(first.buffer, first, primitive, inputs[1:], node.attributes, (held, result))
        return self.allocate(result, shares=tuple(each.buffer for each in operands if isinstance(each, Reference)))

    def read(self, reference: Reference) -> Value | Unusable:
        held = self.contents[reference.buffer]
        if reference.base is None or isinstance(held, Unusable):
            return held
        assert reference.primitive and reference.first_read
        if reference.first_read[0] is held:
            return reference.first_read[1]
        base = self.read(reference.base)
        assert isinstance(base, Value)
        return write(self.writer, reference.primitive, [base, *reference.operands], reference.attributes)

    def overwrite(self, reference: Reference, value: Value, span: Span) -> None:
        if reference.buffer.external:
            sentence = (
                "This may change an array that comes from outside the function. Change a `.copy()` of it instead."
            )
            raise TransformError((span, sentence))
        while reference.base and reference.primitive:
            rule, base = _WRITE_BACK[reference.primitive.name], self.read(reference.base)
            assert isinstance(base, Value) and isinstance(value.type, ArrayType)
            value = trace(self.writer, rule, base, value, *reference.operands, **reference.attributes)
            reference = reference.base
        self.contents[reference.buffer] = value
        stale = Unusable(
            f"This uses an array that may or may not share memory with the one changed on line {span.line}."
            " Make one of the two a `.copy()`."
        )
        self.contents.update(dict.fromkeys(reference.buffer.overlaps & self.contents.keys(), stale))
