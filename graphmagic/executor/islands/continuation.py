"""Carries on in Python from where native code left: the rest of the block, of each loop around it, and of each call."""

import ast
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from graphmagic.executor.frame import Frame
from graphmagic.executor.trace import Step
from graphmagic.frontend.islands.splitting import with_operands
from graphmagic.frontend.source.comprehensions import as_function, call_as_written
from graphmagic.frontend.source.derived import Role, derive
from graphmagic.frontend.source.syntax import RESULT, Jump, at, top_expression
from graphmagic.ir import reasons
from graphmagic.ir.activations import INSTANCE, Position, cursor_names
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.sequences import Resumed
from graphmagic.native.calling.compiled import Outcome
from graphmagic.native.lowering.exits import Cause

_REST, _CALL = "$rest", "$call"
FRAMES_TO_FINISH_A_CALL = 80


def side_exit() -> Unsupported:
    return Unsupported(reasons.SIDE_EXIT, "it would warn, raise, or outgrow a 64-bit int")


def resume(frame: Frame, outcome: Outcome, jump: Jump | None = None) -> Jump:
    """Finish the step of the island's loop that native code was in, and return how that step ends.

    A `jump` says that the exit's own statement has been run already, and how that ended.
    """
    frame.ledger.patience += 1
    try:
        recursion = _unwind(frame, outcome.calls, len(outcome.calls)) if outcome.calls else None
        return _Continuation(frame, outcome, jump, recursion).run(frame, _path_to(outcome)[1:])
    finally:
        frame.ledger.patience -= 1


def _path_to(outcome: Outcome) -> list[Position]:
    path = [outcome.exit.position]
    while parent := path[-1].parent:
        path.append(parent)
    return path[::-1]


def _unwind(root: Frame, calls: list[Outcome], count: int) -> Callable[[], object]:
    """Finish the innermost recursive calls, and return what gives the result of the last, or raises its error.

    It recurses too, so that Python's limit on depth still counts the calls, but for the room that finishing one takes.
    """
    first = count - 1 if count > FRAMES_TO_FINISH_A_CALL else 0
    finished = _unwind(root, calls, first) if first else None
    for outcome in calls[first:count]:
        continuation, path = _Continuation(root, outcome, None, finished), _path_to(outcome)
        try:
            finished = [continuation.rest_of_call(root, path, root.execution.current)()].pop
        except BaseException as error:
            finished = raising(error).__next__
    assert finished
    return finished


def raising(error: BaseException) -> Iterator[object]:
    """Give the error up as it is raised. Kept by a frame of its own traceback, it would keep every caller's locals."""
    return map(_raise, [[error]])


def _raise(held: list[BaseException]) -> NoReturn:
    raise held.pop()


