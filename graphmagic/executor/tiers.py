"""Takes an island's machine code from a draft, which compiles in a few milliseconds, to optimised code."""

import threading
from time import perf_counter

from graphmagic.executor import costs
from graphmagic.executor.costs import COMPILER_THREAD, Plan
from graphmagic.executor.native.compiled import CompiledIsland
from graphmagic.executor.trace import explain_failure
from graphmagic.ir.reasons import Unsupported

# The compiler's thread needs the interpreter's lock between its calls to LLVM, and would wait long for each turn.
TURN_SECONDS = 200e-6


class Tiers:
    def __init__(self, compiled: CompiledIsland) -> None:
        self.compiled = compiled
        self.problem: Unsupported | None = None
        self._thread: threading.Thread | None = None
        self._draft_seconds = 0.0
        self._entered = 0.0

    def start(self, plan: Plan) -> None:
        if self.compiled.link(only_if_ready=plan is not Plan.OPTIMISE):
            return
        if plan is Plan.DRAFT:
            self.compiled.link(as_draft=True)
        else:
            self._optimise_in_background()

    def is_pending(self) -> bool:
        """Say whether there is no code yet, but soon will be."""
        return not self.compiled.is_linked and self._give_turn()

    def finish(self) -> None:
        """Wait for optimised code. After a fork, the thread that was compiling it is gone."""
        if not self.compiled.is_optimised and not self.problem:
            self._optimise()

    def on_rerun(self) -> None:
        """Code that runs again will probably run often. If the reruns outpace the optimiser, they only slow it down."""
        if self._thread:
            self.finish()
        elif self._draft_seconds > costs.DRAFT_NOT_WORTH_REPLACING:
            self._optimise_in_background()

    def enter(self) -> None:
        self._entered = perf_counter()

    def is_outdated(self) -> bool:
        """Called while a draft runs and after it. Say whether optimised code is ready to take over."""
        now = perf_counter()
        self._draft_seconds, self._entered = self._draft_seconds + now - self._entered, now
        if not self._thread and self._draft_seconds > costs.OPTIMISING_A_LINE * self.compiled.lines:
            self._optimise_in_background()
        return self.compiled.is_optimised

    def poll(self) -> bool:
        self._give_turn()
        return self.is_outdated()

    def _give_turn(self) -> bool:
        if self._thread:
            self._thread.join(TURN_SECONDS)
        return bool(self._thread and self._thread.is_alive())

    def _optimise(self) -> None:
        try:
            self.compiled.link()
        except Exception as error:
            self.problem = explain_failure(error)

    def _optimise_in_background(self) -> None:
        if not self.compiled.is_optimised:
            self._thread = threading.Thread(target=self._optimise, name=COMPILER_THREAD)
            self._thread.start()
