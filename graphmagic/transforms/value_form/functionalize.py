"""The value form: a graph without variables, jumps or mutation, which grad, vmap and export work on.

It has pure primitives, `if`, `loop` and `call`. Only numbers and arrays pass through the last three.
"""

import collections
import functools
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Region, Value, Variable
from graphmagic.ir.nodes import Call, Load, Python, Store, fallbacks_in
from graphmagic.ir.types import BOOL, ConstantType, ScalarType, TupleType, is_numeric, shape_of
from graphmagic.primitives.failures import REQUIRE
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import to_value
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.aliases import Buffer, PythonObject, Reference, Unusable
from graphmagic.transforms.value_form.control import (
    add_again,
    add_with_outputs,
    common_type,
    convert,
    keep_sizes,
    placeholder,
)
from graphmagic.transforms.value_form.dead_code import remove_dead_code
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.items import numeric_leaves
from graphmagic.transforms.value_form.iteration import Iteration
from graphmagic.transforms.value_form.paths import Group, Item, Status
from graphmagic.transforms.value_form.raising import describe_raise
from graphmagic.transforms.value_form.replay import blaming, blank_copy

_GROUPS = {each.__name__: each for each in (tuple, list, slice, range, enumerate, zip, reversed, itertools.product)}
_JUMPS = (operations.BREAK, operations.CONTINUE, operations.RETURN)


def to_value_form(graph: Graph, *, keep_output: bool = False, changeable: Sequence[int] = ()) -> Graph:
    """Return a new graph with the same parameters and results. With `keep_output`, Python still prints and raises.

    The function may write to the parameters at the positions `changeable`, which must not share memory with others.
    The new graph then ends with a `setitem` for each one that it changes.
    """
    passing = (reasons.RAISE, reasons.OUTPUT) if keep_output else (reasons.RAISE,)
    if problems := [(each.span, each.message) for each in fallbacks_in(graph) if each.reason not in passing]:
        raise TransformError(*((span, f"This falls back to Python. {sentence}") for span, sentence in problems))
    new = blank_copy(graph)
    rewriter = _Rewriter(graph, new, keep_output, {})
    parameters = new.body.parameters
    arguments = [rewriter.adopt(value, external=index not in changeable) for index, value in enumerate(parameters)]
    results = [rewriter.value(item) for item in rewriter.function(arguments) or []]
    for index in changeable if rewriter.path.statuses else ():
        if (
            isinstance(arguments[index], Reference)
            and (last := rewriter.value(arguments[index])) is not parameters[index]
        ):
            rewriter.writer.apply("setitem", parameters[index], constant(...), last)
    rewriter.writer.emit(operations.RETURN, results)
    return remove_dead_code(new)


def _flat(region: Region) -> list[Node]:
    return [
        inner
        for node in region.nodes
        for inner in (_flat(node.regions[0]) if node.operation is operations.STATEMENT else [node])
    ]


def _raises(node: Node) -> bool:
    return isinstance(node, Python) and node.fallback.reason is reasons.RAISE


def _always_jumps(nodes: list[Node]) -> bool:
    if nodes and nodes[-1].operation is operations.IF:
        return all(_always_jumps(_flat(region)) for region in nodes[-1].regions)
    return bool(nodes) and nodes[-1].operation in _JUMPS


def _loads(region: Region) -> collections.Counter[Variable]:
    return collections.Counter(node.variable for node in region.walk() if isinstance(node, Load))


@dataclass
class _Callee:
    graph: Graph
    buffers: Sequence[Buffer | None]  # The memory of each result, as the callee knows it.


