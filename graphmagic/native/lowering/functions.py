"""What the native functions of an island have in common, and those that stand for its recursive calls."""

from collections.abc import Callable, Iterable

from graphmagic.ir import reasons
from graphmagic.ir.graph import Graph, Variable
from graphmagic.ir.islands import Island
from graphmagic.ir.nodes import Call
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ConstantType, has_records
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import I64, POINTER, Register
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting import emitter as context
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import SharedStorage, Storage
from graphmagic.native.emitting.values import from_words, owners, to_words, word_kinds
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.lowering.control import ControlFlow, InlinedCall
from graphmagic.native.lowering.exits import CALLS, EXIT, FIRST_OUTPUT, Cause, Exit
from graphmagic.native.lowering.lowered import Lowered
from graphmagic.native.runtime import objects


def items_of(list_: Register) -> Register:
    return (list_ + inside.LIST_ITEMS).load(POINTER)


class Lowering(ControlFlow):
    def __init__(self, function: Function, shared: Register, graph: Graph, island: Island, lowered: Lowered) -> None:
        super().__init__(Emitter(function, shared, lowered.helpers), graph, lowered.findings)
        self.island, self.lowered = island, lowered
        self.body, self.prologue = function.label(), function.label()
        function.jump(self.prologue)  # It is written last, when the variables are known.
        function.place(self.body)

    def is_input(self, variable: Variable) -> bool:
        return variable.place is not None and self.island.inputs.get(variable.place) is variable

    def new_storage(self, variable: Variable) -> Storage:
        if variable in self.island.shared_with_calls and not self.is_input(variable):
            return SharedStorage(self.emitter, variable, self.lowered.shared)
        return Storage(self.emitter, is_input=self.is_input(variable))

    def input_pointer(self, variable: Variable, offset: int = 0) -> Register:
        inputs = (self.emitter.context + context.INPUTS).load(POINTER)
        return (inputs + 8 * (self.lowered.slot_of(variable) + offset)).load(POINTER)

    def report_needs(self) -> None:
        self.lowered.calls_python |= self.emitter.calls_python
        self.lowered.conditions |= self.emitter.conditions
        self.lowered.owns_objects |= self.emitter.owns_objects
        self.lowered.kernels += self.emitter.kernels
        self.lowered.kernel_ir += self.emitter.kernel_ir
        self.lowered.writes_early |= self.emitter.writes_early
        self.lowered.assigns_arrays |= self.emitter.assigns_arrays

    def publish(self, variables: Iterable[Variable], put: Callable[[int, Register], None], views: Register) -> None:
        """Call `put` with each slot of the outputs that has changed, and a new reference to its value."""
        function = self.function
        for variable in variables:
            if not (storage := self.storages[variable]).is_ever_assigned:
                continue
            slot = FIRST_OUTPUT + self.lowered.slot_of(variable)
            self.lowered.members[variable] = {member.tag: member.type for member in storage.members.values()}
            with function.when(storage.is_changed.get()):
                for member in storage.members.values():
                    with storage.holding(member) as value:
                        put(slot, boxing.box(self.emitter, value, views))
                        if has_records(member.type):
                            put(slot + 1, function.call("py.PyLong_FromLongLong", POINTER, member.tag))

    def number_exits(self, labels: dict[Exit, str], on_exit: Callable[[Exit], None]) -> Register:
        """Lead all exits to one block, and return the number of the one that was taken."""
        function = self.function
        number, common = Slot(function, I64), function.label()
        for exit_, label in labels.items():
            function.place(label)
            number.set(len(self.lowered.exits))
            self.lowered.exits.append(exit_)
            on_exit(exit_)
            function.jump(common)
        function.place(common)
        return number.get()

    def release_everything(self) -> None:
        for table in self.emitter.temporaries, self.emitter.variables:
            self.emitter.release(table, table.size)

    def read_inputs(self) -> None:
        for variable, storage in self.storages.items():
            if self.is_input(variable) and not isinstance(type_ := self.island.entry_types[variable], ConstantType):
                storage.write(type_, boxing.unbox(self.emitter, type_, self.input_pointer(variable)))

    def call_graph(self, node: Call) -> None:
        graph, function = node.graph, self.function
        if self.assignments.keys() & self.island.shared_with_calls:  # The callee would read the old value.
            raise Unsupported(reasons.SEVERAL_EFFECTS)
        names, self.emitter.reads = self.lowered.function_names, None
        is_new = graph not in names
        name = names.setdefault(graph, f"function{len(names)}")
        if is_new:
            _RecursiveLowering.write(name, graph, node, self.island, self.lowered)
        arguments = [self.scheduler.stored(self.take(value)) for value in node.inputs]
        self.compute_everything([])
        self.emitter.own_what_is_borrowed()
        kinds = word_kinds(node.output.type) if node.outputs else []
        result, budget = function.buffer(8 * len(kinds)), self.emitter.context + context.BUDGET
        budget.store(self.emitter.budget.get())
        words = [word for argument in arguments for word in to_words(argument)]
        status = function.call(name, I64, self.emitter.context, self.depth() - max(1, len(self.calls)), result, *words)
        self.emitter.budget.set(budget.load(I64))
        self.emitter.mark()
        with function.when(status.differs(0), rarely=True):
            function.jump_if(status.equals(Cause.INTERRUPT.value), self._interrupted())
            if is_resumable := bool(node.activation and node.activation.resumable):
                function.jump_if(
                    status.equals(Cause.UNWOUND.value), self.exit_label(Exit(Cause.UNWOUND, self.statement))
                )
            self.emitter.leave_if(function.flag(True))
        self.emitter.exit = None if is_resumable else self.emitter.exit
        for output in node.outputs:
            loaded = [(result + 8 * index).load(kind) for index, kind in enumerate(kinds)]
            self.define(output, value := from_words(output.type, iter(loaded)))
            for owner in owners(value):
                self.emitter.hold(owner)

    def depth(self) -> Register:
        return self.emitter.setting(context.DEPTH)


