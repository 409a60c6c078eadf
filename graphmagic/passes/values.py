"""The value form: a graph without variables, jumps or mutation, which grad, vmap and export work on.

It has pure primitives, `if`, `loop` and `call`. Only numbers and arrays pass through the last three.
"""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Region, Value
from graphmagic.ir.observed import fields_of
from graphmagic.ir.types import ArrayType, ConstantType, ScalarType, TupleType, Type, is_numeric, join, shape_of
from graphmagic.passes.aliases import Reference, Unusable
from graphmagic.passes.cleanup import all_nodes
from graphmagic.passes.control import common_type, convert, emit_many, keep_sizes, placeholder
from graphmagic.passes.dead_code import remove_dead_code
from graphmagic.passes.errors import TransformError
from graphmagic.passes.flow import Flow
from graphmagic.passes.paths import Group, Status
from graphmagic.passes.raising import describe_raise
from graphmagic.passes.replay import blaming, blank_copy
from graphmagic.primitives.failures import REQUIRE
from graphmagic.primitives.indexing import GETITEM
from graphmagic.primitives.inference import constant, known_integer
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.symbols import Symbol, call, to_symbol, to_value, write
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter

_GROUPS = {each.__name__: each for each in (tuple, list, slice, range, enumerate, zip)}
_JUMPS = (operations.BREAK, operations.CONTINUE, operations.RETURN)


def to_value_form(graph: Graph, *, keep_output: bool = False) -> Graph:
    """Return a new graph with the same parameters and results. With `keep_output`, Python still prints and raises."""
    passing = (reasons.RAISE, reasons.OUTPUT) if keep_output else (reasons.RAISE,)
    fallbacks = [node.attributes["fallback"] for node in all_nodes(graph) if node.operation is operations.PYTHON]
    if problems := [(each.span, each.message) for each in fallbacks if each.reason not in passing]:
        raise TransformError(*((span, f"This falls back to Python. {sentence}") for span, sentence in problems))
    new = blank_copy(graph)
    rewriter = _Rewriter(graph, new, keep_output, {})
    results = rewriter.function([rewriter.adopt(value, external=True) for value in new.body.parameters])
    rewriter.writer.emit(operations.RETURN, [rewriter.value(item) for item in results or []])
    return remove_dead_code(new)


def _flat(region: Region) -> list[Node]:
    return [
        inner
        for node in region.nodes
        for inner in (_flat(node.regions[0]) if node.operation is operations.STATEMENT else [node])
    ]


def _raises(node: Node) -> bool:
    return node.operation is operations.PYTHON and node.attributes["fallback"].reason is reasons.RAISE


def _always_jumps(nodes: list[Node]) -> bool:
    if nodes and nodes[-1].operation is operations.IF:
        return all(_always_jumps(_flat(region)) for region in nodes[-1].regions)
    return bool(nodes) and nodes[-1].operation in _JUMPS


def _loads(region: Region) -> collections.Counter[Any]:
    return collections.Counter(
        node.attributes["variable"] for node in region.walk() if node.operation is operations.LOAD
    )


def _settled(type_: Type) -> Type | None:
    """Return a type without unions that holds every value of this one."""
    members = type_.members
    if all(isinstance(each, TupleType) for each in members) and len({len(each.items) for each in members}) == 1:  # type: ignore[attr-defined]
        columns = zip(*(each.items for each in members), strict=True)  # type: ignore[attr-defined]
        items = [_settled(functools.reduce(join, column)) for column in columns]
        return None if None in items else TupleType(tuple(filter(None, items)), members[0].is_list)  # type: ignore[attr-defined]
    return common_type(*members) or (type_ if len(members) == 1 else None)


