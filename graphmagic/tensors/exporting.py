"""`export`: turns example inputs into a graph, and says what each of its parameters stands for."""

import inspect
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphmagic.formats.errors import ExportError
from graphmagic.formats.exporting import FORMATS, export_graph
from graphmagic.formats.files import with_suffix
from graphmagic.formats.model import Input, Weight
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.mutable import Mutable, holds_numbers
from graphmagic.tensors.parameter import Parameter
from graphmagic.tensors.signatures import check_inputs
from graphmagic.tensors.tensor import Placeholder, Tensor
from graphmagic.tensors.whole_graphs import BuiltGraph, GraphInput, build_graph
from graphmagic.transforms.value_form.errors import TransformError


def export(
    net: Callable[..., object],
    *inputs: object,
    file_name: str | os.PathLike[str],
    file_format: str = "MINDIR",
    dynamic_axes: Mapping[str | int, Iterable[int]] | None = None,
) -> None:
    """Write the graph of a Cell or a function, for inputs like these, as MINDIR or ONNX.

    `dynamic_axes` maps an input's name or position to the axes whose size may vary.
    Raises `ExportError`, and writes nothing, if any line has no form in the format.
    """
    kind = str(file_format).upper()
    if kind not in FORMATS:
        raise ValueError(f"file_format must be {' or '.join(FORMATS)}, not {file_format!r}")
    if not os.path.basename(file_name):
        raise ValueError(f"file_name {os.fspath(file_name)!r} names no file")
    if not callable(net):
        raise TypeError(f"export takes a Cell or a function, not {type(net).__name__}")
    inputs = _as_declared(net, inputs)
    names = _input_names(net, inputs)
    examples = _with_dynamic_axes([_example(each) for each in inputs], names, dynamic_axes or {})
    try:
        built = _build(net, examples)
    except TransformError as error:
        raise ExportError(FORMATS[kind], error.problems) from None
    export_graph(built.graph, _roles(net, built.inputs, examples, names), with_suffix(file_name, kind), kind)


def _as_declared(net: object, inputs: tuple[object, ...]) -> tuple[Any, ...]:
    declared = net.get_inputs() if isinstance(net, Cell) else None
    if not declared or any(isinstance(each, Placeholder) for each in inputs):
        return inputs
    if inputs:
        check_inputs(declared, inputs)
    pairs = zip(declared, inputs or declared, strict=True)
    return tuple(wanted if isinstance(wanted, Tensor | Mutable) else given for wanted, given in pairs)


def _input_names(net: Callable[..., object], inputs: Sequence[object]) -> list[str]:
    signature = inspect.signature(net.construct if isinstance(net, Cell) else net)
    signature.bind(*inputs)
    names = [each.name for each in signature.parameters.values() if each.kind < each.VAR_POSITIONAL]
    return [names[place] if place < len(names) else f"input_{place}" for place in range(len(inputs))]


def _example(given: object, is_item: bool = False) -> Any:
    """Copy an input, since one array that is passed twice would become one input of the graph."""
    if isinstance(given, tuple | list | dict):
        if is_item or isinstance(given, dict):
            raise TypeError("an input of an exported graph cannot be a dict, or hold one or a tuple. Pass their items")
        items = [_example(item, is_item=True) for item in given]
        return type(given)(items) if isinstance(given, Mutable) else tuple(items)
    if isinstance(given, Placeholder):
        if is_item:
            raise TypeError("a Tensor without data cannot be part of a tuple. Pass it as an input of its own")
        return given
    if isinstance(given, Mutable):
        return type(given)(given)  # type: ignore[call-arg]
    return (
        Tensor(given.asnumpy()) if isinstance(given, Tensor) else given.copy() if type(given) is np.ndarray else given
    )


class _ArrayPlaceholder(Placeholder):
    __slots__ = ()
    is_array = True


def _with_dynamic_axes(examples: list[object], names: list[str], axes: Mapping[str | int, Iterable[int]]) -> list[Any]:
    places: dict[str | int, int] = {key: place for place, name in enumerate(names) for key in (place, name)}
    for key, varying in axes.items():
        if key not in places or not isinstance(example := examples[places[key]], Tensor | np.ndarray):
            raise ValueError(f"dynamic_axes names {key!r}, which is not an array among the inputs: {', '.join(names)}")
        chosen = np.lib.array_utils.normalize_axis_tuple(tuple(varying), len(example.shape), str(key))
        shape = [None if axis in chosen else size for axis, size in enumerate(example.shape)]
        cls = Placeholder if isinstance(example, Tensor) else _ArrayPlaceholder
        examples[places[key]] = cls(dtype=example.dtype, shape=shape)
    return examples


class _Rows:
    """A tuple of any number of Tensors, held as one Tensor. What else a tuple can do has no graph, and is refused."""

    def __init__(self, stacked: Any) -> None:
        self.stacked = stacked

    def __len__(self) -> int:
        return self.stacked.shape[0]

    def __getitem__(self, key: Any) -> Any:
        return _Rows(self.stacked[key]) if isinstance(key, slice) else self.stacked[key]

    def __iter__(self) -> Any:
        return iter(self.stacked)


class _OnRows(Cell):
    def __init__(self, net: Callable[..., object], places: tuple[bool, ...]) -> None:
        self.nets, self.places = {0: net}, places  # As an attribute, a Cell would get a prefix on its names.

    def construct(self, *inputs: Any) -> Any:
        return self.nets[0](*[_Rows(each) if self.places[place] else each for place, each in enumerate(inputs)])


def _is_sequence(example: object) -> bool:
    return getattr(example, "has_dynamic_length", False)


def _holds_tensors(example: object) -> bool:
    return _is_sequence(example) and not holds_numbers(example)


def _build(net: Callable[..., object], examples: Sequence[Any]) -> BuiltGraph:
    places = tuple(map(_holds_tensors, examples))
    if not any(places):
        return build_graph(net, *examples)
    items = [each[0] for each in itertools.compress(examples, places)]
    if not all(isinstance(item, Tensor) for item in items):
        raise TypeError("a tuple of any length must hold ints, floats or Tensors")
    stacks = (Placeholder(dtype=item.dtype, shape=(None, *item.shape)) for item in items)
    return build_graph(_OnRows(net, places), *(next(stacks) if _holds_tensors(each) else each for each in examples))


def _roles(
    net: object, sources: Sequence[GraphInput], examples: Sequence[object], names: Sequence[str]
) -> list[Input | Weight | np.ndarray]:
    paths = {id(parameter): path for path, parameter in net.parameters_and_names()} if isinstance(net, Cell) else {}
    taken: set[str] = set()

    def role(each: GraphInput) -> Input | Weight | np.ndarray:
        if each.argument is not None:
            example, name = examples[each.argument], names[each.argument]
            if _is_sequence(example):
                return Input(name, each.argument, sequence_of="tensor" if _holds_tensors(example) else "number")
            if not isinstance(example, tuple | list):
                return Input(name, each.argument)
            items = [other for other in sources if other.argument == each.argument]
            if len(items) != len(example):
                raise TypeError(f"the tuple `{name}` mixes inputs and constants. Wrap it in `mutable`")
            return Input(f"{name}_{[id(item) for item in items].index(id(each))}", each.argument, is_item=True)
        if not isinstance(each.source, Parameter):
            return np.asarray(each.data)
        wanted = paths.get(id(each.source), each.source.name)
        name = next(name for name in _variants(wanted) if name not in taken)
        taken.add(name)
        return Weight(name, np.asarray(each.data), bool(each.source.requires_grad))

    return list(map(role, sources))


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))
