"""Lowers the nodes inside statements so that a statement happens whole or not at all.

Assignments and writes wait until `commit`. Every check before it leaves to the start of the statement, where Python
can run the user's own code and so raise, warn or make a big int itself. Statements whose arrays are still lazy
share one transaction, and so can share a kernel.
"""

import collections
import functools
import operator
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from graphmagic.ir import object_operations as objects
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Operation, Value, Variable, users_in
from graphmagic.ir.nodes import Load, Statement, Store
from graphmagic.ir.object_operations import ObjectOperation
from graphmagic.ir.observed import fields_of
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.types import (
    COMPLEX,
    FLOAT,
    INT,
    ArrayType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
    leaves,
)
from graphmagic.machine.registers import I64, Register, parts
from graphmagic.native.codegen.deferred import Deferred, Small
from graphmagic.native.codegen.scheduler import Scheduler, write_elements
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import Storage
from graphmagic.native.emitting.values import (
    Choice,
    Items,
    Known,
    LoweredValue,
    Memory,
    Scalar,
    arrays_in,
    expect,
    require_native,
)
from graphmagic.native.lowering import limits
from graphmagic.native.objects.dispatch import RULES
from graphmagic.native.ops import reused_operands
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.dispatch import call_numpy, lower_primitive
from graphmagic.native.ops.rules import Write
from graphmagic.passes.decisions import repeats
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import GETITEM, SETITEM
from graphmagic.primitives.scalar_operators import ScalarPrimitive
from graphmagic.primitives.shapes import DIMENSION

_KEEP_OPERANDS = frozenset(
    {objects.NEW_LIST, objects.SET_ITEM, objects.APPEND, objects.PUT, objects.SET_ATTRIBUTE, objects.INITIALISE}
    | {objects.PUT_IF_ABSENT, objects.EVALUATE, objects.MUTATE, objects.CALL_OUT}
)


@dataclass
class Findings:
    """What lowering learns about the statements of an island."""

    in_python: dict[Statement | None, Fallback | None] = field(default_factory=dict)  # With any reason of its own.
    in_numpy: dict[Statement, Fallback] = field(default_factory=dict)  # Native, but for a call to NumPy.
    numbers: dict[Statement, int] = field(default_factory=dict)  # For their marks.
    # The earlier one under whose mark each runs, unless it has its own somewhere.
    fused_with: dict[Statement, Statement | None] = field(default_factory=dict)
    loaded: dict[Variable, None] = field(default_factory=dict)


