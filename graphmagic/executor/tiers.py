"""Takes an island's machine code from a draft, which compiles in a few milliseconds, to optimised code."""

import threading
from time import perf_counter

from graphmagic.executor import costs
from graphmagic.executor.costs import COMPILER_THREAD, Plan
from graphmagic.executor.native.compiled import CompiledIsland
from graphmagic.executor.trace import explain_failure

# The compiler's thread needs the interpreter's lock between its calls to LLVM, and would wait long for each turn.
TURN_SECONDS = 200e-6


class Tiers:
    def __init__(self, compiled: CompiledIsland) -> None:
        self.compiled = compiled
        self._has_failed = False
        self._thread: threading.Thread | None = None
        self._draft_seconds = 0.0
        self._entered = 0.0

    def start(self, plan: Plan) -> None:
        if not self.compiled.link(only_if_ready=plan is Plan.DRAFT):
            self.compiled.link(as_draft=True)

    def optimise(self) -> None:
        """This waits for the thread that is doing so, if there is one. If it fails, the draft stays."""
        try:
            if not self.compiled.is_optimised and not self._has_failed:
                self.compiled.link()
        except Exception as error:
            self._has_failed = True
            explain_failure(error)

    def on_rerun(self) -> None:
        """Code that runs again will probably run often. If the reruns outpace the optimiser, they only slow it down."""
        if self._thread:
            self.optimise()
        elif self._draft_seconds > costs.DRAFT_NOT_WORTH_REPLACING:
            self._optimise_in_background()

    def enter(self, threads: int) -> int:
        """A draft is about to run. Return how many threads it may use, which leaves a core to the optimiser."""
        self._entered = perf_counter()
        return max(1, threads - bool(self._thread and self._thread.is_alive()))

    def is_outdated(self) -> bool:
        """Called while a draft runs and after it. Say whether optimised code is ready to take over."""
        now = perf_counter()
        self._draft_seconds, self._entered = self._draft_seconds + now - self._entered, now
        if not self._thread and self._draft_seconds > costs.OPTIMISING_A_LINE * self.compiled.lines:
            self._optimise_in_background()
        return self.compiled.is_optimised

    def poll(self) -> bool:
        if self._thread:
            self._thread.join(TURN_SECONDS)
        return self.is_outdated()

    def _optimise_in_background(self) -> None:
        if not self.compiled.is_optimised:
            self._thread = threading.Thread(target=self.optimise, name=COMPILER_THREAD)
            self._thread.start()
