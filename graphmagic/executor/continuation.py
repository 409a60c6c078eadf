"""Carries on in Python from where native code left: the rest of the block, of each loop around it, and of each call."""

import ast
from typing import TYPE_CHECKING, Any

from graphmagic.executor.fragments import Jump
from graphmagic.executor.native.compiled import Outcome
from graphmagic.frontend.activations import Activation, Position, cursor_names
from graphmagic.frontend.splitting import with_operands
from graphmagic.frontend.syntax import RESULT, at, top_call
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.sequences import Resumed

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame

_REST, _CALL = "$rest", "$call"


def side_exit() -> Unsupported:
    return Unsupported(reasons.SIDE_EXIT, "it would warn, raise, or outgrow a 64-bit int")


def resume(
    frame: "Frame", outcome: Outcome, until: Position, *, includes_it: bool = False, jump: Jump | None = None
) -> Jump:
    """Run on until control reaches the end of one of the blocks of `until`, and return how it does.

    With `includes_it`, `until` is the statement that called a function, and is finished too. A `jump` says that the
    exit's own statement has been run already, and how that ended.
    """
    path: list[Position] = []
    position: Position | None = outcome.exit.position
    while position is not None and (position is not until or includes_it):
        path.insert(0, position)
        position = position.parent
    frame.trace.patience += 1
    try:
        return _Continuation(frame, outcome, jump).run(frame, path, is_alone=includes_it)
    finally:
        frame.trace.patience -= 1


class _Continuation:
    def __init__(self, root: "Frame", outcome: Outcome, jump: Jump | None) -> None:
        self.root, self.outcome, self.jump = root, outcome, jump

    def run(self, frame: "Frame", path: list[Position], *, is_alone: bool = False) -> Jump:
        """Finish the first statement of the path, and unless it `is_alone`, its block."""
        position = path[0]
        jump = self._finish(frame, position, path[1:])
        rest = position.block[position.index + 1 :]
        return frame.run(tuple(rest)) if jump is Jump.NEXT and rest and not is_alone else jump

    def _finish(self, frame: "Frame", position: Position, inner: list[Position]) -> Jump:
        statement = position.statement
        if not inner:
            if self.jump is not None:
                return self.jump
            if self.outcome.exit.at_head:
                return _remaining_steps(frame, statement)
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
        return Jump.NEXT if jump is Jump.BREAK else _remaining_steps(frame, statement)

    def _finish_call(self, frame: "Frame", statement: ast.stmt, inner: list[Position]) -> Jump:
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
            try:
                return callee.take(RESULT) if self.run(callee, inner) is Jump.RETURN else None
            finally:
                callee.close()

        def with_rest_of_call() -> list[ast.stmt]:
            call = top_call(statement)
            assert call
            changed = with_operands(statement, {call: at(call, ast.Call(ast.Name(_CALL, ast.Load()), [], []))})
            changed.origin, changed.is_resumed = statement, True
            return [changed]

        frame.temporaries[_CALL] = rest_of_call
        return frame.run((statement, _CALL), with_rest_of_call)


def _remaining_steps(frame: "Frame", loop: ast.stmt) -> Jump:
    if not isinstance(loop, ast.For):
        frame.refused = loop
        return frame.run((loop,))

    def over_the_rest() -> list[ast.stmt]:
        changed = with_operands(loop, {loop.iter: at(loop.iter, ast.Name(_REST, ast.Load()))})
        changed.origin, changed.is_resumed = loop, True
        return [changed]

    frame.temporaries[_REST] = Resumed(*map(frame.temporaries.get, cursor_names(loop)))
    return frame.run((loop, _REST), over_the_rest)
