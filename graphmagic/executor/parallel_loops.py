"""Runs the independent steps of a native loop on several threads, a batch at a time.

A step may still have to raise, and then the later ones must not have happened. So what a batch will write is saved
first. If any step leaves native code, the batch is undone, and the loop goes on from its start on one thread.
"""

import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from graphmagic.executor.native.compiled import CompiledIsland
from graphmagic.executor.native.exits import Cause
from graphmagic.executor.native.launcher import MOST_THREADS
from graphmagic.frontend.activations import cursor_names
from graphmagic.ir import sequences
from graphmagic.ir.graph import Variable

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame

SAMPLE_SECONDS, LONGEST_SAMPLE = 100e-6, 2e-3
BATCH_SECONDS, SHORTEST_SHARE = 30e-3, 200e-6
WORTH_SHARING = 1.2e-3
SAMPLED_SHARE, ENTERING_A_BATCH = 0.35, 30e-6
SAVING_A_BYTE = 0.4e-9  # What a batch must take for each byte that it saves, or more, for threads to pay.
FEWEST_STEPS = 4


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as a short loop. A forked process has none of its parent's."""
    return ThreadPoolExecutor(MOST_THREADS, "graphmagic")


def _arrays_in(value: Any) -> list[np.ndarray]:
    if type(value) is tuple:
        return [array for item in value for array in _arrays_in(item)]
    return [value] if type(value) is np.ndarray else []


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
        self.axes = axes
        self.failed = threading.Event()

    @property
    def taken(self) -> int:
        return self.frame.read(self.names[1])

    @property
    def remaining(self) -> int:
        return sequences.length(self.steps) - self.taken

    @property
    def written(self) -> list[tuple[np.ndarray, int]]:
        """They are not kept, because a helper thread may hold this object for a moment after the loop."""
        return [(variable.place.read(self.frame), axis) for variable, axis in self.axes.items() if variable.place]

    def _is_safe(self) -> bool:
        types = self.compiled.island.entry_types.items()
        values = [variable.place.read(self.frame) for variable, _ in types if variable.place]
        arrays = [array for value in values for array in _arrays_in(value)]
        overlaps = (sum(np.may_share_memory(array, other) for other in arrays) > 1 for array, _ in self.written)
        are_writable = all(array.flags.writeable for array, _ in self.written)
        return (
            self.remaining >= FEWEST_STEPS * (self.threads if self.compiled.lowered.kernels else 1)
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
        while self.remaining > 1 and step_seconds * self.remaining >= WORTH_SHARING / 2:
            started, before = perf_counter(), self.taken
            if not self._batch(self._share_sizes(step_seconds), self.threads - 1):
                return
            step_seconds = (perf_counter() - started) * self.threads / (self.taken - before)
            between_batches()

    def _share_sizes(self, step_seconds: float) -> Iterator[int]:
        """They shrink, so that the threads end together. Each needs the interpreter's lock to start and to end."""
        left = min(self.remaining, self.threads * max(FEWEST_STEPS, int(BATCH_SECONDS / step_seconds)))
        fewest = int(SHORTEST_SHARE / step_seconds) + 1
        while left:
            size = min(left, max(fewest, left // (2 * self.threads)))
            left -= size
            yield size

    def _sample(self) -> float | None:
        """Return the time of a step, if sharing will pay. The first steps may be much quicker than the rest."""
        step_bytes = sum(array.nbytes / max(array.shape[axis], 1) for array, axis in self.written)
        count, fewest_left = 1, self.remaining * (1 - SAMPLED_SHARE)
        while self.remaining - count >= fewest_left:
            started = perf_counter()
            if not self._batch([count], 0):
                break
            seconds = perf_counter() - started
            step_seconds = max(seconds - ENTERING_A_BATCH, 0.0) / count
            is_worth_it = step_seconds * self.remaining >= WORTH_SHARING and step_seconds >= SAVING_A_BYTE * step_bytes
            is_reliable = seconds >= (SAMPLE_SECONDS if count > 1 else LONGEST_SAMPLE / 2)  # The first entry is slow.
            if is_worth_it and (is_reliable or self.remaining - 3 * count < fewest_left):
                return max(step_seconds, 1e-9)
            if seconds > LONGEST_SAMPLE:
                break
            count *= 3
        return None

    def _batch(self, sizes: Iterable[int], helper_count: int) -> bool:
        bounds = first, *_, last = [*itertools.accumulate(sizes, initial=self.taken)]
        shares = [
            _Share(self.frame, dict(zip(self.names, (self.steps[:stop], start), strict=True)))
            for start, stop in itertools.pairwise(bounds)
        ]
        low, high = sorted((self.steps[first], self.steps[last - 1]))
        parts = [array[(slice(None),) * axis + (slice(low, high + 1),)] for array, axis in self.written]
        saved, waiting, is_whole = [part.copy() for part in parts], iter(shares), False
        helpers = []
        try:
            for _ in range(helper_count):
                helpers.append(_pool(os.getpid()).submit(contextvars.copy_context().run, self._work, waiting))
            self._work(waiting)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
            is_whole = not self.failed.is_set()
        finally:
            if not is_whole:
                self.failed.set()
                wait([helper for helper in helpers if not helper.cancel()])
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
                or self.compiled.run(share, inputs, 0, should_stop=self.failed.is_set).exit.cause is not Cause.FINISHED
            ):
                self.failed.set()
                return