class _RecursiveLowering(Lowering):
    """A function that calls itself. It returns 0, or the cause for which it has left.

    A formula changes nothing, so any fault in it leaves from the outermost call. Any other function that has begun
    adds its variables and its exit to the CALLS among the outputs, and so does each of its callers.
    """

    @staticmethod
    def write(name: str, graph: Graph, call: Call, island: Island, lowered: Lowered) -> None:
        kinds = [kind for parameter in graph.body.parameters for kind in word_kinds(parameter.type)]
        function = lowered.module.function(name, I64, [POINTER, I64, POINTER, *kinds])
        _RecursiveLowering(function, function.parameters[0], graph, island, lowered).write_body(graph, call)

    def write_body(self, graph: Graph, call: Call) -> None:
        function, emitter = self.function, self.emitter
        with function.on_entry():
            emitter.marks = (emitter.context + context.MARKS).load(POINTER)
        self.unbegun = {cause: function.label() for cause in (Cause.FAULT, Cause.INTERRUPT)}
        self.labels: dict[Exit, str] = {}
        emitter.exit, self.is_atomic = self.unbegun[Cause.FAULT], True
        emitter.leave_if((self.depth() < 0) | (function.buffer(8).to(I64) < emitter.setting(context.FLOOR)))
        words = iter(function.parameters[3:])
        for parameter in graph.body.parameters:
            self.define(parameter, from_words(parameter.type, words))
        self.poll(sum(1 for _ in graph.body.walk()))
        assert call.activation
        self.is_atomic = not call.activation.resumable
        self.nesting = int(self.is_atomic)
        frame = InlinedCall(call.activation, Storage(emitter), function.label())
        self.calls.append(frame)
        self.region(graph.body)
        function.place(frame.end)
        for output in call.outputs:
            assert frame.result
            emitter.retain_owners(result := frame.result.read(output.type))
            for index, word in enumerate(to_words(result)):
                (function.parameters[2] + 8 * index).store(word)
        (emitter.context + context.BUDGET).store(emitter.budget.get())
        self._write_exits()
        function.place(self.prologue)
        emitter.temporaries.initialise()
        emitter.variables.initialise()
        emitter.budget.set(emitter.setting(context.BUDGET))
        self.read_inputs()
        function.jump(self.body)
        self.report_needs()

    def _write_exits(self) -> None:
        function, status, end = self.function, Slot(self.function, I64, 0), self.function.label()
        function.jump(end)
        for cause, label in self.unbegun.items():
            function.place(label)
            status.set(cause.value)
            function.jump(end)
        if self.labels:
            number = self.number_exits(self.labels, lambda exit_: None)
            own = [each for each in self.storages if not each.place and not each.private]
            self.publish(own, self._note, function.null)
            self._note(EXIT, function.call("py.PyLong_FromLongLong", POINTER, number))
            status.set(Cause.UNWOUND.value)
        function.place(end)
        self.release_everything()
        function.finish(status.get())

    def _note(self, slot: int, new: Register) -> None:
        objects.note_output(self.function, items_of(self.emitter.outputs) + 8 * CALLS, slot, new)

    def exit_label(self, exit_: Exit) -> str:
        return self.labels.setdefault(exit_, self.function.label()) if exit_.statement else self.unbegun[exit_.cause]

    def depth(self) -> Register:
        return self.function.parameters[1]

    def count_lap(self) -> None:
        (self.emitter.context + context.INNER_LAPS).store(self.emitter.setting(context.INNER_LAPS) + 1)
