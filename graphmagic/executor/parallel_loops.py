"""Runs the independent steps of a native loop on several threads, a batch at a time.

A step may still have to raise, and then the later ones must not have happened. So what a batch will write is saved
first. If any step leaves native code, the batch is undone, and the loop goes on from its start on one thread.
"""

import contextvars
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from graphmagic.executor.native.compiled import CompiledIsland
from graphmagic.executor.native.exits import Cause
from graphmagic.frontend.activations import cursor_names
from graphmagic.ir import sequences
from graphmagic.ir.graph import Variable
from graphmagic.ir.types import ArrayType

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame

SAMPLE_SECONDS, SHARE_SECONDS = 100e-6, 500e-6
WORTH_SHARING = 1e-3
SHARES_PER_THREAD = 40
SAMPLED_SHARE, ENTERING_A_BATCH = 0.35, 30e-6
SAVING_A_BYTE = 0.4e-9  # What a batch must take for each byte that it saves, or more, for threads to pay.
FEWEST_STEPS = 4


class _Share:
    """The scope of some steps of the loop. It keeps what they assign to itself."""

    def __init__(self, frame: "Frame", cursor: dict[str, Any]) -> None:
        self.globals, self.cells, self.frame, self.assigned = frame.globals, frame.cells, frame, cursor

    def read(self, name: str) -> Any:
        return self.assigned[name] if name in self.assigned else self.frame.read(name)

    def write(self, name: str, value: Any) -> None:
        self.assigned[name] = value


class ParallelRun:
    def __init__(self, frame: "Frame", compiled: CompiledIsland, axes: dict[Variable, int], threads: int) -> None:
        self.frame, self.compiled, self.threads = frame, compiled, threads
        self.names = cursor_names(compiled.island.statements[0].attributes["syntax"])
        self.steps: range = frame.read(self.names[0])
        self.written = [(variable.place.read(frame), axis) for variable, axis in axes.items() if variable.place]
        types = compiled.island.entry_types.items()
        self.arrays = [
            variable.place.read(frame) for variable, each in types if variable.place and isinstance(each, ArrayType)
        ]
        self.failed = threading.Event()

    @property
    def taken(self) -> int:
        return self.frame.read(self.names[1])

    @property
    def remaining(self) -> int:
        return sequences.length(self.steps) - self.taken

    def _is_safe(self) -> bool:
        overlaps = (sum(np.may_share_memory(array, other) for other in self.arrays) > 1 for array, _ in self.written)
        are_writable = all(array.flags.writeable for array, _ in self.written)
        return (
            self.remaining >= FEWEST_STEPS
            and min(self.steps[0], self.steps[-1]) >= 0
            and are_writable
            and not any(overlaps)
        )

    def advance(self, between_batches: Callable[[], object]) -> None:
        """Take as many steps as are worth sharing out. The frame's cursor says how far that got."""
        if not self._is_safe():
            return
        if (step_seconds := self._sample()) is None:
            return
        with ThreadPoolExecutor(self.threads - 1, "graphmagic") as pool:
            while self.remaining > 1:
                size = max(1, min(int(SHARE_SECONDS / step_seconds), self.remaining // (8 * self.threads)))
                if not self._batch(size, SHARES_PER_THREAD * self.threads, pool):
                    return
                between_batches()

    def _sample(self) -> float | None:
        """Return the time of a step, if sharing will pay. The first steps may be much quicker than the rest."""
        step_bytes = sum(array.nbytes / max(array.shape[axis], 1) for array, axis in self.written)
        count, fewest_left = 1, self.remaining * (1 - SAMPLED_SHARE)
        while self.remaining - count >= fewest_left:
            started = perf_counter()
            if not self._batch(count, 1, None):
                break
            seconds = perf_counter() - started
            step_seconds = max(seconds - ENTERING_A_BATCH, 0.0) / count
            is_worth_it = step_seconds * self.remaining >= WORTH_SHARING and step_seconds >= SAVING_A_BYTE * step_bytes
            if is_worth_it and (seconds >= SAMPLE_SECONDS or self.remaining - 3 * count < fewest_left):
                return max(step_seconds, 1e-9)
            count *= 3
        return None

    def _batch(self, size: int, count: int, pool: ThreadPoolExecutor | None) -> bool:
        first, last = self.taken, self.taken + min(size * count, self.remaining)
        shares = [
            _Share(self.frame, dict(zip(self.names, (self.steps[: min(start + size, last)], start), strict=True)))
            for start in range(first, last, size)
        ]
        low, high = sorted((self.steps[first], self.steps[last - 1]))
        parts = [array[(slice(None),) * axis + (slice(low, high + 1),)] for array, axis in self.written]
        saved, waiting, is_whole = [part.copy() for part in parts], iter(shares), False
        helpers = (
            [pool.submit(contextvars.copy_context().run, self._work, waiting) for _ in range(self.threads - 1)]
            if pool
            else []
        )
        try:
            self._work(waiting)
            for helper in helpers:
                helper.result()
            is_whole = not self.failed.is_set()
        finally:
            if not is_whole:
                self.failed.set()
                for helper in helpers:
                    helper.exception()
                for part, contents in zip(parts, saved, strict=True):
                    part[...] = contents
        if is_whole:
            assigned = dict(itertools.chain.from_iterable(share.assigned.items() for share in shares))
            for name, value in (assigned | {self.names[0]: self.steps}).items():
                self.frame.write(name, value)
        return is_whole

    def _work(self, waiting: Any) -> None:
        for share in waiting:
            inputs = None if self.failed.is_set() else self.compiled.arguments(share)
            if (
                not inputs
                or self.compiled.run(share, inputs, 1, should_stop=self.failed.is_set).exit.cause is not Cause.FINISHED
            ):
                self.failed.set()
                return