class Transactions:
    def __init__(self, emitter: Emitter, graph: Graph, findings: Findings) -> None:
        self.emitter, self.function, self.findings = emitter, emitter.function, findings
        self.scheduler = Scheduler(emitter, self._still_needed)
        users = users_in(graph.body)
        limits.require_progress(findings.in_python.values(), len(users))
        self.arithmetic = Arithmetic(emitter, self.scheduler, users)
        self.storages: dict[Variable, Storage] = {}
        self.values: dict[Value, LoweredValue] = {}
        self.uses = collections.Counter({value: len(nodes) for value, nodes in users.items()})
        self.assignments: dict[Variable, tuple[Type, LoweredValue]] = {}
        self.writes: list[Write] = []
        self.nesting = 0  # How many branches and loops inside the current statement enclose this point.
        self.statement: Statement | None = None
        self._charged: tuple[Hashable, Node | None] | None = None
        self._loaded: dict[tuple[Variable, Type], LoweredValue] = {}

    def _still_needed(self) -> list[LoweredValue]:
        return [*self.values.values(), *(value for _, value in self.assignments.values())]

    @property
    def is_in_loop(self) -> bool:
        raise NotImplementedError

    def new_storage(self, variable: Variable) -> Storage:
        raise NotImplementedError

    def storage(self, variable: Variable) -> Storage:
        if variable not in self.storages:
            self.storages[variable] = self.new_storage(variable)
        return self.storages[variable]

    def define(self, value: Value, lowered: LoweredValue) -> None:
        limits.require_room(self.function)
        if self.uses[value]:
            self.values[value] = lowered

    def take(self, value: Value) -> LoweredValue:
        """Return an operand, and forget it after its last use, so that its array need not be stored."""
        if isinstance(value, Constant):
            return self.function.once(value, lambda: self._constant(value.type, value.value))
        self.uses[value] -= 1
        return self.values[value] if self.uses[value] else self.values.pop(value)

    def _constant(self, type_: Type, value: Any) -> LoweredValue:
        require_native(type_)
        if type_ == INT and not I64.lowest <= value <= I64.highest:
            raise Unsupported(reasons.NO_NATIVE_TYPE, "int above 64 bits")
        if isinstance(type_, ScalarType):
            return self.emitter.scalar(type_, value)
        if isinstance(type_, TupleType | RecordType):
            return Items(type_, list(map(self._constant, type_.items, fields_of(value) or value)))
        if isinstance(type_, ArrayType) or hasattr(type_, "cls"):
            self.emitter.counts_common_objects |= isinstance(type_, ArrayType)
            return boxing.unbox(self.emitter, type_, self.emitter.helper(value))
        return Known(value)

    def load(self, node: Load) -> None:
        variable, type_ = node.variable, node.output.type
        self.findings.loaded[variable] = None
        if variable in self.assignments:
            self.define(node.output, self.assignments[variable][1])
            return
        value = self._loaded.get((variable, type_))
        if value is None:
            value = self.storage(variable).read(type_, checked=node.is_checked)
        if variable.private:  # It may be assigned again before the statement ends.
            self.keep_alive(value)
        elif not self.nesting:
            self._loaded[variable, type_] = value
        self.define(node.output, value)

    def keep_alive(self, value: LoweredValue) -> None:
        for owner in self.emitter.retain_owners(value):
            self.emitter.hold(owner)

    def store(self, node: Store) -> None:
        variable, type_ = node.variable, node.inputs[0].type
        require_native(type_)
        if any(getattr(each, "is_list", False) for each in _nested_types(type_)):
            raise Unsupported(reasons.NO_NATIVE_TYPE, "list")
        value = self.take(node.inputs[0])
        if variable.private:
            self.assign_now(self.storage(variable), type_, value)
        elif self.nesting:
            raise Unsupported(reasons.NEEDS_PYTHON, "`:=` inside a conditional expression")
        else:
            self._keep_nan_identity(node.inputs[0], value)
            self.assignments[variable] = type_, value

    def _keep_nan_identity(self, source: Value, value: LoweredValue) -> None:
        """`x is np.nan` and `x in items` can tell one NaN object from another, so Python passes those on itself."""
        is_computed = source.node is not None and isinstance(source.node.operation, ScalarPrimitive)
        is_resumed = source.node is not None and self.emitter.exit is None
        if is_computed or is_resumed:
            return
        if isinstance(value, Scalar) and source.type in (FLOAT, COMPLEX):
            self.emitter.leave_if(_is_nan(value))
        for index, (type_, member) in enumerate(value.members if isinstance(value, Choice) else ()):
            if type_ in (FLOAT, COMPLEX) and source.node and source.node.operation is not operations.DISPATCH:
                self.emitter.leave_if(expect(Choice, value).holds(index) & _is_nan(expect(Scalar, member)))

    def assign_now(self, storage: Storage, type_: Type, value: LoweredValue) -> None:
        value = self.scheduler.stored(value)
        storage.assign(type_, value, self.emitter.retain_owners(value))

    def primitive(self, node: Node) -> None:
        require_native(node.output.type)
        writes = Effect.WRITES in node.operation.effects
        if writes or self.writes:
            self._require_order(node, writes)
        operands = [self.take(value) for value in node.inputs]
        if writes:
            assert self.statement
            is_last = not self.writes and node is self.statement.regions[0].nodes[-1]
            self.emitter.is_last_effect = is_last and self.statement.position.activation.resumable
            self._note_reads(operands[1:], None)
            self.emitter.assigns_arrays |= any(map(arrays_in, operands[1:]))
        try:
            result = lower_primitive(self.arithmetic, node, operands)
        except Unsupported as problem:
            if problem.reason is reasons.MEMORY_ORDER and self.is_in_loop and reused_operands.can_run_alone(node):
                reused_operands.leave_if_any_is_reused(self.emitter, node, operands)
            elif problem.reason is not reasons.NO_KERNEL:
                raise
            if writes and self.writes:  # It can still fail, so it must come first.
                raise Unsupported(reasons.SEVERAL_EFFECTS) from None
            assert self.statement
            if self.statement not in self.findings.in_numpy or any(map(arrays_in, operands)):  # Not a creator.
                self.findings.in_numpy[self.statement] = problem.at(node.span)
            result = call_numpy(self.arithmetic, node, operands)
        value = None if callable(result) else result
        self._charge_for_elements(node, operands, value)
        if callable(result):
            self.writes.append(result)
        self._note_reads(operands, value)
        self.define(node.output, value or Known(None))

    def _charge_for_elements(self, node: Node, operands: list[LoweredValue], result: LoweredValue | None) -> None:
        """A view goes over no elements, and an index only over those that it selects."""
        is_indexing = node.operation is GETITEM or node.operation is SETITEM
        if node.operation is DIMENSION or (node.operation is GETITEM and not arrays_in(operands[1])):
            return
        touched = [result] if isinstance(node.operation, Elementwise) else [*operands[is_indexing:], result]
        for size in {
            array.size.identity: array.size for each in touched for array in arrays_in(each) if array.shape
        }.values():
            if self._charged != (size.identity, self.statement):
                self._charged = size.identity, self.statement
                self.emitter.charge(size)

    def _note_reads(self, operands: list[LoweredValue], result: LoweredValue | None) -> None:
        """Making a view reads nothing."""
        for each in [each for operand in operands for each in arrays_in(operand)]:
            array = each.memory if isinstance(each, Deferred) else each
            is_viewed = isinstance(result, Memory) and isinstance(array, Memory) and result.owner is array.owner
            if isinstance(array, Memory) and not is_viewed and self.emitter.reads is not None:
                self.emitter.reads = None if self.nesting else self.emitter.reads | {array.owner.identity: array.owner}

    def _require_order(self, node: Node, writes: bool) -> None:
        """Writes wait, so nothing after one may read memory."""
        reads_memory = any(isinstance(leaf, ArrayType) for value in node.inputs[writes:] for leaf in leaves(value.type))
        is_view = node.operation.name in ("getitem", "dimension") and not isinstance(node.output.type, ScalarType)
        if (writes and self.nesting) or (
            self.writes and reads_memory and not is_view and node.operation.name != "dimension"
        ):
            raise Unsupported(reasons.SEVERAL_EFFECTS)

    def object_operands(self, node: Node) -> list[LoweredValue]:
        operation = node.operation
        writes = Effect.WRITES in operation.effects
        if (writes and self.nesting) or (self.writes and Effect.READS in operation.effects and not _waits(operation)):
            raise Unsupported(reasons.SEVERAL_EFFECTS)
        operands = [self.take(value) for value in node.inputs]
        for source, operand in zip(node.inputs, operands, strict=True) if operation in _KEEP_OPERANDS else ():
            self._keep_nan_identity(source, operand)
        if is_immediate(node):
            self.compute_everything(operands)
        self.emitter.counts_common_objects = True
        return operands

    def object_operation(self, node: Node) -> None:
        operation, emitter, operands = node.operation, self.emitter, self.object_operands(node)
        writes = Effect.WRITES in operation.effects
        assert self.statement
        emitter.is_last_effect = writes and not self.writes and node is self.statement.body.nodes[-1]
        is_stored = isinstance(operation, ObjectOperation)  # A draw takes a small array as it is.
        result = RULES[operation](
            self.arithmetic, node, *(self.scheduler.all_stored(operands) if is_stored else operands)
        )
        if callable(result):
            self.writes.append(result)
        elif writes:
            emitter.exit = None
        self.define(node.output, Known(None) if callable(result) else result)

    def compute_everything(self, values: list[LoweredValue]) -> None:
        self.scheduler.finish(values)
        self.emitter.settle()

    def _refill_small_array(self) -> None:
        """`state = state + step` on a tiny array writes into the old one, if that is about to be dropped anyway."""
        if len(self.assignments) != 1 or self.writes:
            return
        ((variable, (type_, value)),) = self.assignments.items()
        if not isinstance(value, Small) or value.memory or value.fortran:
            return
        if not isinstance(type_, ArrayType) or not type_.size or self.scheduler.waiting:
            return
        self.emitter.settle()
        is_spare, old = self.storage(variable).spare_array(type_)
        done = self.function.label()
        with self.function.when(is_spare):
            write_elements(old, value.elements)
            self.function.jump(done)
        array = self.scheduler.stored(value)
        self.storage(variable).assign(type_, array, self.emitter.retain_owners(array))
        self.emitter.replace(self.emitter.temporaries.address(self.emitter.temporaries.used - 1), self.function.null)
        self.emitter.temporaries.used -= 1
        self.function.place(done)
        self.assignments = {}

    def commit(self) -> None:
        """Finish every check, and then make the statement's effects."""
        self._refill_small_array()
        self.compute_everything([value for _, value in self.assignments.values()])
        stored = [
            (self.storage(variable), type_, self.scheduler.stored(value))
            for variable, (type_, value) in self.assignments.items()
        ]
        references = [self.emitter.retain_owners(value) for _, _, value in stored]  # All first, for `a, b = b, a`.
        for write in self.writes:
            write()
        for (storage, type_, value), each in zip(stored, references, strict=True):
            storage.assign(type_, value, each)
        self.emitter.release_held()
        self.assignments, self.writes, self._loaded, self.emitter.reads = {}, [], {}, {}

    @contextmanager
    def nested(self, node: Node) -> Iterator[None]:
        """Enter control flow inside a statement. What it reads from outside is computed before it."""
        inner = [each for region in node.regions for each in region.walk()]
        read = [self.values[value] for each in inner for value in each.inputs if value in self.values]
        loads = [each.variable for each in inner if isinstance(each, Load)]
        read += [self.assignments[variable][1] for variable in loads if variable in self.assignments]
        if self.nesting:
            self.scheduler.finish()  # A `return` could skip what is still waiting.
        self.scheduler.store([array for value in read for array in arrays_in(value)])
        self.emitter.settle()
        waiting, self.scheduler.waiting = self.scheduler.waiting, {}
        repeated, self.nesting = self.emitter.may_repeat, self.nesting + 1
        self.emitter.may_repeat |= repeats(node)
        yield
        self.emitter.may_repeat, self.nesting = repeated, self.nesting - 1
        self.scheduler.waiting = waiting


def _waits(operation: Operation) -> bool:
    return isinstance(operation, ObjectOperation) and operation.is_assignment


def is_immediate(node: Node) -> bool:
    """Say whether a node changes an object at once, so that nothing after it in its statement may fail."""
    is_on_objects = node.operation in RULES or node.operation in (objects.CALL_OUT, objects.APPEND_TEXT)
    return is_on_objects and Effect.WRITES in node.operation.effects and not _waits(node.operation)


def _is_nan(scalar: Scalar) -> Register:
    return functools.reduce(operator.or_, [part.is_nan() for part in parts(scalar.number)])


def _nested_types(type_: Type) -> Iterator[Type]:
    for member in type_.members:
        yield member
        for item in getattr(member, "items", ()):
            yield from _nested_types(item)
