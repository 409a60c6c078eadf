"""Carries on in Python from where native code left: the rest of the block, of each loop around it, and of each call."""

import ast
from collections.abc import Callable
from typing import Any

from graphmagic.executor.frame import Frame
from graphmagic.frontend.islands.splitting import with_operands
from graphmagic.frontend.source.derived import Role, derive
from graphmagic.frontend.source.syntax import RESULT, Jump, at, top_call
from graphmagic.ir import reasons
from graphmagic.ir.activations import Activation, Position, cursor_names
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.sequences import Resumed
from graphmagic.native.calling.compiled import Outcome

_REST, _CALL = "$rest", "$call"


def side_exit() -> Unsupported:
    return Unsupported(reasons.SIDE_EXIT, "it would warn, raise, or outgrow a 64-bit int")


def resume(frame: Frame, outcome: Outcome, jump: Jump | None = None) -> Jump:
    """Finish the step of the island's loop that native code was in, and return how that step ends.

    A `jump` says that the exit's own statement has been run already, and how that ended.
    """
    path: list[Position] = []
    position = outcome.exit.position
    while position.parent is not None:
        path.insert(0, position)
        position = position.parent
    frame.ledger.patience += 1
    try:
        return _Continuation(frame, outcome, jump).run(frame, path)
    finally:
        frame.ledger.patience -= 1


class _Continuation:
    def __init__(self, root: Frame, outcome: Outcome, jump: Jump | None) -> None:
        self.root, self.outcome, self.jump = root, outcome, jump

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
            if self.outcome.exit.at_head:
                return remaining_steps(frame, statement)
            if self.outcome.surprise is not MISSING:
                return run_with_call(frame, statement, lambda: self.outcome.surprise)
            frame.refused = statement
            return frame.run((statement,))
        if inner[0].activation is not position.activation:
            return self._finish_call(frame, statement, inner)
        jump = self.run(frame, inner)
        if (
            not isinstance(statement, ast.For | ast.While)
            or inner[0].block is not statement.body
            or jump is Jump.RETURN
        ):
            return jump
        return Jump.NEXT if jump is Jump.BREAK else remaining_steps(frame, statement)

    def _finish_call(self, frame: Frame, statement: ast.stmt, inner: list[Position]) -> Jump:
        """Run the caller's statement with the rest of the call in place of the call, so a traceback has both."""
        activation: Activation = inner[0].activation
        assert activation.definition and activation.function
        inlined = self.outcome.inlined
        values = {name: inlined.pop(variable) for name, variable in activation.variables.items() if variable in inlined}
        callee = frame.child(
            activation.definition, activation.function.read(self.root), values, frame.step_of(statement)
        )
        values.clear()

        def rest_of_call() -> Any:
            with frame.ledger:
                try:
                    return callee.take(RESULT) if self.run(callee, inner) is Jump.RETURN else None
                finally:
                    callee.close()

        return run_with_call(frame, statement, rest_of_call)


def run_with_call(frame: Frame, statement: ast.stmt, instead: Callable[[], object]) -> Jump:
    """Run a statement whose call native code has begun or made, with a function that finishes it in its place."""

    def changed_statement() -> list[ast.stmt]:
        call = top_call(statement)
        assert call
        changed = with_operands(statement, {call: at(call, ast.Call(ast.Name(_CALL, ast.Load()), [], []))})
        return [derive(changed, statement, Role.REST)]

    frame.temporaries[_CALL] = instead
    return frame.run((statement, _CALL), changed_statement)


def remaining_steps(frame: Frame, loop: ast.stmt, *, with_else: bool = True) -> Jump:
    def over_the_rest() -> list[ast.stmt]:
        rest = {loop.iter: at(loop.iter, ast.Name(_REST, ast.Load()))} if isinstance(loop, ast.For) else {}
        changed = with_operands(loop, rest)
        changed.orelse = changed.orelse if with_else else []
        return [derive(changed, loop, Role.REST)]

    if isinstance(loop, ast.For):
        frame.temporaries[_REST] = Resumed(*(frame.temporaries[name] for name in cursor_names(loop)))
    return frame.run((loop, _REST, with_else), over_the_rest)