class _Rewriter(Flow):
    """Runs the old graph abstractly. An item is a new Value, a Reference to an array, a Group, or Unusable."""

    def __init__(self, old: Graph, new: Graph, keep_output: bool, callees: dict[Any, Graph]) -> None:
        super().__init__(GraphWriter(new))
        self.old, self.keep_output, self.callees = old, keep_output, callees
        self.items: dict[Value, Any] = {}
        self.loads = _loads(old.body)
        self.function_region, self.locals = old.body, set(self.loads)
        self.owner: Node | None = None  # The node that a `yield` gives its values to.

    def refuse(self, sentence: str) -> TransformError:
        return TransformError((self.writer.span, sentence))

    def adopt(self, value: Value, **memory: Any) -> Any:
        if isinstance(value.type, TupleType):
            items = tuple(self.adopt(item, **memory) for item in unpack(self.writer, value))
            return Group(list if value.type.is_list else tuple, items)
        if isinstance(value, Constant) and type(value.value) in (range, slice):
            return Group(type(value.value), tuple(map(constant, fields_of(value.value) or ())))
        return self.path.memory.allocate(value, **memory) if isinstance(value.type, ArrayType) else value

    def item(self, value: Value) -> Any:
        return self.adopt(value, external=True) if isinstance(value, Constant) else self.items[value]

    def usable(self, item: Any) -> Any:
        if isinstance(item, Unusable):
            raise self.refuse(item.sentence)
        return item

    def value(self, item: Any) -> Value:
        if isinstance(item, Group):
            return self.writer.apply(item.cls.__name__, *map(self.value, item.items))
        return self.usable(self.path.memory.read(item) if isinstance(item, Reference) else item)

    def symbol(self, item: Any) -> Any:
        return to_symbol(self.writer, self.value(item))

    def function(self, arguments: Sequence[Any]) -> Sequence[Any] | None:
        """Return the items that the graph returns, or None if it always raises."""
        self.items.update(zip(self.old.body.parameters, arguments, strict=True))
        self.block(_flat(self.old.body))
        returns = [node for node in self.old.body.walk() if node.operation is operations.RETURN]
        self.writer.span = returns[-1].span if returns else self.writer.span
        result = self.path.slots.get(self.old.body)
        return self.usable(result).items if result else None

    def block(self, nodes: list[Node]) -> None:
        for index, node in enumerate(nodes):
            if self.path.statuses != {Status.RUNNING}:
                self.if_running(functools.partial(self.block, nodes[index:]))
                return
            self.writer.span = node.span
            if node.operation is operations.IF and not node.outputs and self._continue_inside(node, nodes[index + 1 :]):
                return
            operands = [self.item(value) for value in node.inputs]
            with blaming(node, "transform"):
                default = self.on_primitive if isinstance(node.operation, Primitive) else None
                handle = getattr(self, f"on_{node.operation.name}", default)
                assert handle
                results = handle(node, *operands)
            if node.outputs and self.path.statuses:
                self.items.update(zip(node.outputs, results, strict=True))

    def _continue_inside(self, node: Node, rest: list[Node]) -> bool:
        """If one branch always jumps, the code after the `if` belongs to the other, and needs no guard."""
        branches = [_flat(region) for region in node.regions]
        if not any(map(_always_jumps, branches)):
            return False
        blocks = [each if _always_jumps(each) else each + rest for each in branches]
        self.fork(self.value(self.item(node.inputs[0])), *(functools.partial(self.block, each) for each in blocks))
        return True

    def yielding(self, owner: Node, region: Region, *arguments: Any) -> None:
        """Run a region, and leave what it yields in the owner's slot."""
        outer, self.owner = self.owner, owner
        self.items.update(zip(region.parameters, arguments, strict=True))
        self.block(_flat(region))
        self.owner = outer

    def taken(self, key: Any) -> Sequence[Any]:
        return self.usable(self.path.slots.pop(key, Group(tuple, ()))).items

    def on_yield(self, node: Node, *items: Any) -> None:
        self.path.slots[self.owner] = Group(tuple, items)

    def on_load(self, node: Node) -> list[Any]:
        variable, type_ = node.attributes["variable"], node.output.type
        if isinstance(type_, ConstantType):
            return [Constant(type_, None, type_.value)]
        return [self.path.slots.get(variable, Unusable(f"`{variable.name}` has no value inside the function."))]

    def on_store(self, node: Node, item: Any) -> None:
        if node.attributes["variable"] in self.loads:
            self.path.slots[node.attributes["variable"]] = item

    def on_if(self, node: Node, test: Any) -> Sequence[Any]:
        self.fork(self.value(test), *(functools.partial(self.yielding, node, region) for region in node.regions))
        return self.taken(node)

    def on_dispatch(self, node: Node, item: Any) -> Sequence[Any]:
        actual = self.value(item).type

        def likeness(region: Region) -> tuple[bool, ...]:
            member = region.parameters[0].type
            return (
                member == actual,
                is_numeric(member) == is_numeric(actual),
                len(shape_of(member)) == len(shape_of(actual)),
                getattr(member, "dtype", None) == getattr(actual, "dtype", None),
                type(member) is type(actual),
            )

        self.yielding(node, max(node.regions, key=likeness), item)
        return self.taken(node)

    def on_break(self, node: Node) -> None:
        self.path.narrow(Status.BREAKING)

    def on_continue(self, node: Node) -> None:
        self.path.narrow(Status.CONTINUING)

    def on_return(self, node: Node, *items: Any) -> None:
        self.path.slots = {key: item for key, item in self.path.slots.items() if key not in self.locals}
        self.path.slots[self.function_region] = Group(tuple, items)
        self.path.narrow(Status.RETURNING)

    def on_inline(self, node: Node) -> Sequence[Any]:
        (region,), outer = node.regions, (self.function_region, self.locals)
        self.function_region = region
        self.locals = {variable for variable, count in _loads(region).items() if count == self.loads[variable]}
        self.block(_flat(region))
        self.change_status(Status.RETURNING, Status.RUNNING)
        self.function_region, self.locals = outer
        return self.taken(region)

    def _condition(self, node: Node, *state: Any) -> Value:
        self.yielding(node, node.regions[0], *state)
        return self.value(self.taken(node)[0]) if self.path.statuses else constant(False)

    def _otherwise(self, node: Node) -> None:
        nodes = _flat(node.regions[-1])
        self.end_loop(functools.partial(self.block, nodes) if nodes else None)

    def on_while(self, node: Node) -> None:
        def iteration() -> None:
            self.block(_flat(node.regions[1]))
            self.end_iteration()

        if any(Effect.WRITES in each.operation.effects for each in node.regions[0].walk()):
            self.repeat(lambda: constant(True), lambda: self.fork(self._condition(node), iteration, self.stop))
        else:
            self.repeat(lambda: self._condition(node), iteration)
        self._otherwise(node)

    def on_loop(self, node: Node, *first: Any) -> Sequence[Any]:
        body = node.regions[1]

        def iteration() -> None:
            self.yielding(node, body, *self.taken(body))
            self.path.slots[body] = Group(tuple, tuple(self.taken(node)))

        self.path.slots[body] = Group(tuple, first)
        entry, self.path = self.path, self.path.copy()
        self.path.slots[body] = Group(tuple, tuple(self.adopt(Value(output.type)) for output in node.outputs))
        likely, self.path = self.path, entry
        self.repeat(lambda: self._condition(node, *self.path.slots[body].items), iteration, likely)
        return self.taken(body)

    def on_for(self, node: Node, sequence: Any, first: Any = None) -> None:
        body, length = node.regions[0], self._length(sequence)

        def iteration(index: Any) -> None:
            self.items[body.parameters[0]] = self._element(sequence, index)
            self.block(_flat(body))
            self.end_iteration()

        def counted() -> None:
            index = self.symbol(self.path.slots[body])
            self.path.slots[body] = to_value(self.writer, index + 1)
            iteration(index)

        if self._has_tuple(sequence) and type(length) is int:  # Its items may differ in type.
            for index in range(length):
                self.if_running(functools.partial(iteration, index))
        else:
            self.path.slots[body] = first or constant(0)
            self.repeat(lambda: to_value(self.writer, self.symbol(self.path.slots[body]) < length), counted)
            del self.path.slots[body]
        self._otherwise(node)

    def _has_tuple(self, sequence: Any) -> bool:
        return isinstance(sequence, Group) and (
            sequence.cls in (tuple, list) or any(map(self._has_tuple, sequence.items))
        )

    def _length(self, sequence: Any) -> Any:
        if isinstance(self.usable(sequence), Reference):
            return self.symbol(sequence).shape[0]
        if not isinstance(sequence, Group):
            raise self.refuse(f"A {sequence.type} cannot be looped over here. Use a tuple or an array.")
        if sequence.cls is range:
            start, stop, step = map(self.symbol, sequence.items)
            return _offset(stop, -start) if _is_one(step) else -((start - stop) // step)
        if sequence.cls is zip:
            return functools.reduce(functools.partial(call, "builtin.min"), map(self._length, sequence.items))
        return self._length(sequence.items[0]) if sequence.cls is enumerate else len(sequence.items)

    def _element(self, sequence: Any, index: Any) -> Any:
        if isinstance(sequence, Reference):
            node = Node(GETITEM, [self.value(sequence)], span=self.writer.span)
            return self.apply(node, sequence, to_value(self.writer, index))
        if sequence.cls is range:
            start, _, step = map(self.symbol, sequence.items)
            return to_value(self.writer, _offset(index if _is_one(step) else index * step, start))
        if sequence.cls is zip:
            return Group(tuple, tuple(self._element(each, index) for each in sequence.items))
        if sequence.cls is enumerate:
            number = to_value(self.writer, _offset(index, self.symbol(sequence.items[1])))
            return Group(tuple, (number, self._element(sequence.items[0], index)))
        if not isinstance(index, Symbol):
            return sequence.items[index]
        count = len(sequence.items)
        call(REQUIRE, (index >= -count) & (index < count), error="IndexError", message="tuple index out of range")
        position = call(int, index) % count

        def pick(items: Sequence[Any], first: int) -> Any:
            if len(items) == 1:
                return items[0]
            half = len(items) // 2
            test = to_value(self.writer, position < first + half)
            return self._either(test, lambda: pick(items[:half], first), lambda: pick(items[half:], first + half))

        return pick(sequence.items, 0)

    def _either(self, test: Value, *choices: Any) -> Any:
        def give(choice: Any) -> None:
            item = choice()
            self.path.slots[test] = item

        self.fork(test, *(functools.partial(give, choice) for choice in choices))
        return self.path.slots.pop(test)

    def on_choose(self, node: Node, test: Any, *choices: Any) -> list[Any]:
        common = common_type(*(self.value(choice).type for choice in choices))
        if not isinstance(common, ScalarType):
            return [self._either(self.value(test), lambda: choices[0], lambda: choices[1])]
        values = [convert(self.writer, self.value(choice), common) for choice in choices]
        return [self.writer.apply("choose", self.value(test), *values)]

    def on_field(self, node: Node, group: Any) -> list[Any]:
        return [self.usable(group).items[node.attributes["index"]]]

    def on_getitem(self, node: Node, container: Any, key: Any) -> list[Any]:
        if not isinstance(container, Group):
            return [self.apply(node, container, key)]
        if container.cls is not range:
            index = self.value(key)
            known = known_integer(index)
            in_range = known is not None and -len(container.items) <= known < len(container.items)
            return [self._element(container, known if in_range else Symbol(self.writer, index))]
        start, _, step = map(self.symbol, container.items)  # The only index that a range takes is `[::-1]`.
        bounds = start + (self._length(container) - 1) * step, start - step, -step
        return [Group(range, tuple(to_value(self.writer, bound) for bound in bounds))]

    def _target(self, item: Any) -> Reference:
        if not isinstance(self.usable(item), Reference):
            raise self.refuse("Only an array can be changed in place here.")
        return item

    def on_setitem(self, node: Node, target: Any, key: Any, new: Any) -> list[Any]:
        changed = self.writer.apply("index_set", *map(self.value, (self._target(target), key, new)))
        self.path.memory.overwrite(target, changed, node.span)
        return [constant(None)]

    def on_update(self, node: Node, target: Any, new: Any) -> list[Any]:
        old = self.value(self._target(target))
        changed = convert(self.writer, self.value(new), old.type)
        if shape_of(changed.type) != shape_of(old.type) or None in shape_of(old.type):
            changed = self.writer.apply("same_shape", changed, old)
            keep_sizes(self.writer, changed, shape_of(old.type))
        self.path.memory.overwrite(target, changed, node.span)
        return [constant(None)]

    def on_primitive(self, node: Node, *operands: Any) -> list[Any]:
        if node.operation.name in _GROUPS:
            return [Group(_GROUPS[node.operation.name], operands)]
        if Effect.WRITES in node.operation.effects:
            raise self.refuse(f"`{node.operation.name}` changes its operand, and has no form that gives a new value.")
        return [self.apply(node, *operands)]

    def apply(self, node: Node, *operands: Any) -> Any:
        assert isinstance(node.operation, Primitive)
        inputs = [self.value(operand) for operand in operands]
        result = write(self.writer, node.operation, inputs, node.attributes)
        if not isinstance(result.type, ArrayType):
            return self.adopt(result)
        if node.outputs and all(a.type == b.type for a, b in zip(inputs, node.inputs, strict=True)):
            keep_sizes(self.writer, result, shape_of(node.output.type))
        return self.path.memory.hold(node, list(operands), inputs, result)

    def on_python(self, node: Node, *operands: Any) -> list[Any]:
        outputs: list[Value] = []
        if self.keep_output:
            inputs, types = [self.value(each) for each in operands], [output.type for output in node.outputs]
            outputs = emit_many(self.writer, node.operation, inputs, types, **node.attributes).outputs
        else:
            error, message, shown = describe_raise(node)
            inputs = [self.value(self.item(value)) for value in shown]
            self.writer.apply(REQUIRE, constant(False), *inputs, error=error, message=message)
        if _raises(node):
            self.path.narrow()
        return outputs

    def on_call(self, node: Node, *arguments: Any) -> list[Any]:
        old = node.attributes["graph"]
        taken, given = (self._signature(old.name, values) for values in (old.body.parameters, node.outputs))
        key = old, given
        if key not in self.callees:
            self.callees[key] = new = Graph(old.name, Region([Value(each) for each in _numeric_leaves(taken)]))
            inner = _Rewriter(old, new, self.keep_output, self.callees)
            results = inner.function(inner.regroup(taken, iter(new.body.parameters), external=True).items)
            if results is None or not node.outputs:
                values = [placeholder(inner.writer, each) for each in _numeric_leaves(given)]
            else:
                values = inner.ungroup(given, Group(tuple, tuple(results)))
            inner.writer.emit(operations.RETURN, values)
        inputs = self.ungroup(taken, Group(tuple, arguments))
        outputs = emit_many(
            self.writer, operations.CALL, inputs, _numeric_leaves(given), graph=self.callees[key]
        ).outputs
        shares = tuple(each.buffer for each in _references(arguments))
        results = self.regroup(given, iter(outputs), shares=shares).items
        for first, second in itertools.combinations(_references(results), 2):
            first.buffer.overlap(second.buffer)
        return list(results)

    def _signature(self, name: str, values: Sequence[Value]) -> TupleType:
        types = [_settled(value.type) for value in values]
        for value, type_ in zip(values, types, strict=True):
            if type_ is None:
                raise self.refuse(f"`{name}` takes or gives {value.type}. Give it one type and rank on every path.")
        return TupleType(tuple(filter(None, types)))

    def ungroup(self, type_: Type, item: Any) -> list[Value]:
        if isinstance(type_, TupleType):
            return [
                each for pair in zip(type_.items, self.usable(item).items, strict=True) for each in self.ungroup(*pair)
            ]
        return [convert(self.writer, self.value(item), type_)] if is_numeric(type_) else []

    def regroup(self, type_: Type, values: Iterator[Value], **memory: Any) -> Any:
        if isinstance(type_, TupleType):
            items = tuple(self.regroup(each, values, **memory) for each in type_.items)
            return Group(list if type_.is_list else tuple, items)
        if isinstance(type_, ConstantType):
            return Constant(type_, None, type_.value)
        if not is_numeric(type_):
            return Unusable(f"A {type_} cannot be passed to or from a recursive function here.")
        return self.adopt(next(values), **memory)


def _offset(number: Any, amount: Any) -> Any:
    return number if type(amount) is int and amount == 0 else number + amount


def _is_one(step: Any) -> bool:
    return type(step) is int and step == 1


def _numeric_leaves(type_: Type) -> list[Type]:
    if isinstance(type_, TupleType):
        return [leaf for item in type_.items for leaf in _numeric_leaves(item)]
    return [type_] if is_numeric(type_) else []


def _references(items: Sequence[Any]) -> list[Reference]:
    inner = [_references(item.items) if isinstance(item, Group) else [item] for item in items]
    return [each for group in inner for each in group if isinstance(each, Reference)]
