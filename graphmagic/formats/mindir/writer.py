"""Writes a model as MindIR: its inputs and weights, around the nodes of its graph."""

import itertools
from typing import Any

import numpy as np

from graphmagic.formats.errors import ExportError, FormatError
from graphmagic.formats.lowering import lower
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.messages import AnyLength, Named, abstract_of, tensor_fields, tuple_abstract
from graphmagic.formats.mindir.nodes import NodeWriter
from graphmagic.formats.mindir.program import read_program
from graphmagic.formats.mindir.reader import check
from graphmagic.formats.mindir.schema import FROZEN, AttributeMessage, Kind
from graphmagic.formats.model import Input, Model, Weight
from graphmagic.formats.portable import INDEX, array_type, tensor
from graphmagic.ir.graph import Graph, Value
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import BOOL, INT, ArrayType, ScalarType


def write_mindir(model: Model) -> bytes:
    """Raises `ExportError` with every line that MindIR cannot hold."""
    graph, problems = lower(model, "MindIR")
    if problems:
        raise ExportError("MindIR", problems)
    arrays = [role.data if isinstance(role, Weight) else role for role in model.roles if not isinstance(role, Input)]
    try:
        if excess := limits.excess_size(sum(array.nbytes for array in arrays)):
            raise FormatError(f"the file is too large: {excess}")
        content = _Writer().model(graph, model).SerializeToString()
        check(read_program(content))
    except FormatError as error:
        raise ExportError("MindIR", [(NOWHERE, f"the file would not load, because {error}")]) from error
    return content


class _Writer(NodeWriter):
    def model(self, graph: Graph, model: Model) -> Any:
        roles = [role for role in model.roles if not isinstance(role, np.ndarray)]
        bound = list(zip(graph.body.parameters, roles, strict=True))
        inputs = [(value, role) for value, role in bound if isinstance(role, Input)]
        is_number = {
            role: isinstance(value.type, ScalarType) and value.type.is_python
            for value, role in zip(model.graph.body.parameters, model.roles, strict=True)
            if isinstance(role, Input)
        }
        for _, group in itertools.groupby(inputs, lambda pair: pair[1].argument):
            self.argument([(value, role, is_number[role]) for value, role in group])
        order = self.literal(Kind.MEMORY_ORDER, AttributeMessage(type=Kind.MEMORY_ORDER))
        weights = {role: self.weight(value, role) for value, role in bound if isinstance(role, Weight)}
        loads = []
        for value, role in bound:
            if isinstance(role, Weight):
                load = self.operator("Load", value.type, weights[role], order)
                # What `Load` gives would change with the parameter.
                self.values[value] = self.operator("TensorMove", value.type, load) if role in model.updated else load
                loads.append(self.values[value])
        result, *updates = self.run(graph.body)
        if loads:
            order = self.operator("UpdateState", order.abstract, order, self.tuple_of([*loads, *updates]))
            for role, update in zip(model.updated, updates, strict=True):
                done = self.operator("Assign", update.abstract, weights[role], update, order, side_effect_mem=True)
                order = self.operator("UpdateState", order.abstract, order, done)
            result = self.operator("Depend", result.abstract, result, order)
        self.finish([result])
        return self.message

    def argument(self, items: list[tuple[Value, Input, bool]]) -> None:
        value, role, _ = items[0]
        dtype, shape = array_type(value).dtype, array_type(value).shape
        if role.sequence_of == "number":
            whole = self.input(abstract_of(AnyLength(ScalarType(dtype.type))), role.name)
            self.values[value] = self.operator("TupleToTensor", value.type, whole, dtype)
            return
        if role.sequence_of == "tensor":
            kind = AnyLength(ArrayType(dtype, shape[1:]))
            self.values[value] = self.stacked(self.input(abstract_of(kind), role.name), kind, array_type(value))
            return
        abstracts = [
            abstract_of(ScalarType(array_type(x).dtype.type) if is_number else x.type) for x, _, is_number in items
        ]
        whole = self.input(tuple_abstract(abstracts) if role.is_item else abstracts[0], role.name)
        for place, (value, _, is_number) in enumerate(items):
            part = self.operator("TupleGetItem", abstracts[place], whole, place) if role.is_item else whole
            self.values[value] = (
                self.operator("ScalarToTensor", value.type, part, array_type(value).dtype) if is_number else part
            )

    def stacked(self, whole: Named, kind: AnyLength, result: ArrayType) -> Named:
        """Copy the items one by one, since MindSpore gives its `SequenceStack` the shape of one item."""
        items, index, rows = state = [Value(kind), Value(INT), Value(result)]
        header, step, after = self.name_for("test"), self.name_for("body"), self.name_for("after")
        with self.defining(header, state):
            goes_on = self.operator("ScalarLt", BOOL, index, self.operator("sequence_len", INT, items))
            self.finish([self.switch(goes_on, result, (step, state), (after, [rows]))])
        with self.defining(step, state):
            item = self.operator("TupleGetItem", kind.item, items, index)
            row = self.operator("ExpandDims", ArrayType(result.dtype, (1, *result.shape[1:])), item, 0)
            number = self.operator("ScalarToTensor", ArrayType(INDEX, ()), index, INDEX)
            place = self.operator("Reshape", ArrayType(INDEX, (1, 1)), number, (1, 1))
            filled = self.operator("TensorScatterUpdate", result, rows, place, row)
            self.finish([self.call(header, result, [items, self.operator("ScalarAdd", INT, index, 1), filled])])
        with self.defining(after, [rows]):
            self.finish([rows])
        shape = self.tuple_of([self.operator("sequence_len", INT, whole), *result.shape[1:]])
        return self.call(header, result, [whole, 0, self.operator("FillV2", result, shape, tensor(0, result.dtype))])

    def weight(self, value: Value, role: Weight) -> Named:
        name = f"{self.function.name}:{role.name}"
        stored = self.function.parameter.add(name=name, ref_key=role.name, **tensor_fields(role.data))
        if not role.is_trainable:
            stored.doc_string = FROZEN
        return Named(name, abstract_of(value.type))
