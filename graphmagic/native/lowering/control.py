"""Lowers control flow: statements and their side exits, branches, loops, and calls to the user's functions."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from graphmagic.frontend.source.syntax import SIMPLE_STATEMENTS
from graphmagic.ir import object_operations as objects
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Graph, Node, Operation, Region, Value, Variable
from graphmagic.ir.heap import ITERATORS
from graphmagic.ir.nodes import Call, CallOut, For, Inline, Python, Statement, all_nodes
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.types import INT, STR, ScalarType, Type
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import FLAG, I64, POINTER, U64, Register, choose
from graphmagic.native.emitting import boxing, polling
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import Storage
from graphmagic.native.emitting.values import Choice, LoweredValue, Reference, Scalar, expect, require_native
from graphmagic.native.lowering.call_outs import CallOuts
from graphmagic.native.lowering.exits import Cause, Exit
from graphmagic.native.lowering.transactions import Findings, Transactions, is_immediate
from graphmagic.native.objects import iteration
from graphmagic.native.objects.dispatch import RULES
from graphmagic.native.objects.references import pointer_of
from graphmagic.native.runtime.objects import append_text
from graphmagic.native.runtime.support import is_null
from graphmagic.passes.decisions import is_light, own_nodes
from graphmagic.primitives.scalar_functions import CHOOSE

_MAY_FREE = frozenset(
    {objects.SET_ITEM, objects.PUT, objects.SET_ATTRIBUTE, objects.MUTATE, objects.HEAP_POP, objects.CALL_OUT}
)


class NotNative(Exception):
    """A statement of the island turned out to have no native form. Lowering starts again without it."""

    def __init__(self, statement: Statement, fallback: Fallback) -> None:
        self.statement, self.fallback = statement, fallback


@dataclass
class _Loop:
    head: str
    end: str
    owns_an_iterator: bool = False  # Such as a generator, which is closed when the loop lets go of it.


@dataclass
class InlinedCall:
    activation: Activation | None
    result: Storage | None  # None if the body just runs to one `return`.
    end: str
    value: LoweredValue | None = None


class ControlFlow(Transactions):
    """Subclasses say where exits lead, and how to call a graph."""

    def __init__(self, emitter: Emitter, graph: Graph, findings: Findings) -> None:
        super().__init__(emitter, graph, findings)
        self.loops: list[_Loop] = []
        self.calls: list[InlinedCall] = []
        self.marked: Statement | None = None
        self.is_in_branch = False
        self.is_atomic = False  # Inside a function that Python would run again from its start.
        self.current_exit = Exit(Cause.FAULT)
        self.frees_objects = any(
            node.operation in _MAY_FREE or getattr(node, "calls_out", False) for node in all_nodes(graph)
        )
        self.dead_after_return: set[Variable] = set()
        with emitter.function.on_entry():
            # The island's own loop leaves at its head once it has begun `most_steps`.
            self.steps, self.most_steps = Slot(emitter.function, I64, 0), Slot(emitter.function, I64, 0)
        self._lowerers: dict[Operation, Callable[..., None]] = {
            operations.LOAD: self.load,
            operations.STORE: self.store,
            operations.STATEMENT: self._statement,
            operations.IF: self._if,
            operations.DISPATCH: self._dispatch,
            operations.WHILE: self._while,
            operations.FOR: self._for,
            operations.BREAK: lambda node: self._jump(self.loops[-1].end),
            operations.CONTINUE: lambda node: self._jump(self.loops[-1].head),
            operations.INLINE: self._inline,
            operations.CALL: self.call_graph,
            operations.RETURN: self._return,
            operations.PYTHON: self._python,
            objects.CALL_OUT: self._call_out,
            objects.APPEND_TEXT: self._append_text,
            CHOOSE: self._choose,
            **dict.fromkeys(RULES, self.object_operation),
        }

    @property
    def is_in_loop(self) -> bool:
        return bool(self.loops)

    @property
    def call_outs(self) -> CallOuts:
        raise NotImplementedError

    def exit_label(self, exit_: Exit) -> str:
        raise NotImplementedError

    def hand_to_python(self, statement: Statement) -> None:
        raise NotImplementedError

    def call_graph(self, node: Call) -> None:
        raise NotImplementedError

    def count_lap(self) -> None:
        """A loop or a recursion begins a step."""
        raise NotImplementedError

    def checkpoint(self, statement: Statement, *, at_head: bool = False) -> None:
        self.mark(statement)
        if not self.is_atomic:
            self.current_exit = Exit(Cause.FAULT, statement, at_head)
            self.emitter.exit = self.exit_label(self.current_exit)
            if self.frees_objects:
                self.emitter.leave_if(self.emitter.graveyard.load(I64).differs(0))

    def mark(self, statement: Statement) -> None:
        """While arrays wait for a kernel, all but the time of calls belongs to the statement that began it.

        That of a light branch belongs to its `if`: with a mark, LLVM could not compute both sides and pick one.
        """
        numbers = self.findings.numbers
        self.emitter.caller_number = numbers.setdefault(statement, len(numbers))
        if self.marked and (self.scheduler.waiting or (self.is_in_branch and is_light(statement))):
            self.findings.fused_with.setdefault(statement, self.marked)
        else:
            self.marked, self.emitter.statement_number = statement, numbers[statement]
            self.findings.fused_with[statement] = None
            self.emitter.mark()

    def boundary(self) -> None:
        """Control flow is about to leave this block."""
        if self.nesting:
            self.compute_everything([])
        else:
            self.commit()

    def region(self, region: Region) -> Value | None:
        """Lower a region, and return what it yields."""
        for node in region.nodes:
            if node.operation is operations.YIELD:
                return node.inputs[0]
            self._lowerers.get(node.operation, self.primitive)(node)
        return None

    def _statement(self, node: Statement) -> None:
        outer, self.statement = self.statement, node
        is_outermost = not self.calls
        if is_outermost and node in self.findings.in_python:
            self.commit()
            self.hand_to_python(node)
        elif self.is_atomic:
            self.mark(node)
            self.region(node.regions[0])
        else:
            try:
                self._transaction(node)
            except Unsupported as problem:
                if not is_outermost:
                    raise
                raise NotNative(node, problem.at(node.span)) from None
        self.statement = outer

    def _transaction(self, node: Statement) -> None:
        syntax, open_ = node.syntax, self.current_exit.statement
        has_effect = any(is_immediate(each) or _is_resumable(each) for each in own_nodes(node.regions[0]))
        is_simple = isinstance(syntax, SIMPLE_STATEMENTS) and not has_effect
        is_same_body = open_ and open_.position.activation is node.position.activation
        can_join = is_simple and self.scheduler.waiting and is_same_body and not self.current_exit.at_head
        if not can_join or any(isinstance(each, Call) for each in node.walk()):  # It sees only what is committed.
            self.commit()
            self.checkpoint(node)
        else:
            self.mark(node)
        self.region(node.regions[0])
        if not is_simple or self.writes or not self.scheduler.waiting:
            self.commit()

    def _python(self, node: Python) -> None:
        self.emitter.leave_if(self.function.flag(True))  # To raise.
        self.function.unreachable()

    def _append_text(self, node: Node) -> None:
        """As in Python, a string that only its variable holds is not copied."""
        emitter = self.emitter
        text, more = (emitter.retain(pointer_of(emitter, each)) for each in self.object_operands(node))
        self.storage(node.attributes["variable"]).own([self.function.null])
        emitter.exit = None
        self.define(node.output, Reference(STR, emitter.hold(append_text(self.function, text, emitter.hold(more)))))

    def _call_out(self, node: CallOut) -> None:
        operands = [pointer_of(self.emitter, each) for each in self.scheduler.all_stored(self.object_operands(node))]
        result = self.call_outs.call(node, operands)
        self.function.jump_if(is_null(result), self.exit_label(Exit(Cause.RAISED, self.statement)), rarely=True)
        self.emitter.exit = None
        self.emitter.hold(result)
        self._leave_if_interrupted()
        self.define(node.output, boxing.unbox(self.emitter, node.output.type, result))

    def _leave_if_interrupted(self) -> None:
        """Ctrl-C may come while Python checks what a call has changed."""
        is_raised = ~is_null(self.function.call("py.PyErr_Occurred", POINTER))
        self.function.jump_if(is_raised, self._interrupted(), rarely=True)

    def _jump(self, label: str) -> None:
        self.boundary()
        self.function.jump(label)

    def _control(self, node: Node) -> AbstractContextManager[None]:
        """Statements in a branch or a loop have their own exits, unless the whole is part of one statement."""
        return self.nested(node) if self.is_atomic or node.outputs else nullcontext()

    def _branches(self, node: Node, conditions: list[Register], arguments: list[LoweredValue]) -> None:
        """Lower each region under its condition. The last runs if no other does."""
        result, end = Storage(self.emitter), self.function.label()
        with self._control(node):
            self.boundary()
            before = self.current_exit, self.emitter.exit, self.marked, self.emitter.statement_number
            was_in_branch, self.is_in_branch = self.is_in_branch, True
            for index, region in enumerate(node.regions):
                self.current_exit, self.emitter.exit, self.marked, self.emitter.statement_number = before
                with self.function.when(conditions[index]) if index < len(conditions) else nullcontext():
                    for parameter in region.parameters:
                        self.define(parameter, arguments[index])
                    if (yielded := self.region(region)) is not None:
                        value = self.take(yielded)
                        self.compute_everything([value])
                        result.write(yielded.type, self.scheduler.stored(value))
                    self._jump(end)
            self.is_in_branch = was_in_branch
            self.function.place(end)
        if node.outputs:
            self.define(node.output, result.read(node.output.type))

    def _flag(self, value: Value) -> Register:
        return expect(Scalar, self.take(value)).register

    def _if(self, node: Node) -> None:
        self._branches(node, [self._flag(node.inputs[0])], [])

    def _dispatch(self, node: Node) -> None:
        choice = expect(Choice, self.take(node.inputs[0]))
        conditions = [choice.holds(index) for index in range(len(choice.members) - 1)]
        self._branches(node, conditions, [member for _, member in choice.members])

    def _choose(self, node: Node) -> None:
        condition, values = self._flag(node.inputs[0]), [*map(self.take, node.inputs[1:])]
        if isinstance(result_type := node.output.type, ScalarType):
            self.define(
                node.output, Scalar(result_type, choose(condition, *(expect(Scalar, each).number for each in values)))
            )
            return
        result = Storage(self.emitter)
        result.write(node.inputs[2].type, values[1])
        with self.function.when(condition):
            result.write(node.inputs[1].type, values[0])
        self.define(node.output, result.read(result_type))

    @contextmanager
    def _loop(self, node: Node) -> Iterator[str]:
        """Write a loop's head, then the caller's test and body, then `else`. Yields the label of `else`."""
        function, statement = self.function, self.statement
        assert statement
        loop, otherwise = _Loop(function.label(), function.label()), function.label()
        is_island = statement.position.parent is None and not self.calls
        if is_island:
            loop.end = self.exit_label(Exit(Cause.BROKE))
        loop.owns_an_iterator = isinstance(node, For) and node.calls_out and not is_island
        with self._control(node):
            self.boundary()
            self.loops.append(loop)
            was_in_branch, self.is_in_branch = self.is_in_branch, False
            with function.loop():
                self.checkpoint(statement, at_head=True)
                self.poll(sum(1 for region in node.regions for _ in _own_steps(region)))
                if is_island:
                    function.jump_if(self.steps.get() >= self.most_steps.get(), self._interrupted(), rarely=True)
                    self.steps.set(self.steps.get() + 1)
                yield otherwise
                self.boundary()
                function.place(loop.head)
            self.loops.pop()
            self.is_in_branch = was_in_branch
            function.place(otherwise)
            self.region(node.regions[-1])
            self.boundary()
            if not is_island:
                function.place(loop.end)

    def poll(self, cost: int) -> None:
        """Now and then, let Python run its signal handlers and its other threads."""
        emitter, function = self.emitter, self.function
        emitter.charge(cost)
        self.count_lap()
        with function.when(emitter.budget.get() <= 0, rarely=True):
            answer = polling.look(emitter)
            leaves_at_head = answer.equals(emitter.lasting(False))
            self.most_steps.set(leaves_at_head.select(0, self.most_steps.get()))
            must_leave = answer.differs(emitter.lasting(None)) & ~leaves_at_head
            function.jump_if(must_leave, self._interrupted(), rarely=True)

    def _interrupted(self) -> str:
        return self.exit_label(Exit(Cause.INTERRUPT, self.current_exit.statement, self.current_exit.at_head))

    def _while(self, node: Node) -> None:
        with self._loop(node) as otherwise:
            test = self.region(node.regions[0])
            assert test
            goes_on = self._flag(test)
            self.boundary()
            self.function.jump_if(~goes_on, otherwise)
            self.region(node.regions[1])

    def _for(self, node: For) -> None:
        cursor, body = node.cursor, node.regions[0]
        sequence_type, item = node.inputs[0].type, body.parameters[0]
        require_native(item.type)
        if len(sequence_type.members) > 1:
            raise Unsupported(reasons.NO_NATIVE_TYPE, sequence_type)
        for variable, value in zip(cursor, node.inputs, strict=True):
            self._set(variable, value.type, self.take(value))
        is_simple = None  # Whether its iterator is known to run no other code.
        if node.calls_out:
            with self.function.on_entry():
                is_simple = Slot(self.function, FLAG, 0)
            is_simple.set(0)
        with self._loop(node) as otherwise:
            sequence = self.storage(cursor[0]).read(sequence_type)
            taken = expect(Scalar, self.storage(cursor[1]).read(INT)).register
            if isinstance(sequence, Reference) and (node.calls_out or getattr(sequence.type, "cls", None) in ITERATORS):
                self.define(item, self._next_item(is_simple, sequence, item.type, otherwise))
            else:
                self.function.jump_if(taken.to(U64) >= iteration.length(self.emitter, sequence).to(U64), otherwise)
                self.define(item, iteration.item(self.emitter, sequence, taken, item.type))
            self._set(cursor[1], INT, self.emitter.integer(taken.binary("add nuw nsw", 1)))
            self.region(body)
        self.storage(cursor[0]).clear()

    def _next_item(self, is_simple: Slot | None, iterator: Reference, type_: Type, ended: str) -> LoweredValue:
        function = self.function
        if is_simple:
            item = self.call_outs.next_item(iterator.pointer, is_simple)
        else:
            item = function.call("py.PyIter_Next", POINTER, iterator.pointer)
        with function.when(is_null(item), rarely=True):
            function.jump_if(is_null(function.call("py.PyErr_Occurred", POINTER)), ended)
            function.jump(self.exit_label(Exit(Cause.RAISED, self.statement, at_head=True)))
        if is_simple:
            self._leave_if_interrupted()
        self.emitter.exit = None
        return boxing.unbox(self.emitter, type_, self.emitter.hold(item))

    def _set(self, variable: Variable, type_: Type, value: LoweredValue) -> None:
        require_native(type_)
        if variable.private:
            self.assign_now(self.storage(variable), type_, value)
        else:
            self.assignments[variable] = type_, value

    def _inline(self, node: Inline) -> None:
        activation, (body,) = node.activation, node.regions
        was_atomic, self.is_atomic = self.is_atomic, not activation.resumable
        returns = [each for each in _own_flow(body) if each.operation is operations.RETURN]
        is_straight = self.is_atomic and len(returns) == 1 and returns[0] is _last_node(body)
        call = InlinedCall(activation, None if is_straight else Storage(self.emitter), self.function.label())
        self.calls.append(call)
        with self.nested(node) if self.is_atomic and not is_straight else nullcontext():
            self.region(body)
            self.function.place(call.end)
        self.calls.pop()
        self.is_atomic = was_atomic
        if self.statement:
            self.mark(self.statement)
        if activation.resumable:
            self.emitter.exit = None
        if call.result and node.outputs:
            call.value = call.result.read(node.output.type)
            self.keep_alive(call.value)
            call.result.clear()
        for variable in activation.variables.values():
            if variable in self.storages:
                self.storages[variable].clear()
        for output in node.outputs:
            assert call.value
            self.define(output, call.value)

    def _return(self, node: Node) -> None:
        if not self.calls:
            self._drop_assignments(self.dead_after_return)
            self._jump(self.exit_label(Exit(Cause.RETURNED)))
            return
        call, value = self.calls[-1], self.take(node.inputs[0])
        if call.result is None:
            call.value = value
            return
        if call.activation:
            self._drop_assignments(set(call.activation.variables.values()))
        require_native(node.inputs[0].type)
        self.compute_everything([value])
        self.assign_now(call.result, node.inputs[0].type, value)
        self._jump(call.end)

    def _drop_assignments(self, dead: set[Variable]) -> None:
        self.assignments = {variable: value for variable, value in self.assignments.items() if variable not in dead}


def _is_resumable(node: Node) -> bool:
    return isinstance(node, Inline | Call) and node.activation is not None and node.activation.resumable


def _own_flow(region: Region) -> Iterator[Node]:
    """Yield the nodes of a function, but not those of the functions that it calls."""
    for node in region.nodes:
        yield node
        if node.operation is not operations.INLINE:
            for inner in node.regions:
                yield from _own_flow(inner)


def _own_steps(region: Region) -> Iterator[Node]:
    """Yield the nodes of a loop's body, but not those of inner loops, which pay for themselves."""
    for node in region.nodes:
        yield node
        if node.operation not in (operations.FOR, operations.WHILE):
            for inner in node.regions:
                yield from _own_steps(inner)


def _last_node(region: Region) -> Node:
    last = region.nodes[-1]
    return _last_node(last.regions[0]) if last.operation is operations.STATEMENT and last.regions[0].nodes else last