class _Continuation:
    def __init__(
        self, root: Frame, outcome: Outcome, jump: Jump | None, recursion: Callable[[], object] | None
    ) -> None:
        self.root, self.outcome, self.jump, self.recursion = root, outcome, jump, recursion

    def run(self, frame: Frame, path: list[Position]) -> Jump:
        """Finish the first statement of the path, and then its block."""
        position = path[0]
        jump = self._finish(frame, position, path[1:])
        rest = position.block[position.index + 1 :]
        return frame.run(tuple(rest)) if jump is Jump.NEXT and rest else jump

    def _finish(self, frame: Frame, position: Position, inner: list[Position]) -> Jump:
        statement = position.statement
        if not inner:
            if self.jump is not None:
                return self.jump
            if self.recursion:
                return run_with_call(frame, statement, self.recursion)
            if self.outcome.error and self.outcome.exit.cause is not Cause.RAISED:
                frame.temporaries[_CALL] = raising(self.outcome.take_error()).__next__
                return frame.run((statement, "raise"), lambda: [_calling(statement)])
            if self.outcome.error and not self.outcome.exit.at_head:
                return run_with_call(frame, statement, raising(self.outcome.take_error()).__next__)
            if self.outcome.error:
                frame.temporaries[cursor_names(statement)[0]] = raising(self.outcome.take_error())
            if self.outcome.exit.at_head:
                return remaining_steps(frame, statement)
            frame.refused = statement
            return frame.run((statement,))
        if inner[0].activation is not position.activation:
            # The caller's statement runs with the rest of the call in place of the call, so a traceback has both.
            rest = self.rest_of_call(frame, inner, frame.step_of(statement))
            return run_with_call(frame, statement, functools.partial(_off_the_clock, frame, rest))
        is_in_body = inner[0].is_in_body_of(statement)
        if is_in_body and isinstance(statement, ast.Try):
            return _under_handlers(frame, statement, functools.partial(self.run, frame, inner))
        jump = self.run(frame, inner)
        if not is_in_body or not isinstance(statement, ast.For | ast.While) or jump is Jump.RETURN:
            return jump
        if jump is not Jump.BREAK:
            return remaining_steps(frame, statement)
        _take_cursor(frame, statement)
        return Jump.NEXT

    def rest_of_call(self, frame: Frame, path: list[Position], caller: Step) -> Callable[[], object]:
        activation, inlined = path[0].activation, self.outcome.inlined
        definition = activation.definition
        assert definition
        values = {name: inlined.pop(variable) for name, variable in activation.variables.items() if variable in inlined}
        place = activation.function
        function = place.read(self.root) if place else as_function(definition, frame.globals, frame.cells)
        callee = frame.child(definition, function, values, caller)
        values.clear()

        def rest() -> object:
            try:
                jump = call_as_written(definition, functools.partial(self.run, callee, path))
                result = callee.take(RESULT) if jump is Jump.RETURN else None
                if activation.makes_instance and result is not None:
                    raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
                return callee.take(INSTANCE) if activation.makes_instance else result
            finally:
                callee.close()

        return rest


def _off_the_clock(frame: Frame, function: Callable[[], object]) -> object:
    with frame.ledger:
        return function()


def _calling(statement: ast.stmt) -> ast.stmt:
    call = ast.Expr(ast.Call(ast.Name(_CALL, ast.Load()), [], []))
    return derive(
        at(getattr(statement, "iter", None) or getattr(statement, "test", statement), call), statement, Role.REST
    )


def _under_handlers(frame: Frame, statement: ast.Try, rest_of_body: Callable[[], Jump]) -> Jump:
    ended: list[Jump] = []

    def with_the_rest() -> list[ast.stmt]:
        changed = at(statement, ast.Try([_calling(statement)], statement.handlers, [], []))
        return [derive(changed, statement, Role.REST)]

    frame.temporaries[_CALL] = functools.partial(_off_the_clock, frame, lambda: ended.append(rest_of_body()))
    after_handlers = frame.run((statement, _CALL), with_the_rest)
    if ended == [Jump.NEXT] and statement.orelse:
        return frame.run(tuple(statement.orelse))
    return ended[0] if ended else after_handlers


def run_with_call(frame: Frame, statement: ast.stmt, instead: Callable[[], object]) -> Jump:
    """Run a statement whose call native code has begun or made, with a function that finishes it in its place."""

    def changed_statement() -> list[ast.stmt]:
        call = top_expression(statement)
        assert call
        changed = with_operands(statement, {call: at(call, ast.Call(ast.Name(_CALL, ast.Load()), [], []))})
        return [derive(changed, statement, Role.REST)]

    frame.temporaries[_CALL] = instead
    return frame.run((statement, _CALL), changed_statement)


def _take_cursor(frame: Frame, loop: ast.stmt) -> list[Any]:
    """A generator is closed as soon as its loop ends, so nothing else may keep it."""
    if not isinstance(loop, ast.For):
        return []
    if isinstance(loop.iter, ast.Name):
        frame.temporaries.pop(loop.iter.id, None)
    return [frame.temporaries.pop(name, None) for name in cursor_names(loop)]


def remaining_steps(frame: Frame, loop: ast.stmt, *, with_else: bool = True) -> Jump:
    def over_the_rest() -> list[ast.stmt]:
        rest = {loop.iter: at(loop.iter, ast.Name(_REST, ast.Load()))} if isinstance(loop, ast.For) else {}
        changed = with_operands(loop, rest)
        changed.orelse = changed.orelse if with_else else []
        return [derive(changed, loop, Role.REST)]

    if isinstance(loop, ast.For):
        frame.temporaries[_REST] = Resumed(*_take_cursor(frame, loop))
    return frame.run((loop, _REST, with_else), over_the_rest)
