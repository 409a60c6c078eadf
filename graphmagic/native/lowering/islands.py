"""Lowers a whole island to one native function, with its entries from Python and its exits back to it."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from graphmagic.fusion.planner import Kernel
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import is_cursor
from graphmagic.ir.graph import Graph, Region, Variable
from graphmagic.ir.islands import Island
from graphmagic.ir.locks import cached_property
from graphmagic.ir.nodes import Call, Python, Statement
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.types import UNKNOWN, ConstantType, Type
from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import I32, I64, POINTER, Register
from graphmagic.native.emitting import boxing, polling
from graphmagic.native.emitting import emitter as context
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import SharedStorage, SharedVariables, Storage
from graphmagic.native.emitting.values import from_words, owners, to_words, word_kinds
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.linking.linker import Needs, needs_of
from graphmagic.native.lowering.call_outs import CallOuts, Outside
from graphmagic.native.lowering.control import ControlFlow, InlinedCall, NotNative
from graphmagic.native.lowering.exits import CALLS, EXIT, FIRST_OUTPUT, GRAVEYARD, STEPS, WORK_DONE, Cause, Exit
from graphmagic.native.lowering.transactions import Findings
from graphmagic.native.runtime import interpreter_lock, launcher, memory, objects, stack
from graphmagic.native.runtime.support import add_reference
from graphmagic.passes.decisions import needs_python
from graphmagic.passes.independence import independent_axes

ENTRY = "island"


@dataclass
class Lowered:
    """The native function is `island(entry, mask, threads, depth, most_steps, inputs, outputs, helpers, poll, views)`.

    `inputs` has two items for each of `variables`: its value, and the tag of its type, or 0 if native code does not
    get it. From FIRST_OUTPUT on, `outputs` gets the same two items for each variable that changed.
    """

    module: Module = field(default_factory=Module)
    findings: Findings = field(default_factory=Findings)
    helpers: list[object] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    members: dict[Variable, dict[int, Type]] = field(default_factory=dict)
    # For each entry, the types that it takes for each variable, by tag. Tag 0 is there if any value will do.
    entries: list[dict[Variable, dict[int, Type]]] = field(default_factory=list)
    entry_after: dict[Statement | None, int] = field(default_factory=dict)
    conditions: set[Callable[[], bool]] = field(default_factory=set)
    independent_axes: dict[Variable, int] | None = None  # Then its shares run without the interpreter's lock.
    kernels: int = 0
    kernel_ir: list[Kernel] = field(default_factory=list)
    calls_python: bool = False
    writes_early: bool = False  # Before the last check, which is only safe if warnings do not raise.
    assigns_arrays: bool = False  # As opposed to numbers. It then relies on addresses to tell which arrays overlap.
    function_names: dict[Graph, str] = field(default_factory=dict)  # Of the recursive functions.
    shared: SharedVariables = field(default_factory=SharedVariables)
    owns_objects: bool = False
    outside: Outside | None = None  # If it calls any Python code.

    @property
    def is_scalar(self) -> bool:
        """Then nothing in it can be slower than Python, but for entering and leaving it."""
        return not self.kernels and not self.calls_python and not self.outside

    @property
    def stack_for_calls(self) -> int:
        """The most that it needs below its own frame, or below a recursive one that has passed its test."""
        frames = {name: function.frame_bytes for name, function in self.module.functions.items() if name != ENTRY}
        recursive = [frames.pop(name) for name in self.function_names.values()]
        launches = Needs.KERNEL_STACK in _needs_of_all(self.module.declarations)
        return (
            2 * max(recursive, default=0)
            + max(frames.values(), default=0)
            + launches * launcher.STACK_BYTES
            + stack.FOR_CALLS
        )

    def skip_optimising(self) -> None:
        """For an island whose time is all in its kernels. The code around them then compiles several times faster."""
        self.module.functions[ENTRY].hints = "noinline optnone"

    def slot_of(self, variable: Variable) -> int:
        if variable not in self.variables:
            self.variables.append(variable)
        return 2 * self.variables.index(variable)


def lower(island: Island, dead_after_return: frozenset[str] = frozenset()) -> Lowered:
    """Statements with no native form are left to Python, and listed in the findings."""
    statements = _root_statements(island.graph.body)
    in_python: dict[Statement | None, Fallback | None] = {
        node: _limit_in(node) for node in statements if needs_python(node)
    }
    while True:
        lowered = Lowered(findings=Findings(dict(in_python)))
        try:
            _IslandLowering(island, lowered, dead_after_return).write()
        except NotNative as failure:
            in_python[failure.statement] = failure.fallback
        else:
            return lowered


def _needs_of_all(symbols: Iterable[str]) -> Needs:
    return functools.reduce(operator.or_, map(needs_of, symbols), Needs.NOTHING)


def _limit_in(statement: Statement) -> Fallback | None:
    """Python's own run of a statement says why it falls back, unless it was inlining that reached a limit."""
    fallbacks = (node.fallback for node in statement.walk() if isinstance(node, Python))
    limit = next((each for each in fallbacks if each.reason is reasons.LIMIT), None)
    return limit and Unsupported(limit.reason, limit.subject).at(statement.span)


