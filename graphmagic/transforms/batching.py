"""`vmap`: from a graph for one example to a graph for a batch, by each primitive's batching rule.

Where a test differs between examples, each branch or iteration runs on just the examples that take it. So nothing is
computed, raised or warned about that a loop over the examples would not, and recursion ends.
"""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.nodes import Call, graphs_of
from graphmagic.ir.types import BOOL, FLOAT, INT, ArrayType, ScalarType, TupleType, Type, is_numeric, shape_of
from graphmagic.primitives.batches import Batched, NoRule, first_batched, move_axis, rank_of, with_rank
from graphmagic.primitives.broadcasting import EXAMPLES_WHERE
from graphmagic.primitives.failures import REQUIRE
from graphmagic.primitives.inference import constant, dtype_of
from graphmagic.primitives.scalar_operators import Operator
from graphmagic.primitives.symbols import Symbol, call, map_parts
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.dependence import Dependence
from graphmagic.transforms.value_form.control import is_empty_placeholder, keep_sizes, write_if, write_loop
from graphmagic.transforms.value_form.dead_code import remove_dead_code
from graphmagic.transforms.value_form.functionalize import to_value_form
from graphmagic.transforms.value_form.replay import Replay, blaming, captured_values, expansion, leaf_values, results_of

# These can neither raise nor warn, so a branch that has no others may run for all examples.
_HARMLESS = frozenset(
    {"yield", "choose", "to.bool", "builtin.not_", "op.eq", "op.ne", "op.lt", "op.le", "op.gt", "op.ge"}
)


def example_type(batched: Type, axis: int | None, keep_array: bool = False) -> Type:
    """Return the type of one example of an argument that is mapped along `axis`."""
    if axis is None:
        return batched
    shape = list(shape_of(batched))
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"vmap cannot map over axis {axis} of an argument of type {batched}")
    is_contiguous = axis % len(shape) == 0 and getattr(batched, "layout", None) == C_CONTIGUOUS
    del shape[axis]
    if not shape and not keep_array:
        return ScalarType(dtype_of(batched).type)
    return ArrayType(dtype_of(batched), tuple(shape), C_CONTIGUOUS if is_contiguous else ANY_LAYOUT)


def vectorize(graph: Graph, in_axes: Sequence[int | None], parameter_types: Sequence[Type], out_axes: Any = 0) -> Graph:
    """Return a graph with parameters of `parameter_types`, which maps `graph` over their `in_axes`."""
    graph = to_value_form(graph)
    new = Graph(f"vmap_{graph.name}", Region([Value(type_) for type_ in parameter_types]))
    batcher = _Batcher(GraphWriter(new))
    batcher.writer.span = graph.body.nodes[-1].span
    arguments = []
    for parameter, axis in zip(batcher.symbols(new.body.parameters), in_axes, strict=True):
        if axis is not None:
            example_type(getattr(getattr(parameter, "value", None), "type", TupleType(())), axis)
        arguments.append(parameter if axis is None else Batched(move_axis(parameter, axis, 0)))
    batcher.count = _common_count([each.count for each in arguments if isinstance(each, Batched)])
    results = batcher.enter(graph.body, arguments)
    placed = batcher.place(results[0] if len(results) == 1 else tuple(results), out_axes)
    batcher.writer.emit(operations.RETURN, batcher.values([placed] if len(results) == 1 else placed))
    return remove_dead_code(new)


def _common_count(counts: list[object]) -> object:
    if not counts:
        raise ValueError("vmap needs at least one argument to map over, but every in_axes entry is None")
    first, *others = sorted(counts, key=lambda count: isinstance(count, Symbol))
    message = "vmap needs the mapped axes to have one length, but got {} and {}"
    for other in others:
        call(REQUIRE, first == other, first, other, error="ValueError", message=message)
    return first


def _reaches(node: Node, batched: Dependence) -> bool:
    return not getattr(node.operation, "same_for_batch", False) and any(value in batched for value in node.inputs)


def _splits_a_batch(node: Node) -> bool:
    if isinstance(node, Call):
        graphs = graphs_of(node.graph)
        return any(inner.operation is EXAMPLES_WHERE for graph in graphs for inner in graph.body.walk())
    return node.operation is EXAMPLES_WHERE


def _joins_placeholders(region: Region, varying: Dependence) -> bool:
    """Say whether examples that take different paths may meet with an empty array for a variable that is not in use.

    Such an array cannot be stacked with the others', nor told from one that is really empty.
    """
    unused = Dependence(lambda node, found: not found.isdisjoint(node.inputs), lambda value: True, by_control=False)
    unused.mark([node.output for node in region.walk() if is_empty_placeholder(node)])
    unused.spread(region)
    return any(
        output in unused and None in shape_of(output.type)
        for node in region.walk()
        if node.regions and _test_of(node) in varying
        for output in node.outputs
    )


