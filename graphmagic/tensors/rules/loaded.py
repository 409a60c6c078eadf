"""Calls of a graph that was loaded from a file."""

import functools

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.virtual_objects import Outside, held, is_virtual, known
from graphmagic.ir.graph import Graph, Value
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import ConstantType, TupleType
from graphmagic.tensors.rules.batching import BatchBuilder
from graphmagic.tensors.rules.subgraphs import Rejected
from graphmagic.tensors.rules.tensors import is_tensor


class LoadedBuilder(BatchBuilder):
    def call_loaded(self, callee: Value, arguments: Arguments) -> Value:
        source = held(callee)
        if not isinstance(source, Outside) or arguments.named:
            raise Rejected(TypeError("a loaded graph takes its inputs by position"))
        graph = source.value.graph
        self.require(source.path.attribute("graph"), "is", graph)
        inputs = [self._as_input(value) for value in arguments.positional]
        if not isinstance(graph, Graph):
            graph = self.checked_transform(functools.partial(graph, tuple(value.type for value in inputs)))
        if self.line:  # A file's nodes have no source, so they are reported on the line that calls it.
            self.journal.owners.setdefault(NOWHERE, self.line)
        return self._as_tensors(self.call_value_form(graph, inputs))

    def _as_input(self, value: Value) -> Value:
        if (items := self.listed(value)) is not None:
            return self.apply("tuple", *map(self._as_input, items))
        if is_virtual(held(value)):
            raise Rejected(TypeError(f"a loaded graph takes Tensors and numbers, not {self.describe(value.type)}"))
        return self.operand(value).value if is_tensor(value) else self.data_of(value)

    def _as_tensors(self, value: Value) -> Value:
        if isinstance(value.type, TupleType):
            return self.collect(self.class_of(value), [*map(self._as_tensors, self.fields(value))])
        if isinstance(value.type, ConstantType):
            return known(value.type.value)
        return value if getattr(value.type, "is_python", False) else self.as_tensor(value)