def _root_statements(region: Region) -> list[Statement]:
    found = []
    for node in region.nodes:
        if isinstance(node, Statement):
            found.append(node)
        if node.operation is not operations.INLINE:
            found += [statement for inner in node.regions for statement in _root_statements(inner)]
    return found


def _items_of(list_: Register) -> Register:
    return (list_ + inside.LIST_ITEMS).load(POINTER)


class _Lowering(ControlFlow):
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
                        if boxing.has_records(member.type):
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


class _RecursiveLowering(_Lowering):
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
        objects.note_output(self.function, _items_of(self.emitter.outputs) + 8 * CALLS, slot, new)

    def exit_label(self, exit_: Exit) -> str:
        return self.labels.setdefault(exit_, self.function.label()) if exit_.statement else self.unbegun[exit_.cause]

    def depth(self) -> Register:
        return self.function.parameters[1]


class _IslandLowering(_Lowering):
    def __init__(self, island: Island, lowered: Lowered, dead_after_return: frozenset[str]) -> None:
        function = lowered.module.function(ENTRY, None, [*[I64] * 5, *[POINTER] * 5], exported=True)
        super().__init__(function, function.buffer(context.CONTEXT_BYTES), island.graph, island, lowered)
        self.emitter.views = function.parameters[9]
        self.labels: dict[Exit, str] = {}
        self.only_computes = False  # Then it lets go of the interpreter's lock even on one thread.
        self.resumptions: list[tuple[str, dict[Variable, Type]]] = [(self.body, island.entry_types | island.head_types)]
        self.dead_after_return = {
            variable for name, variable in island.root.variables.items() if name in dead_after_return
        }

    @cached_property
    def call_outs(self) -> CallOuts:  # type: ignore[override]
        self.lowered.outside = Outside(self.island.exposed)
        return CallOuts(self.emitter, self.lowered.outside)

    def exit_label(self, exit_: Exit) -> str:
        return self.labels.setdefault(exit_, self.function.label())

    def hand_to_python(self, statement: Statement) -> None:
        self.function.jump(self.exit_label(Exit(Cause.PYTHON, statement)))
        after = statement.after
        if after is not None and self.loops:
            self.lowered.entry_after[statement] = len(self.resumptions)
            self.resumptions.append((self.function.label(), self.island.entry_types | after))
            self.function.place(self.resumptions[-1][0])

    def write(self) -> None:
        if axes := independent_axes(self.island):
            self.emitter.end_of_sharing = self.exit_label(
                Exit(Cause.INTERRUPT, self.island.statements[0], at_head=True)
            )
        for statement in self.island.statements:
            self.region(Region([], [statement]))
            if statement in self.findings.in_python:
                break
        self.commit()
        self.function.jump(self.exit_label(Exit(Cause.FINISHED)))
        if axes:
            self._allow_sharing(axes)
        for variable in self.lowered.shared.members:
            storage = self.storage(variable)
            assert isinstance(storage, SharedStorage)
            storage.catch_up()
        self._write_prologue()
        if self.lowered.outside:
            calls_numpy = self.lowered.calls_python or self.emitter.calls_python
            self.call_outs.write_detours(self.storages, 2 * len(self.lowered.variables), calls_numpy=calls_numpy)
        self._write_exits()
        self.report_needs()

    def _allow_sharing(self, axes: dict[Variable, int]) -> None:
        """Only if the code so far needs nothing of the interpreter's. `poll` takes its lock back."""
        functions = self.lowered.module.functions.values()
        needs = _needs_of_all(
            symbol for function in functions if function.name != "poll" for symbol in function.symbols
        )
        if Needs.LOCK not in needs and not self.emitter.counts_common_objects and not self.findings.in_python:
            self.lowered.independent_axes = axes
            self.only_computes = Needs.OWN_ARRAYS not in needs and not self.emitter.calls_python

    def _real_variables(self) -> list[Variable]:
        return [variable for variable in self.storages if not variable.private and not self.is_input(variable)]

    def _write_prologue(self) -> None:
        function, emitter, shared = self.function, self.emitter, self.emitter.context
        entry, mask, threads, depth, most_steps, inputs, outputs, helpers, poll, _ = function.parameters
        function.place(self.prologue)
        fields = {context.MASK: mask, context.THREADS: threads, context.DEPTH: depth, context.POLL: poll}
        fields |= {context.OUTPUTS: outputs, context.COLLECTS: function.word(0)}
        for offset, value in (
            fields | {context.INPUTS: _items_of(inputs), context.HELPERS: _items_of(helpers)}
        ).items():
            (shared + offset).store(value)
        function.call("c.memset", POINTER, shared + context.POOL, function.constant(I32, 0), memory.POOL_BYTES)
        clear_tables, read_variables = function.label(), function.label()
        function.jump(clear_tables)  # Reading the variables may still add to the tables.
        function.place(read_variables)
        polling.start(emitter)
        if self.island.uses_objects:
            polling.pause_collector(shared)
        if self.lowered.function_names:
            room, here = function.call(stack.ROOM, I64), function.buffer(8).to(I64)
            (shared + context.FLOOR).store(here - room + self.lowered.stack_for_calls)
        self.most_steps.set(most_steps)
        self.read_inputs()
        self.lowered.entries = [self._accepted(types) for _, types in self.resumptions]
        for variable in self._real_variables():
            offered = [entry.get(variable, {}) for entry in self.lowered.entries]
            storage, tags = self.storages[variable], {tag for each in offered for tag in each} - {0}
            if tags:
                storage.tag.set(function.call("py.PyLong_AsLongLong", I64, self.input_pointer(variable, 1)))
            for member in [member for member in storage.members.values() if member.tag in tags]:
                with function.when(storage.tag.get().equals(member.tag)):
                    given = boxing.unbox(emitter, member.type, self.input_pointer(variable))
                    storage.write(member.type, given)
                    storage.own(emitter.retain_owners(given))
            if tags and self.lowered.outside:  # Python code must find an object gone once its variable has moved on.
                given_none = add_reference(emitter.lasting(None))
                function.call("py.PyList_SetItem", I32, inputs, self.lowered.slot_of(variable), given_none)
        if self.lowered.independent_axes:
            only_computes = function.flag(self.only_computes)
            interpreter_lock.let_go_if(only_computes | threads.equals(0), shared + context.THREAD_STATE)
        function.switch(
            entry, {number: label for number, (label, _) in enumerate(self.resumptions) if number}, self.body
        )
        function.place(clear_tables)
        emitter.temporaries.initialise()
        emitter.variables.initialise()
        if self.lowered.shared.members:
            self._shared_words = function.buffer(8)
            self._clearing = function.bookmark()
            (shared + context.SHARED).store(self._shared_words)
        function.jump(read_variables)

    def _accepted(self, types: dict[Variable, Type]) -> dict[Variable, dict[int, Type]]:
        """Native code needs the variables that it reads, and the cursors of the loops that it is in."""
        accepted = {}
        for variable in self._real_variables():
            is_read = variable in self.findings.loaded or is_cursor(variable.name)
            type_ = types.get(variable, UNKNOWN) if is_read and variable.place else UNKNOWN
            if type_ != UNKNOWN:
                storage = self.storages[variable]
                accepted[variable] = {
                    storage.member(each).tag if _is_native(each) else 0: each for each in type_.members
                }
                self.lowered.slot_of(variable)
        return accepted

    def _forget_the_dead(self, exit_: Exit) -> None:
        for variable, storage in self.storages.items() if exit_.cause is Cause.RETURNED else ():
            if variable in self.dead_after_return:
                storage.is_changed.set(0)

    def _write_exits(self) -> None:
        function, emitter = self.function, self.emitter
        number = self.number_exits(self.labels, self._forget_the_dead)
        if self.lowered.independent_axes:
            interpreter_lock.take_back(emitter.context + context.THREAD_STATE)

        def put(index: int, pointer: Register) -> None:
            function.call("py.PyList_SetItem", I32, emitter.outputs, index, pointer)

        put(EXIT, function.call("py.PyLong_FromLongLong", POINTER, number))
        work = polling.work_done(emitter.context, emitter.budget.get())
        put(WORK_DONE, function.call("py.PyLong_FromLongLong", POINTER, work))
        put(STEPS, function.call("py.PyLong_FromLongLong", POINTER, self.steps.get()))
        self.publish(self._real_variables(), put, emitter.views)
        self.release_everything()
        if self.lowered.shared.members:
            self._release_shared_variables()
        if emitter.owns_objects or self.lowered.owns_objects or self.lowered.shared.members:
            function.call("memory.drain", None, emitter.context + context.POOL, 0, memory.POOL_SLOTS)
        if emitter.counts_common_objects or self.island.uses_objects:
            with function.when(emitter.graveyard.load(I64).differs(0), rarely=True):
                put(GRAVEYARD, emitter.graveyard.load(POINTER))
        if self.island.uses_objects:
            polling.resume_collector(emitter.context)
        function.finish()

    def _release_shared_variables(self) -> None:
        function = self.function
        for storage in self.storages.values():
            if isinstance(storage, SharedStorage):
                storage.own([])
        function.resize(self._shared_words, size := 8 * len(self.lowered.shared.offsets))
        with function.at(self._clearing):
            function.call("c.memset", POINTER, self._shared_words, function.constant(I32, 0), size)


def _is_native(type_: Type) -> bool:
    try:
        word_kinds(type_)
    except Unsupported:
        return False
    return True
