"""The beginning and the end of a differentiated function, which are the same in both modes."""

from collections.abc import Sequence

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Region, Value
from graphmagic.ir.types import INT, ArrayType, Type, is_numeric
from graphmagic.primitives.indexing import SETITEM
from graphmagic.primitives.inference import constant, is_display
from graphmagic.primitives.symbols import to_value
from graphmagic.primitives.table import Primitive
from graphmagic.transforms.activity import activity
from graphmagic.transforms.value_form.control import convert
from graphmagic.transforms.value_form.dead_code import remove_dead_code
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.functionalize import to_value_form
from graphmagic.transforms.value_form.replay import Replay, blank_copy


class Differentiation:
    """Holds the function in value form. Its writes to parameters are set aside, since derivatives read the old values.

    The function may write to the parameters at the positions `changeable`.
    """

    def __init__(self, graph: Graph, wrt: Sequence[int], changeable: Sequence[int], name: str) -> None:
        graph = to_value_form(graph, keep_output=True, changeable=changeable)
        self.body, self.end = graph.body, graph.body.nodes[-1]
        self._writes = [node for node in self.body.nodes if node.operation is SETITEM]
        self.body.nodes = [node for node in self.body.nodes if node.operation is not SETITEM]
        self.sources = [self.body.parameters[position] for position in wrt]
        for source in self.sources:
            if not is_numeric(source.type):
                raise TransformError((self.end.span, f"Cannot differentiate with respect to a {source.type}."))
        self.active = activity(self.body, [each for each in self.sources if each.type != INT])
        self.numbers = [leaf for result in self.end.inputs for leaf in numeric_results(result)]
        self.new = blank_copy(graph)
        self.new.name = f"{name}_{graph.name}"

    def finish(self, replay: Replay, derivatives: Sequence[tuple[object, Type]], with_value: bool) -> Graph:
        """Each derivative becomes an array of its own, which the user may change."""
        writer, given = replay.writer, list[Value]()
        writer.span = self.end.span
        for derivative, type_ in derivatives:
            found = convert(writer, to_value(writer, derivative), type_)
            maker = found.node.operation if found.node else None
            is_own = isinstance(maker, Primitive) and not maker.makes_view and found not in given
            given.append(found if is_own or not isinstance(found.type, ArrayType) else writer.apply("copy", found))
        results = replay.run(Region([], [*self._writes, self.end]))
        result = results[0] if len(results) == 1 else tuple(results)
        writer.emit(operations.RETURN, replay.values([(result, tuple(given)) if with_value else tuple(given)]))
        return remove_dead_code(self.new)


def numeric_results(result: Value) -> list[Value]:
    if isinstance(result, Constant) and type(result.value) is tuple:
        return [leaf for item in result.value for leaf in numeric_results(constant(item))]
    if result.node and is_display(result):
        return [leaf for item in result.node.inputs for leaf in numeric_results(item)]
    return [result] if is_numeric(result.type) else []
