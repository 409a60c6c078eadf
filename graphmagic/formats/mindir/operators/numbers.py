"""Python numbers and tuples."""

import operator
from collections.abc import Callable
from typing import Any

from graphmagic.formats.mindir.operators.operands import (
    as_dtype,
    as_integer,
    as_integers,
    as_number,
    as_tensor,
    is_tensor,
    require_tensor,
    truth,
)
from graphmagic.formats.mindir.operators.shapes import stacked
from graphmagic.formats.mindir.operators.table import OPERATORS, Operator, reads
from graphmagic.primitives.symbols import Symbol, call, to_symbol, to_value
from graphmagic.primitives.writer import GraphWriter


def _on_numbers(function: Callable[..., object]) -> Operator:
    def compute(*operands: Any, writer: GraphWriter) -> object:
        first, *others = map(as_number, operands)
        return function(Symbol(writer, to_value(writer, first)), *others)

    return compute


_ON_NUMBERS: dict[str, Callable[..., object]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "Usub": operator.neg,
    "Uadd": operator.pos,
    "Eq": operator.eq,
    "Lt": operator.lt,
    "Le": operator.le,
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Max": lambda x, y: call(max, x, y),
    "Min": lambda x, y: call(min, x, y),
    "Bool": truth,
}
OPERATORS.update({f"Scalar{name}": _on_numbers(function) for name, function in _ON_NUMBERS.items()})

reads("BoolNot")(lambda x: call(operator.not_, truth(x)))
reads("TensorToScalar")(as_number)
reads("ScalarToTensor")(lambda x, dtype, *, writer: as_tensor(writer, x, as_dtype(dtype)))
reads("ScalarCast")(lambda x, dtype, *, writer: as_number(as_tensor(writer, x, as_dtype(dtype))))
reads("Shape")(lambda x: require_tensor(x).shape)
reads("Rank")(lambda x: require_tensor(x).ndim)
reads("Size")(lambda x: require_tensor(x).size)
reads("TensorShape")(lambda x: _tuple_to_tensor(require_tensor(x).shape, None, writer=x.writer))
reads("TensorToTuple")(lambda x: as_integers(require_tensor(x)))
reads("sequence_len")(lambda items: len(items) if type(items) is tuple else require_tensor(items).shape[0])


@reads("TupleGetItem RealTupleGetItem ListGetItem list_getitem")
def _item(items: Any, place: Any) -> object:
    """A tuple of any length is an array already."""
    if type(items) is not tuple:
        return require_tensor(items)[as_integer(place)]
    if all(map(is_tensor, items)):
        return stacked(items)[as_integer(place)]
    return as_number(_tuple_to_tensor(items, None, writer=as_integer(place).writer)[as_integer(place)])


@reads("TupleToTensor ListToTensor")
def _tuple_to_tensor(items: Any, dtype: object, *, writer: GraphWriter) -> object:
    if type(items) is tuple:
        items = to_symbol(writer, writer.apply("array", to_value(writer, tuple(map(as_number, items)))))
    return as_tensor(writer, items, as_dtype(dtype, require_tensor(items).dtype))
