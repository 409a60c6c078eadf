"""Runs the independent steps of a native loop on several threads, a batch at a time.

A step may still have to raise, and then the later ones must not have happened. So a batch writes to private copies. If
any step leaves native code, those are dropped, and the loop goes on from the batch's start on one thread.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from graphmagic.executor.frame import Frame
from graphmagic.executor.islands.private_copies import PrivateCopy
from graphmagic.executor.islands.threads import helped
from graphmagic.ir import sequences
from graphmagic.ir.activations import cursor_names
from graphmagic.ir.graph import Variable
from graphmagic.native.calling.compiled import CompiledIsland
from graphmagic.native.host.foreign_memory import arrays_among, may_map_a_file_twice, owner_of
from graphmagic.native.lowering.exits import Cause

SAMPLE_SECONDS, LONGEST_SAMPLE = 100e-6, 2e-3
BATCH_SECONDS, SHORTEST_SHARE = 30e-3, 200e-6
WORTH_SHARING = 1.2e-3
SAMPLED_SHARE, ENTERING_A_BATCH = 0.35, 30e-6
SAVING_A_BYTE = 1e-9  # What a batch must take for each byte that it copies, or more, for threads to pay.
FEWEST_STEPS = 4


class _Share:
    """The scope of some steps of the loop. It keeps what they assign to itself."""

    def __init__(self, frame: Frame, cursor: dict[str, Any]) -> None:
        self.globals, self.cells, self.frame, self.assigned = frame.globals, frame.cells, frame, cursor

    def read(self, name: str) -> Any:
        return self.assigned[name] if name in self.assigned else self.frame.read(name)

    def write(self, name: str, value: object) -> None:
        self.assigned[name] = value


class ParallelRun:
    def __init__(self, frame: Frame, compiled: CompiledIsland, axes: dict[Variable, int], threads: int) -> None:
        self.frame, self.compiled, self.threads = frame, compiled, threads
        self.names = cursor_names(compiled.island.statements[0].syntax)
        self.steps: range = frame.read(self.names[0])
        self.axes = axes
        self.copies: list[PrivateCopy] = []
        self.failed = threading.Event()
        self.laps: list[int] = []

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
        arrays = list(arrays_among(values))
        overlaps = (sum(self._are_close(array, other) for other in arrays) > 1 for array, _ in self.written)
        are_writable = all(array.flags.writeable for array, _ in self.written)
        return (
            self.remaining >= FEWEST_STEPS * (self.threads if self.compiled.lowered.kernels else 1)
            and min(self.steps[0], self.steps[-1]) >= 0
            and are_writable
            and not any(overlaps)
            and not may_map_a_file_twice(arrays)
        )

    def _are_close(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Some of NumPy's loops round otherwise for operands that only touch, which a copy would no longer do."""
        (a_low, a_high), (b_low, b_high) = byte_bounds(a), byte_bounds(b)
        is_one_block = bool(self.compiled.lowered.kernels) and owner_of(a) is owner_of(b)
        margin = max(map(abs, (0, *a.strides, *b.strides))) if is_one_block else 0
        return a_low < b_high + margin and b_low < a_high + margin

    def advance(self, between_batches: Callable[[], object]) -> None:
        """Take as many steps as are worth sharing out. The frame's cursor says how far that got."""
        if self._is_safe():
            self.copies = list(map(PrivateCopy, self.axes.values()))
            self._take_batches(between_batches)
            for copy in self.copies:
                copy.close()

    def _take_batches(self, between_batches: Callable[[], object]) -> None:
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
        arrays, waiting = [array for array, _ in self.written], iter(shares)
        stand_ins = {id(array): copy.open(array, low, high) for array, copy in zip(arrays, self.copies, strict=True)}
        with helped(functools.partial(self._help, waiting, stand_ins), helper_count):
            self._work(waiting, stand_ins)
        assigned = dict(itertools.chain.from_iterable(share.assigned.items() for share in shares))
        views = arrays_among(assigned.values())
        if self.failed.is_set() or any(copy.is_viewed_by(view) for view in views for copy in self.copies):
            self.failed.set()
            return False
        try:
            self._keep(arrays, assigned)
        except BaseException:  # Ctrl-C must not leave half of it kept.
            self._keep(arrays, assigned)
            raise
        return True

    def _keep(self, arrays: list[np.ndarray], assigned: dict[str, object]) -> None:
        for array, copy in zip(arrays, self.copies, strict=True):
            copy.write_back(array)
        for name, value in (assigned | {self.names[0]: self.steps}).items():
            self.frame.write(name, value)

    def _help(self, waiting: Iterator[_Share], stand_ins: dict[int, np.ndarray]) -> None:
        with contextlib.suppress(Exception):  # The caller will meet it, when it takes the same steps alone.
            self._work(waiting, stand_ins)

    def _work(self, waiting: Iterator[_Share], stand_ins: dict[int, np.ndarray]) -> None:
        is_whole = False
        try:
            is_whole = all(self._finishes(share, stand_ins) for share in waiting)
        finally:
            if not is_whole:
                self.failed.set()

    def _finishes(self, share: _Share, stand_ins: dict[int, np.ndarray]) -> bool:
        compiled = self.compiled
        inputs = None if self.failed.is_set() else compiled.arguments(share)
        if not inputs or compiled.obstacle(inputs) or stand_ins.keys() - set(map(id, inputs)):
            return False
        is_sampled = self.frame.execution.is_sampled and threading.get_ident() == self.frame.execution.thread
        outcome = compiled.run(
            share, inputs, 0, should_stop=self.failed.is_set, copies=stand_ins, is_sampled=is_sampled
        )
        self.laps.append(outcome.laps)
        return outcome.exit.cause is Cause.FINISHED
