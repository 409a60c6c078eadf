"""Objects that native code keeps as a few numbers, and that are only made when Python needs them."""

import enum
import functools
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np


class Unmade:
    """As the class of a `RecordType`, a subclass is called with the fields, and gives the real object."""


class Form(enum.Enum):
    """What each item of a table is."""

    VALUE = enum.auto()  # Its only field.
    LABEL = enum.auto()  # The same, but it cannot change and is slow to make.
    TUPLE = enum.auto()
    NAMED_TUPLE = enum.auto()
    SERIES = enum.auto()  # Its last field is its label.
    RECORD = enum.auto()  # Of a structured array.


class Field(NamedTuple):
    name: Hashable
    cls: type  # Of its values, or of the first if they may differ.
    is_numeric: bool  # Its values are in one of the table's arrays.


class Schema(NamedTuple):
    form: Form
    fields: tuple[Field, ...]
    is_view: bool = False  # An item shows what is written to the arrays after it was taken.
    is_only_read: bool = False  # The code that gets an item is known to do no more than read its fields.

    @property
    def title(self) -> str:
        """The name of the items' class."""
        titles = {Form.SERIES: "Series", Form.RECORD: "void", Form.TUPLE: "tuple", Form.NAMED_TUPLE: "namedtuple"}
        return titles.get(self.form) or self.fields[0].cls.__name__


class RowSource:
    """Gives the items of a table, at any position. Each schema has a subclass, so a guard is one comparison."""

    schema: ClassVar[Schema]
    length: int

    @classmethod
    def with_schema(cls, schema: Schema) -> type[Self]:
        return _with_schema(cls, schema)  # type: ignore[arg-type]

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """One for each numeric field."""
        raise NotImplementedError

    def rows_from(self, position: int) -> Iterator[object]:
        raise NotImplementedError

    def row(self, position: int, numbers: tuple[Any, ...]) -> object:
        """`numbers` is what the arrays held when the loop got there."""
        raise NotImplementedError

    def value(self, field: int, position: int) -> object:
        """For a field that is not numeric."""
        raise NotImplementedError

    def as_written(self) -> Any:
        """Return what the user's own expression gives. No item has been taken yet."""
        raise NotImplementedError


@functools.lru_cache(maxsize=256)
def _with_schema(base: type, schema: Schema) -> Any:
    return type(base.__name__, (base,), {"schema": schema})


class Row(Unmade):
    """An item of a table. Its fields are the source, the position, and the numbers or, for a view, the arrays."""

    def __new__(cls, source: RowSource, position: int, *numbers: object) -> Any:
        return source.row(position, numbers)