class _Rewriter(Iteration):
    """Runs the old graph abstractly, and writes the new one as it goes."""

    def __init__(self, old: Graph, new: Graph, keep_output: bool, callees: dict[Hashable, _Callee]) -> None:
        super().__init__(GraphWriter(new))
        self.old, self.keep_output, self.callees = old, keep_output, callees
        self.items: dict[Value, Any] = {}
        self.loads = _loads(old.body)
        self.function_region, self.locals = old.body, set(self.loads)
        self.owner: Node | None = None  # The node that a `yield` gives its values to.

    def item(self, value: Value) -> Any:
        return self.adopt(value, external=True) if isinstance(value, Constant) else self.items[value]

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

    def yielding(self, owner: Node, region: Region, *arguments: Item) -> None:
        """Run a region, and leave what it yields in the owner's slot."""
        outer, self.owner = self.owner, owner
        self.items.update(zip(region.parameters, arguments, strict=True))
        self.block(_flat(region))
        self.owner = outer

    def taken(self, key: Any) -> Sequence[Any]:
        return self.usable(self.path.slots.pop(key, Group(tuple, ()))).items

    def on_yield(self, node: Node, *items: Item) -> None:
        self.path.slots[self.owner] = Group(tuple, items)

    def on_load(self, node: Load) -> list[Item]:
        variable, type_ = node.variable, node.output.type
        if isinstance(type_, ConstantType):
            return [Constant(type_, None, type_.value)]
        is_bound = self.path.slots.get((variable, BOOL))
        if node.is_checked and is_bound and not isinstance(is_bound, Constant):
            message = f"cannot access local variable {variable.name!r} where it is not associated with a value"
            self.writer.apply(REQUIRE, self.value(is_bound), error="UnboundLocalError", message=message)
        return [self.path.slots.get(variable, Unusable(f"`{variable.name}` has no value inside the function."))]

    def on_store(self, node: Store, item: Item) -> None:
        if (variable := node.variable) in self.loads:
            # Where this joins a path without the variable, the flag gets a placeholder, which is False.
            self.path.slots |= {variable: item, (variable, BOOL): constant(True)}

    def on_if(self, node: Node, test: Item) -> Sequence[Item]:
        self.fork(self.value(test), *(functools.partial(self.yielding, node, region) for region in node.regions))
        return self.taken(node)

    def on_dispatch(self, node: Node, item: Item) -> Sequence[Item]:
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

    def on_return(self, node: Node, *items: Item) -> None:
        self.path.slots = {key: item for key, item in self.path.slots.items() if key not in self.locals}
        self.path.slots[self.function_region] = Group(tuple, items)
        self.path.narrow(Status.RETURNING)

    def on_inline(self, node: Node) -> Sequence[object]:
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

    def on_loop(self, node: Node, *first: Item) -> Sequence[Any]:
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

    def on_for(self, node: Node, sequence: Item, first: Item | None = None) -> None:
        body, length = node.regions[0], self.length(sequence)

        def iteration(index: Any) -> None:
            self.items[body.parameters[0]] = self.element(sequence, index)
            self.block(_flat(body))
            self.end_iteration()

        def counted() -> None:
            index = self.symbol(self.path.slots[body])
            self.path.slots[body] = to_value(self.writer, index + 1)
            iteration(index)

        if self.has_tuple(sequence) and type(length) is int:  # Its items may differ in type.
            for index in range(length):
                self.if_running(functools.partial(iteration, index))
        else:
            self.path.slots[body] = first or constant(0)
            self.repeat(lambda: to_value(self.writer, self.symbol(self.path.slots[body]) < length), counted)
            del self.path.slots[body]
        self._otherwise(node)

    def on_choose(self, node: Node, test: Item, *choices: Item) -> list[Item]:
        common = common_type(*(self.value(choice).type for choice in choices))
        if not isinstance(common, ScalarType):
            return [self.either(self.value(test), lambda: choices[0], lambda: choices[1])]
        values = [convert(self.writer, self.value(choice), common) for choice in choices]
        return [self.writer.apply("choose", self.value(test), *values)]

    def on_field(self, node: Node, group: Item) -> list[Any]:
        return [self.usable(group).items[node.attributes["index"]]]

    def _target(self, item: Any) -> Reference:
        if not isinstance(self.usable(item), Reference):
            raise self.refuse("Only an array can be changed in place here.")
        return item

    def _scatter(self, name: str, node: Node, target: Any, key: Item, new: Item) -> list[Item]:
        changed = self.writer.apply(name, *map(self.value, (self._target(target), key, new)))
        self.path.memory.overwrite(self._target(target), changed, node.span)
        return [constant(None)]

    on_setitem = functools.partialmethod(_scatter, "index_set")
    on_add_at = functools.partialmethod(_scatter, "index_add")

    def on_into(self, node: Node, target: Item, *operands: Item) -> list[Item]:
        result = self.writer.apply(node.attributes["ufunc"], *map(self.value, operands))
        return self._scatter("index_set", node, target, constant(...), result)

    def on_update(self, node: Node, target: Item, new: Item) -> list[Item]:
        old = self.value(self._target(target))
        changed = convert(self.writer, self.value(new), old.type)
        if shape_of(changed.type) != shape_of(old.type) or None in shape_of(old.type):
            changed = self.writer.apply("same_shape", changed, old)
            keep_sizes(self.writer, changed, shape_of(old.type))
        self.path.memory.overwrite(self._target(target), changed, node.span)
        return [constant(None)]

    def on_primitive(self, node: Node, *operands: Item) -> list[Item]:
        if node.operation.name in _GROUPS:
            return [Group(_GROUPS[node.operation.name], operands)]
        if Effect.WRITES in node.operation.effects:
            raise self.refuse(f"`{node.operation.name}` changes its operand, and has no form that gives a new value.")
        return [self.apply(node, *operands)]

    def on_box(self, node: Node, *operands: Item) -> list[Item]:
        """Only Python may use the result. Were a primitive to, its gradient would be lost without a word."""
        sentence = "This needs an object that only Python holds."
        if not self.keep_output:
            return [PythonObject(sentence, operands[0] if len(operands) == 1 else None)]
        inputs = [each.held if isinstance(each, PythonObject) else self.value(each) for each in operands]
        return [PythonObject(sentence, output) for output in add_again(self.writer, node, inputs)]

    def on_python(self, node: Python, *operands: Item) -> list[Item]:
        outputs = self.on_box(node, *operands)
        if not self.keep_output:
            numbers = [self._number_in(each) for each in operands]
            error, message, shown = describe_raise(node, numbers)
            self.writer.apply(REQUIRE, constant(False), *shown, error=error, message=message)
        if _raises(node):
            self.path.narrow()
        return outputs

    def _number_in(self, item: object) -> Value | None:
        item = item.held if isinstance(item, PythonObject) else item
        found = self.path.memory.read(item) if isinstance(item, Reference) else item
        return found if isinstance(found, Value) and is_numeric(found.type) else None

    def on_call(self, node: Call, *arguments: Item) -> list[Any]:
        old, passed = node.graph, Group(tuple, arguments)
        taken, given = (self.signature(old.name, values) for values in (old.body.parameters, node.outputs))
        callee = self.callees.get((old, given)) or self._rewrite_callee(old, taken, given)
        inputs = self.ungroup(taken, passed)
        outputs = add_with_outputs(self.writer, Call(inputs, graph=callee.graph), numeric_leaves(given))
        results = self.regroup(given, iter(outputs))
        pairs = zip(self.numeric_items(given, results), callee.buffers, strict=True)
        arrays = [(item.buffer, inner) for item, inner in pairs if isinstance(item, Reference) and inner]
        for buffer, inner in arrays:
            for argument in self.numeric_items(taken, passed) if inner.external else ():
                if isinstance(argument, Reference):
                    buffer.share_with(argument.buffer)
        for (first, inner), (second, other) in itertools.combinations(arrays, 2):
            if inner.may_be(other):
                first.overlap(second)
        return list(results.items)

    def _rewrite_callee(self, old: Graph, taken: TupleType, given: TupleType) -> _Callee:
        new, types = Graph(old.name, Region([Value(each) for each in numeric_leaves(taken)])), numeric_leaves(given)
        new.backward = old.backward
        # Until it is finished, a recursive call must assume that its results share memory with everything.
        callee = self.callees[old, given] = _Callee(new, [Buffer(external=True)] * len(types))
        inner = _Rewriter(old, new, self.keep_output, self.callees)
        results = inner.function(inner.regroup(taken, iter(new.body.parameters), external=True).items)
        if results is None or not given.items:
            inner.writer.emit(operations.RETURN, [placeholder(inner.writer, each) for each in types])
            return callee
        whole = Group(tuple, tuple(results))
        inner.writer.emit(operations.RETURN, inner.ungroup(given, whole))
        callee.buffers = [getattr(item, "buffer", None) for item in inner.numeric_items(given, whole)]
        return callee