def _test_of(node: Node) -> Value:
    return node.inputs[0] if node.operation is operations.IF else results_of(node.regions[0])[0]


def _batch_type(example: Type, count: int | None = None) -> Type:
    return ArrayType(dtype_of(example), (count, *shape_of(example)), ANY_LAYOUT)


class _Batcher(Replay):
    """A value that differs between examples is known as `Batched`. `count` is how many examples are running."""

    count: Any
    varying: Dependence

    def enter(self, region: Region, arguments: Sequence[Any]) -> list[object]:
        self.varying = Dependence(_reaches, lambda value: True, by_control=True)
        self.varying.mark(
            [each for each, given in zip(region.parameters, arguments, strict=True) if type(given) is Batched]
        )
        self.varying.spread(region)
        is_nested = any(_splits_a_batch(node) and not self.varying.isdisjoint(node.inputs) for node in region.walk())
        if is_nested or _joins_placeholders(region, self.varying):
            return self._one_at_a_time(region, arguments)
        return self.run(region, *arguments)

    def _one_at_a_time(self, region: Region, arguments: Sequence[Any]) -> list[object]:
        """Loop over the examples, where their shapes may rightly differ on the way. An inner `vmap` stays batched."""
        plain = Replay(self.writer)
        leaves = dict.fromkeys(leaf for result in results_of(region) for leaf in leaf_values(result))
        wanted = [leaf for leaf in leaves if is_numeric(leaf.type) and not isinstance(leaf, Constant)]

        def step(row: Any, *stacks: Any) -> list[object]:
            plain.run(region, *(each.array[row] if isinstance(each, Batched) else each for each in arguments))
            results = [self.on(np.asarray, plain.read(leaf)) for leaf in wanted]

            def allocate() -> list[object]:
                return [self.on(np.zeros, (self.count, *each.shape), dtype=each.dtype) for each in results]

            pairs = list(zip(write_if(self.writer, row == 0, allocate, lambda: stacks), results, strict=True))
            for stack, result in pairs:
                _require_one_shape(stack, result[None])
            return [row + 1, *(call("index_set", stack, row, result) for stack, result in pairs)]

        _, *stacks = write_loop(self.writer, [0, *self._no_examples(wanted)], lambda row, *_: row < self.count, step)
        self.known.update({leaf: self._as_batch(stack, leaf.type) for leaf, stack in zip(wanted, stacks, strict=True)})
        return self.read_all(results_of(region))

    def on(self, function: object, *arguments: object, **options: object) -> Any:
        return call(function, *arguments, like=Symbol(self.writer, constant(0)), **options)

    def stacked(self, item: Any) -> Any:
        if isinstance(item, Batched):
            return item.array
        array = self.on(np.asarray, item)
        return np.broadcast_to(array, (self.count, *array.shape))

    def place(self, result: Any, axis: Any) -> Any:
        if type(result) in (tuple, list):
            axes = axis if type(axis) in (tuple, list) else [axis] * len(result)
            if len(axes) != len(result):
                raise ValueError(f"out_axes has {len(axes)} entries, but the function gives {len(result)} results")
            return type(result)(self.place(*pair) for pair in zip(result, axes, strict=True))
        if type(axis) in (tuple, list):
            if len(axis) != 1:
                raise ValueError(f"out_axes has {len(axis)} entries, but the function gives one result")
            return self.place(result, axis[0])
        if axis is None and isinstance(result, Batched):
            raise ValueError("out_axes is None for a result that differs between examples")
        if axis is None or not isinstance(result, Batched | Symbol | int):
            return result
        if not -rank_of(result) - 1 <= axis <= rank_of(result):
            raise ValueError(f"out_axes {axis} is out of range for a result of rank {rank_of(result) + 1}")
        array = move_axis(self.stacked(result), 0, axis)
        maker = array.value.node.operation if array.value.node else None
        return array if isinstance(maker, Primitive) and not maker.makes_view else array.copy()

    def on_primitive(self, node: Node, *operands: Any) -> list[object]:
        primitive = node.operation
        assert isinstance(primitive, Primitive)
        if not first_batched(operands):
            return super().on_primitive(node, *operands)
        with blaming(node, "vectorise"):
            if not primitive.batch:
                if not primitive.composite:
                    raise NoRule(f"`{primitive.name}`, which has no batching rule")
                region = expansion(node)
                self.varying.spread(region)
                return self.run(region)
            if isinstance(primitive, Operator) and node.output.type in (INT, FLOAT):  # Python's True + True is 2.
                dtype = dtype_of(node.output.type)
                operands = tuple(
                    Batched(x.array.astype(dtype, copy=False)) if type(x) is Batched else x for x in operands
                )
            result = primitive.batch(*operands, **node.attributes)
            return [result if primitive.same_for_batch else self._as_batch(result, node.output.type)]

    def _as_batch(self, result: Any, example: Type) -> Any:
        if isinstance(example, TupleType):
            return tuple(self._as_batch(*pair) for pair in zip(result, example.items, strict=True))
        if not is_numeric(example):
            return None
        keep_sizes(self.writer, result.value, (self.count if type(self.count) is int else None, *shape_of(example)))
        # A Python number takes the dtype of the array that it meets, but a batch of them does not.
        return Batched(result.astype(dtype_of(example), copy=False))

    def _lower(self, values: Sequence[Value], items: Sequence[object]) -> list[object]:
        return [
            self.stacked(item) if value in self.varying else item for value, item in zip(values, items, strict=True)
        ]

    def _lift(self, values: Sequence[Value], items: Sequence[object]) -> list[object]:
        return [Batched(item) if value in self.varying else item for value, item in zip(values, items, strict=True)]

    def restricted(self, regions: Sequence[Region], chosen: Any) -> Self:
        """Return a batcher for these regions on only the examples whose indices are `chosen`."""
        other = self.for_graph(self.writer.graph)
        other.writer, other.count = self.writer, chosen.shape[0]
        for value in captured_values(*regions):
            other.known[value] = map_parts(
                lambda item: Batched(item.array[chosen]) if isinstance(item, Batched) else item, self.known[value]
            )
        return other

    def _no_examples(self, values: Sequence[Value]) -> list[object]:
        shapes = [(0, *(size or 0 for size in shape_of(value.type))) for value in values]
        return [
            self.on(np.zeros, shape, dtype=dtype_of(value.type)) for shape, value in zip(shapes, values, strict=True)
        ]

    def _appended(self, first: list[Any], second: list[Any]) -> list[object]:
        """Join two groups of examples. The arrays of an empty group may have any shape."""

        def both() -> list[object]:
            pairs = list(zip(first, second, strict=True))
            for pair in pairs:
                _require_one_shape(*pair)
            return [np.concatenate(pair) for pair in pairs]

        def not_only_second() -> list[object]:
            return write_if(self.writer, second[0].shape[0] == 0, lambda: first, both)

        return write_if(self.writer, first[0].shape[0] == 0, lambda: second, not_only_second)

    def _in_order(self, node: Node, examples: object, *arrays: Any) -> list[object]:
        order = call("index_set", examples, examples, self.on(np.arange, self.count))
        return [self._as_batch(array[order], output.type) for array, output in zip(arrays, node.outputs, strict=True)]

    def on_if(self, node: Node, test: Any) -> list[object]:
        if not isinstance(test, Batched):
            branches = [lambda each=region: self._lower(node.outputs, self.run(each)) for region in node.regions]
            return self._lift(node.outputs, write_if(self.writer, test, *branches))
        is_harmless = all(inner.operation.name in _HARMLESS for region in node.regions for inner in region.nodes)
        if is_harmless and all(None not in shape_of(output.type) for output in node.outputs):
            rows = zip(node.outputs, *map(self.run, node.regions), strict=True)
            return [self._select(test, *row) for row in rows]

        def part(region: Region, chosen: Any) -> list[object]:
            def run() -> list[object]:
                inner = self.restricted([region], chosen)
                return [inner.stacked(result) for result in inner.run(region)]

            return [chosen, *write_if(self.writer, chosen.shape[0] > 0, run, lambda: self._no_examples(node.outputs))]

        then, otherwise = (
            part(node.regions[0], call(EXAMPLES_WHERE, test.array)),
            part(node.regions[1], call(EXAMPLES_WHERE, ~test.array)),
        )
        return self._in_order(node, *self._appended(then, otherwise))

    def _select(self, test: Batched, output: Value, *choices: object) -> Any:
        rank = len(shape_of(output.type))
        return self._as_batch(np.where(*(with_rank(each, rank) for each in (test, *choices))), output.type)

    def _state_types(self, body: Region, count: object) -> list[Type]:
        size = count if type(count) is int else None
        return [_batch_type(each.type, size) if each in self.varying else each.type for each in body.parameters]

    def _step(self, body: Region, *state: object) -> list[object]:
        return self._lower(body.parameters, self.run(body, *self._lift(body.parameters, state)))

    def _ask(self, test: Region, *state: object) -> object:
        return self.run(test, *self._lift(test.parameters, state))[0]

    def on_loop(self, node: Node, *first: object) -> list[object]:
        test, body = node.regions
        state = self._lower(body.parameters, first)
        if results_of(test)[0] in self.varying:
            return self._loop_with_dropouts(node, state)
        ask, step = functools.partial(self._ask, test), functools.partial(self._step, body)
        return self._lift(node.outputs, write_loop(self.writer, state, ask, step, self._state_types(body, self.count)))

    def _loop_with_dropouts(self, node: Node, first: list[Any]) -> list[Any]:
        """Run all the remaining examples until one is done, set aside those that are, and go on with the others."""
        (test, body), own = node.regions, len(first)
        indices, active = _batch_type(INT), [_batch_type(BOOL), *self._state_types(body, None)]

        def stretch(running: Any, going: Any, *carried: object) -> list[object]:
            inner = self.restricted(node.regions, running)

            def step(going: object, *state: object) -> list[object]:
                following = inner._step(body, *state)
                return [inner.stacked(inner._ask(test, *following)), *following]

            start = [going, *carried[:own]]
            going, *state = write_loop(self.writer, start, lambda going, *_: np.all(going), step, active)
            done, kept, items = (
                call(EXAMPLES_WHERE, ~going),
                call(EXAMPLES_WHERE, going),
                self._lift(body.parameters, state),
            )
            finished = self._appended(
                list(carried[own:]), [running[done], *(inner.stacked(item)[done] for item in items)]
            )
            remaining = [item.array[kept] if isinstance(item, Batched) else item for item in items]
            return [running[kept], going[kept], *remaining, *finished]

        everyone = self.on(np.arange, self.count)
        start = [
            everyone,
            self.stacked(self._ask(test, *first)),
            *first,
            everyone[:0],
            *self._no_examples(node.outputs),
        ]
        types = [indices, *active, indices, *(_batch_type(output.type) for output in node.outputs)]
        last = write_loop(self.writer, start, lambda running, *_: running.shape[0] > 0, stretch, types)
        return self._in_order(node, *last[2 + own :])

    def _begin(self, callee: Graph, mapped: Sequence[bool]) -> tuple[Graph, Self, list[object]]:
        """Return a graph for batches of the mapped parameters, its batcher, and the arguments to enter it with."""
        pairs = zip(callee.body.parameters, mapped, strict=True)
        parameters = [Value(_batch_type(each.type) if is_mapped else each.type) for each, is_mapped in pairs]
        new = Graph(f"vmap_{callee.name}", Region(parameters))
        inner = self.for_graph(new)
        symbols = zip(inner.symbols(parameters), mapped, strict=True)
        given = [Batched(each) if is_mapped else each for each, is_mapped in symbols]
        inner.count = given[mapped.index(True)].count
        return new, inner, given

    def _batched_rule(self, backward: Graph, mapped: Sequence[bool]) -> Graph:
        """An argument that the examples share gets the sum of their cotangents."""
        new, inner, given = self._begin(backward, [*mapped, *[True] * (len(backward.body.parameters) - len(mapped))])
        results = zip(map(inner.stacked, inner.enter(backward.body, given)), mapped, strict=False)
        sums = [each if is_mapped else np.sum(each, axis=0) for each, is_mapped in results]
        inner.writer.emit(operations.RETURN, inner.values(sums))
        return new

    def on_call(self, node: Call, *arguments: Any) -> list[object]:
        if not first_batched(arguments):
            return super().on_call(node, *arguments)
        callee, mapped = node.graph, tuple(isinstance(each, Batched) for each in arguments)
        types = [_batch_type(output.type) for output in node.outputs]
        if (callee, mapped) not in self.copies:
            new, inner, given = self._begin(callee, mapped)
            self.copies[callee, mapped] = new
            inner.give([inner.stacked(result) for result in inner.enter(callee.body, given)], types)
            new.backward = callee.backward and self._batched_rule(callee.backward, mapped)
        arrays = [each.array if isinstance(each, Batched) else each for each in arguments]
        results = self.call(self.copies[callee, mapped], arrays, types)
        return [self._as_batch(result, output.type) for result, output in zip(results, node.outputs, strict=True)]


def _require_one_shape(first: Any, second: Any) -> None:
    message = "vmap needs the same shapes for every example, but here an axis has length {} for some and {} for others"
    for a, b in zip(first.shape[1:], second.shape[1:], strict=True):
        if isinstance(a, Symbol) or isinstance(b, Symbol) or a != b:
            call(REQUIRE, a == b, a, b, error="ValueError", message=message, like=first)
