"""Calls that become graphs of their own: transformed functions, shared blocks, and loaded files."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from graphmagic.frontend.calls import Arguments
from graphmagic.frontend.functions.builder import Specialisation, python_nodes, specialise
from graphmagic.frontend.functions.closing import finish_graph
from graphmagic.frontend.functions.objects import Outside, held, is_virtual, known
from graphmagic.frontend.functions.outside import Request
from graphmagic.frontend.functions.wrapping import BOX, erase, has_virtual
from graphmagic.frontend.variables import Unreachable
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import BOOL, INT, UNKNOWN, ConstantType, TupleType, Type, is_numeric, leaves
from graphmagic.passes.buffers import reuse_buffers
from graphmagic.passes.cleanup import all_nodes, graphs_of
from graphmagic.passes.errors import TransformError
from graphmagic.primitives.inference import constant, dtype_of
from graphmagic.tensors.building import TensorBuilder, is_tensor
from graphmagic.tensors.calling import GraphCallable
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.operators.arithmetic import astype
from graphmagic.tensors.operators.creation import zeros_like
from graphmagic.tensors.tensor import default_dtype
from graphmagic.tensors.transforming import EVERY_INPUT, Differentiated, Vectorized
from graphmagic.tensors.types import TensorType
from graphmagic.transforms.batching import example_type, vectorize
from graphmagic.transforms.gradients import gradient

Rebuild = Callable[[Iterator[Value]], Value]


class Rejected(Exception):
    """Carries an error that is the user's to see, past the code that turns the compiler's own into fallbacks."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _is_data(type_: Type) -> bool:
    return all(isinstance(member, TensorType) or is_numeric(member) for member in type_.members)


def _has_tensor(type_: Type) -> bool:
    return any(isinstance(member, TensorType) for member in type_.members)


