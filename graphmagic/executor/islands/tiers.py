"""Takes an island's machine code from a draft, which compiles in a few milliseconds, to optimised code."""

import threading
from time import perf_counter

from graphmagic.executor.failures import explain_failure
from graphmagic.executor.islands import threads
from graphmagic.executor.islands.threads import TURN_SECONDS
from graphmagic.executor.tuning import costs
from graphmagic.executor.tuning.policy import Plan
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.calling.compiled import CompiledIsland
from graphmagic.native.runtime import stack

COMPILER_THREAD = "graphmagic compiler"
WORTH_A_THREAD = 0.015


def is_compiling() -> bool:
    """What is being compiled often contains the code that asks, and LLVM does one thing at a time."""
    return any(thread.name == COMPILER_THREAD for thread in threading.enumerate())


class Tiers:
    def __init__(self, compiled: CompiledIsland) -> None:
        self.compiled = compiled
        self.failure: Unsupported | None = None
        self._drafter: threading.Thread | None = None
        self._thread: threading.Thread | None = None
        self._draft_seconds = 0.0
        self._entered = 0.0

    def start(self, plan: Plan, *, may_go_on: bool = False) -> None:
        """With `may_go_on`, Python has steps to take in the meantime, so a long draft is left to another thread."""
        if self.compiled.link(only_if_ready=plan is Plan.DRAFT):
            return
        if may_go_on and costs.DRAFTING_A_LINE * self.compiled.lines > WORTH_A_THREAD:
            self._drafter = threads.start(self._draft_beside_python, COMPILER_THREAD)
        if not self._drafter:
            self.compiled.link(as_draft=True)

    def _draft_beside_python(self) -> None:
        """At Python's usual 5 ms for each turn, this would take several times as long as LLVM does."""
        with threads.brief_turns:
            self._link(as_draft=True)

    def is_ready(self, *, waits: bool) -> bool:
        if self._drafter:
            self._drafter.join(None if waits else TURN_SECONDS / 4)
            self._drafter = self._drafter if self._drafter.is_alive() else None
        if not (self._drafter or self.compiled.address or self.failure):  # A fork has left the drafter behind.
            self._link(as_draft=True)
        return bool(self.compiled.address)

    def _link(self, *, as_draft: bool) -> None:
        try:
            self.compiled.link(as_draft=as_draft)
        except Exception as error:
            self.failure = explain_failure(error)

    def optimise(self) -> None:
        """This waits for the thread that is doing so, if there is one. If it fails, the draft stays."""
        if not self.compiled.is_optimised and not self.failure and stack.can_compile():
            self._link(as_draft=False)

    def on_rerun(self, *, is_hurried: bool) -> None:
        """Code that runs again will probably run often. If the reruns outpace the optimiser, they only slow it down."""
        if not self._thread and self._draft_seconds <= costs.DRAFT_NOT_WORTH_REPLACING:
            return
        # Code on objects takes long to optimise, and gains less by it.
        if (self._thread or is_hurried) and not self.compiled.island.uses_objects:
            self.optimise()
        elif not self._thread:
            self._optimise_in_background()

    def enter(self, cores: int) -> int:
        """A draft is about to run. Return how many threads it may use, which leaves a core to the optimiser."""
        self._entered = perf_counter()
        return max(1, cores - bool(self._thread and self._thread.is_alive()))

    def is_outdated(self) -> bool:
        """Called while a draft runs and after it. Say whether optimised code is ready to take over."""
        now = perf_counter()
        self.note_draft(now - self._entered)
        self._entered = now
        return self.compiled.is_optimised

    def note_draft(self, seconds: float) -> None:
        """This much more time has gone by that optimised code could have shortened."""
        self._draft_seconds += seconds
        per_line = costs.OPTIMISING_AN_OBJECT_LINE if self.compiled.island.uses_objects else costs.OPTIMISING_A_LINE
        if not self._thread and self._draft_seconds > per_line * self.compiled.lines:
            self._optimise_in_background()

    def poll(self) -> bool:
        if self._thread:
            self._thread.join(TURN_SECONDS)
        return self.is_outdated()

    def _optimise_in_background(self) -> None:
        if not self.compiled.is_optimised:
            self._thread = threads.start(self.optimise, COMPILER_THREAD)
