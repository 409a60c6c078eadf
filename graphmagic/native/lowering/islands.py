"""Lowers a whole island to one native function, with its entries from Python and its exits back to it."""

from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import is_cursor
from graphmagic.ir.graph import Region, Variable
from graphmagic.ir.islands import Island
from graphmagic.ir.locks import cached_property
from graphmagic.ir.nodes import Python, Statement
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.types import UNKNOWN, Type
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I32, I64, POINTER, Register
from graphmagic.native.emitting import boxing, polling
from graphmagic.native.emitting import emitter as context
from graphmagic.native.emitting.storage import SharedStorage
from graphmagic.native.emitting.values import word_kinds
from graphmagic.native.linking.linker import Needs
from graphmagic.native.lowering.call_outs import CallOuts, Outside
from graphmagic.native.lowering.control import NotNative
from graphmagic.native.lowering.exits import EXIT, GRAVEYARD, LAPS, STEPS, WORK_DONE, Cause, Exit
from graphmagic.native.lowering.functions import Lowering, items_of
from graphmagic.native.lowering.lowered import ENTRY, Lowered, needs_of_all
from graphmagic.native.lowering.transactions import Findings
from graphmagic.native.runtime import interpreter_lock, marks, memory, stack
from graphmagic.native.runtime.support import add_reference
from graphmagic.passes.decisions import needs_python
from graphmagic.passes.independence import independent_axes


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


class _IslandLowering(Lowering):
    def __init__(self, island: Island, lowered: Lowered, dead_after_return: frozenset[str]) -> None:
        function = lowered.module.function(ENTRY, None, [*[I64] * 5, *[POINTER] * 5], exported=True)
        super().__init__(function, function.buffer(context.CONTEXT_BYTES), island.graph, island, lowered)
        self.emitter.views = function.parameters[9]
        with function.on_entry():
            self.laps = Slot(function, I64, 0)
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

    def count_lap(self) -> None:
        self.laps.set(self.laps.get() + 1)

    def hand_to_python(self, statement: Statement) -> None:
        self.function.jump(self.exit_label(Exit(Cause.PYTHON, statement)))
        after = statement.after
        # Python has got a reference to each iterator, which only it can drop at the right moment.
        if after is not None and self.loops and not any(loop.owns_an_iterator for loop in self.loops):
            self.lowered.entry_after[statement] = len(self.resumptions)
            self.resumptions.append((self.function.label(), self.island.entry_types | after))
            self.function.place(self.resumptions[-1][0])

    def write(self) -> None:
        self._take_marks(may_be_shared=bool(axes := independent_axes(self.island)))
        if axes:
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
            self.call_outs.write_detours(self.storages, self.lowered.variables, calls_numpy=calls_numpy)
        self._write_exits()
        self.report_needs()

    def _take_marks(self, *, may_be_shared: bool) -> None:
        """The marks of an island that has called this one are put back at the end."""
        function, emitter = self.function, self.emitter
        _, mask, *_, helpers, _, _ = function.parameters
        with function.on_entry():
            if may_be_shared:
                emitter.marks = (mask & marks.SAMPLED).equals(0).select(function.buffer(16), emitter.marks)
            self._earlier_marks = {at: (emitter.marks + at).load(I64) for at in (marks.MARK, marks.ISLAND)}
            (emitter.context + context.MARKS).store(emitter.marks)
            emitter.mark()
            (emitter.marks + marks.ISLAND).store_volatile(helpers)

    def _allow_sharing(self, axes: dict[Variable, int]) -> None:
        """Only if the code so far needs nothing of the interpreter's. `poll` takes its lock back."""
        functions = self.lowered.module.functions.values()
        needs = needs_of_all(symbol for function in functions if function.name != "poll" for symbol in function.symbols)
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
        fields |= {context.OUTPUTS: outputs, context.COLLECTS: function.word(0), context.INNER_LAPS: function.word(0)}
        for offset, value in (fields | {context.INPUTS: items_of(inputs), context.HELPERS: items_of(helpers)}).items():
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
        put(
            LAPS,
            function.call("py.PyLong_FromLongLong", POINTER, self.laps.get() + emitter.setting(context.INNER_LAPS)),
        )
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
        for at, earlier in self._earlier_marks.items():
            (emitter.marks + at).store_volatile(earlier)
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