class SubgraphBuilder(TensorBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.shared: dict[Any, list[tuple[Specialisation, Request]]] = {}

    def rules(self) -> dict[Any, Callable[..., Value]]:
        return super().rules() | {Cell.__call__: self._call_cell, GraphCallable.__call__: self._call_graph}

    def _call_cell(self, cell: Value, /, *positional: Value, **named: Value) -> Value:
        arguments = Arguments(list(positional), named)
        is_shared = getattr(self.class_of(cell).__init__, "shares_graph", False)  # type: ignore[misc]
        can_share = is_shared and isinstance(held(cell), Outside) and not named and not self.is_stale
        if can_share and (result := self._call_shared(held(cell), arguments.positional)):
            return result
        return self.invoke(self.attribute(cell, "construct"), arguments)

    def _call_shared(self, cell: Outside, values: list[Value]) -> Value | None:
        """Call the graph of an earlier instance whose guards hold for this one. Return None to inline it instead."""
        if any(has_virtual(value.type) or UNKNOWN in leaves(value.type) for value in values):
            return None
        key = type(cell.value), *((value.type, repr(held(value))) for value in values)
        if key in self.shared and not self.shared[key]:
            return None
        versions = self.shared.setdefault(key, [])
        found = next((each for each in versions if type(each[0].enter_with(cell.value)) is tuple), None)
        if found is None:
            if (found := self._build_shared(cell, values)) is None:
                return None
            versions.append(found)
        block, request = found
        homes = {request.start: self.request.start, request.start.then("item", 0): cell.path}
        self.require(cell.path.then("applied", block.enter_with), "class", tuple)
        captured = [self.observe(each.source.moved(homes)) for each in block.inputs]
        if self.line:
            self.line.callees.update((line, None) for line in block.journal.lines.values())
        passed = [value for value in values if not isinstance(value, Constant)]
        return self.thawed(self.emit(operations.CALL, passed + captured, block.result, graph=block.graph).output)

    def _build_shared(self, cell: Outside, values: list[Value]) -> tuple[Specialisation, Request] | None:
        def build(builder: SubgraphBuilder) -> Specialisation:
            builder.line, builder.span, builder.syntax = self.line, self.span, self.syntax
            builder.shared = self.shared
            builder.finished = self.finished
            arguments = [value if isinstance(value, Constant) else Value(value.type) for value in values]
            builder.graph.body.parameters += [each for each in arguments if not isinstance(each, Constant)]
            root = builder.root_value(0)
            return builder.specialise(
                lambda: builder.invoke(builder.attribute(root, "construct"), Arguments(arguments))
            )

        request = Request((cell.value,))
        try:
            block = specialise(SubgraphBuilder, request, build)
        except Unsupported:
            return None
        if block.result == UNKNOWN or any(
            node.operation in (operations.PYTHON, BOX) for node in all_nodes(block.graph)
        ):
            return None
        for key, line in block.journal.lines.items():
            self.journal.lines.setdefault(key, line)
        self.journal.owners = block.journal.owners | self.journal.owners
        return block, request

    def _call_graph(self, callee: Value, /, *positional: Value, **named: Value) -> Value:
        """Inside a function an error waits until its line runs, when Python makes the call and it is raised again."""
        cls, arguments = self.class_of(callee), Arguments(list(positional), named)
        write = {Differentiated: self._differentiate, Vectorized: self._vectorize}.get(cls, self._call_loaded)
        if self.is_stale or any(UNKNOWN in leaves(value.type) for value in [*positional, *named.values()]):
            raise self.untyped()
        try:
            return write(callee, arguments)
        except Rejected as rejected:
            if self.line is None or self.resume is None:
                raise
            raise Unsupported(reasons.WOULD_RAISE, rejected.error) from None

    def _checked(self, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except (TransformError, TypeError, ValueError) as error:
            raise Rejected(error) from None

    def flatten(self, value: Value) -> tuple[list[Value], Rebuild]:
        """Return the numbers and arrays in nested tuples, lists and dicts, and how to put others in their place."""
        if _is_data(value.type):
            return [value], next
        entries = self.entries(value)
        items = list(entries.values()) if entries is not None else self.listed(value)
        if items is None:
            if not isinstance(value, Constant):
                raise Rejected(
                    TransformError((self.span, f"Values of type {self.describe(value.type)} cannot be transformed."))
                )
            return [], lambda others: value
        flat, cls = [*map(self.flatten, items)], self.class_of(value)

        def rebuild(others: Iterator[Value]) -> Value:
            new = [each(others) for _, each in flat]
            return (
                self.collect(cls, new) if entries is None else self.collect_dict(dict(zip(entries, new, strict=True)))
            )

        return [leaf for found, _ in flat for leaf in found], rebuild

    def _subgraph(
        self, function: Value, arguments: Arguments, parameters: list[Value]
    ) -> tuple[Graph, list[Value], Value, list[Type], Rebuild]:
        """Build a call as a graph that returns a flat tuple. Return it, the outer values that follow its parameters,
        the call's own result, the types in the tuple, and how to give such a tuple the result's structure."""
        self.wanted.append(held(function))
        graph = Graph("function")
        graph.body.parameters = list(parameters)
        saved = self.resume, self.recursive, self.span
        self.resume, self.recursive = None, {}
        try:
            with self.separately(graph):
                try:
                    result = self.invoke(function, arguments)
                except Unreachable:
                    result = constant(None)
                except Unsupported as problem:
                    raise Rejected(TransformError((self.span, f"The function has no graph. {problem}"))) from None
                self.span = graph.body.nodes[-1].span if graph.body.nodes else self.span
                self._refuse_fallbacks(graph)
                outputs, rebuild = self.flatten(result)
                self.emit(operations.RETURN, [self.apply("tuple", *outputs)])
        finally:
            self.resume, self.recursive, self.span = saved
        graph.name = next(
            (line.function for line in reversed(self.journal.lines.values()) if not line.caller), "function"
        )
        types = [each.type for each in outputs]
        return graph, finish_graph(graph, self.finished), result, types, rebuild

    def _refuse_fallbacks(self, graph: Graph) -> None:
        """Name the causes, and not the lines that only fell back after them."""
        found = [node.attributes["fallback"] for node in python_nodes(graph)]
        found = [each for each in found if each.reason not in (reasons.RAISE, reasons.OUTPUT)]
        causes = [each for each in found if each.reason is not reasons.AFTER_FALLBACK] or found
        if causes:
            problems = {
                each.span: f"This falls back to Python, so it cannot be transformed. {each.message}" for each in causes
            }
            raise Rejected(TransformError(*problems.items()))

    def _call_value_form(self, graph: Graph, inputs: list[Value]) -> Value:
        if self.resume is not None:  # Nothing will transform or export it again.
            graph = reuse_buffers(graph)
        self.finished.update(graphs_of(graph))
        results = [value.type for value in graph.body.nodes[-1].inputs]
        node = self.emit(operations.CALL, inputs, None, graph=graph)
        outputs = [*map(node.add_output, results)]
        return outputs[0] if len(outputs) == 1 else self.apply("tuple", *outputs)

    def _like(self, data: list[Value], types: list[Type]) -> Iterator[Value]:
        pairs = zip(data, types, strict=True)
        return iter([self.as_tensor(each) if _has_tensor(type_) else each for each, type_ in pairs])

    def _differentiate(self, callee: Value, arguments: Arguments) -> Value:
        function, weights = self.attribute(callee, "function"), self.attribute(callee, "weights")
        positions, has_aux, with_value, seeded = (
            self.evaluate(self.attribute(callee, name)) for name in ("positions", "has_aux", "with_value", "seeded")
        )
        given = list(arguments.positional)
        if seeded and not given:
            raise Rejected(TypeError("with sens_param, the last argument must be the gradient of the outputs"))
        seeds = self.flatten(given.pop())[0] if seeded else []
        chosen = self._positions(positions, given)
        weight_values, rebuild_weights = self._weights(weights)
        targets, passed, parameters, rebuilds = [], [], [], []
        for position in chosen:
            found, rebuild = self.flatten(given[position])
            if not found or (positions != EVERY_INPUT and given[position].type in (INT, BOOL)):
                raise Rejected(
                    TypeError(
                        f"cannot differentiate for argument {position}, of type {self.describe(given[position].type)}"
                    )
                )
            fresh = [each if each in weight_values else Value(each.type) for each in found]
            passed += [each for each in found if each not in weight_values]
            parameters += [each for each in fresh if each not in weight_values]
            targets += fresh
            rebuilds.append(rebuild)
            given[position] = rebuild(iter(fresh))
        targets += weight_values
        target_types = [each.type for each in targets]
        graph, captured, result, types, rebuild = self._subgraph(
            function, Arguments(given, arguments.named), parameters
        )
        outputs = list(range(self._differentiated_count(result) if has_aux else len(types)))
        if seeded and len(seeds) != len(outputs):
            raise Rejected(ValueError(f"the function has {len(outputs)} outputs, but sens has {len(seeds)}"))
        sources = [*parameters, *captured]
        if weight_values:  # The gradient relies on Parameters that differ now never being one and the same.
            used = [each for each in [*weight_values, *captured] if getattr(each.type, "is_parameter", False)]
            self.distinct.update(self.inputs[each].source for each in used if each in self.inputs)
        wrt = list(dict.fromkeys(sources.index(each) for each in targets if each in sources))
        needs_value = with_value or has_aux
        changeable = [
            index for index, each in enumerate([*passed, *captured]) if getattr(each.type, "is_parameter", False)
        ]
        options: Any = {"seeded": seeded, "outputs": outputs, "with_value": needs_value, "changeable": changeable}
        graph = self._checked(lambda: gradient(graph, wrt, **options))
        seeds = [
            self._seed(seed, each.type) for seed, each in zip(seeds, graph.body.parameters[len(sources) :], strict=True)
        ]
        answer = self._call_value_form(graph, [*passed, *captured, *seeds])
        values, found_gradients = self.fields(answer) if needs_value else (None, answer)
        by_source = dict(zip((sources[index] for index in wrt), self.fields(found_gradients), strict=True))
        data = [by_source.get(each) or self.data_of(self.trace(zeros_like, Arguments([each]))) for each in targets]
        gradients = self._like(data, target_types)
        for_inputs = [rebuild_input(gradients) for rebuild_input in rebuilds]
        is_single = type(positions) is int or (positions != EVERY_INPUT and len(chosen) == 1)
        groups = [] if positions is None else [for_inputs[0] if is_single else self.apply("tuple", *for_inputs)]
        groups += [] if held(weights) is None else [rebuild_weights(gradients)]
        whole = groups[0] if len(groups) == 1 else self.apply("tuple", *groups)
        if values is None:
            return whole
        value = rebuild(self._like(self.fields(values), types))
        return (
            self.apply("tuple", value, whole)
            if with_value
            else self.apply("tuple", whole, self.apply("tuple", *self.items(value)[1:]))
        )

    def _positions(self, positions: Any, given: list[Value]) -> list[int]:
        if positions == EVERY_INPUT:
            return [index for index, value in enumerate(given) if self._is_differentiable(value)]
        chosen = [] if positions is None else list(positions) if isinstance(positions, tuple | list) else [positions]
        if not all(type(each) is int and 0 <= each < len(given) for each in chosen) or len(set(chosen)) < len(chosen):
            raise Rejected(
                ValueError(f"grad_position {positions!r} does not fit a call with {len(given)} positional arguments")
            )
        return chosen

    def _is_differentiable(self, value: Value) -> bool:
        """Python numbers are constants to GradOperation."""
        return any(not getattr(each.type, "is_python", False) for each in self.flatten(value)[0])

    def _weights(self, weights: Value) -> tuple[list[Value], Rebuild]:
        if held(weights) is None:
            return [], next
        found, rebuild = self.flatten(weights if is_tensor(weights) else self.apply("tuple", *self.items(weights)))
        if not all(getattr(each.type, "is_parameter", False) for each in found):
            raise Rejected(TypeError("weights must be a Parameter, or a tuple or a list of them"))
        if not all(each in self.inputs for each in found):
            raise Unsupported(reasons.NOT_CONSTANT, "Which Parameters are the weights")
        return found, rebuild

    def _differentiated_count(self, result: Value) -> int:
        types = (
            result.type.items
            if isinstance(result.type, TupleType)
            else [each.type for each in self.listed(result) or ()]
        )
        if len(types) < 2:
            raise Rejected(ValueError("with has_aux, the function must give a tuple of at least two outputs"))
        return sum(map(_is_data, leaves(types[0])))

    def _seed(self, seed: Value, wanted: Any) -> Value:
        def fitted(x: Any) -> Any:
            return (x if hasattr(x, "astype") else wanted.dtype.type(x)).astype(wanted.dtype)

        data = self.data_of(self.trace(fitted, Arguments([seed])))
        shapes = [getattr(each, "shape", ()) for each in (data.type, wanted)]
        if len(shapes[0]) != len(shapes[1]) or any(
            None not in pair and pair[0] != pair[1] for pair in zip(*shapes, strict=True)
        ):
            raise Rejected(ValueError(f"sens has shape {shapes[0]}, but its output has shape {shapes[1]}"))
        return data

    def _axes_of(self, value: Value, axes: Any) -> list[int | None]:
        """Return one axis for each of a value's numbers and arrays."""
        if not isinstance(axes, tuple | list):
            if axes is not None and type(axes) is not int:
                raise Rejected(TypeError(f"an axis of vmap is an int or None, not {axes!r}"))
            return [axes] * len(self.flatten(value)[0])
        items = self.listed(value) or [value]
        if len(items) != len(axes) or (_is_data(value.type) and isinstance(axes[0], tuple | list)):
            raise Rejected(ValueError(f"vmap has {len(axes)} axes for {len(items)} values"))
        return [axis for item, each in zip(items, axes, strict=True) for axis in self._axes_of(item, each)]

    def _vectorize(self, callee: Value, arguments: Arguments) -> Value:
        in_axes, out_axes = (self.evaluate(self.attribute(callee, name)) for name in ("in_axes", "out_axes"))
        whole = self.apply("tuple", *arguments.positional)
        (found, rebuild), axes = self.flatten(whole), self._axes_of(whole, in_axes)
        mapped = [(value, axis) for value, axis in zip(found, axes, strict=True) if axis is not None]
        parameters = [Value(self._checked(functools.partial(_example, value.type, axis))) for value, axis in mapped]
        fresh = iter(parameters)
        given = self.fields(
            rebuild(value if axis is None else next(fresh) for value, axis in zip(found, axes, strict=True))
        )
        function = self.attribute(callee, "function")
        graph, captured, result, types, rebuild = self._subgraph(
            function, Arguments(given, arguments.named), parameters
        )
        with self.inside(type(self.region)()):
            placed = tuple(self._axes_of(result, out_axes))
        inputs = [*(value for value, _ in mapped), *captured]
        all_axes = [*(axis for _, axis in mapped), *[None] * len(captured)]
        graph = self._checked(lambda: vectorize(graph, all_axes, [erase(each.type) for each in inputs], placed))
        results = self.fields(self._call_value_form(graph, inputs))
        for index, (type_, axis) in enumerate(zip(types, placed, strict=True)):
            if axis is not None and getattr(type_, "is_python", False) and is_tensor(mapped[0][0]):
                dtype = known(default_dtype(dtype_of(type_), None))  # Python's numbers are batched into a Tensor.
                results[index] = self.data_of(self.trace(astype, Arguments([results[index], dtype])))
                types[index] = mapped[0][0].type
        return rebuild(self._like(results, types))

    def _call_loaded(self, callee: Value, arguments: Arguments) -> Value:
        source = held(callee)
        if not isinstance(source, Outside) or arguments.named:
            raise Rejected(TypeError("a loaded graph takes its inputs by position"))
        graph = source.value.graph
        self.require(source.path.attribute("graph"), "is", graph)
        inputs = [self._as_input(value) for value in arguments.positional]
        if not isinstance(graph, Graph):
            graph = self._checked(functools.partial(graph, tuple(value.type for value in inputs)))
        if self.line:  # A file's nodes have no source, so they are reported on the line that calls it.
            self.journal.owners.setdefault(NOWHERE, self.line)
        return self._as_tensors(self._call_value_form(graph, inputs))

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


def _example(batched: Type, axis: int) -> Type:
    example: Any = example_type(getattr(batched, "data", batched), axis)
    return TensorType(example) if isinstance(batched, TensorType) else example
