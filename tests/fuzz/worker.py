"""Compares programs in another process, so that a crash or a hang is one more failure."""

import contextlib
import faulthandler
import gc
import itertools
import linecache
import math
import multiprocessing
import os
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from memory_limit import limited_memory
from parity import LEVELS, Verdict, compare

from graphmagic.executor.islands import parallel_loops
from graphmagic.executor.tuning import costs
from graphmagic.native.linking import disk_cache

LONGEST_PROGRAM = 60  # Seconds, after which it counts as a hang.
PROGRAMS_BETWEEN_COLLECTIONS = 200

_serial_numbers = itertools.count(1)


def _report_unraisable(event):
    """Shrinking breaks many a `__del__`."""
    if getattr(event.object, "__name__", None) != "__del__" or event.object.__module__ != "__main__":
        sys.__unraisablehook__(event)


def _set_older_objects_aside():
    """The search for leaks collects garbage often, which is quick if it only meets one program's objects."""
    if not next(_serial_numbers) % PROGRAMS_BETWEEN_COLLECTIONS:
        gc.unfreeze()
        gc.collect()
    gc.freeze()


def _prepare(environment):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C must not look like a crash.
    parallel_loops.WORTH_SHARING = parallel_loops.SAVING_A_BYTE = 0  # Or no generated loop is long enough to share.
    costs.DRAFT_NOT_WORTH_REPLACING = math.inf  # Or the reruns that look for growth would optimise every program.
    sys.unraisablehook = _report_unraisable
    gc.set_threshold(20_000)  # Syntax trees and graphs would set off twenty collections for each program.


def new_processes(count, **environment):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _prepare, [environment])


def _compare_or_exit(program, levels, seconds, limits_memory):
    _set_older_objects_aside()
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        with limited_memory() if limits_memory else contextlib.nullcontext():
            return compare(program, levels)
    except MemoryError:  # Describing what a cut has let grow.
        return Verdict("out of memory")
    finally:
        faulthandler.cancel_dump_traceback_later()
        linecache.clearcache()
        disk_cache.clear()  # Later programs would seldom gain from it, and a full folder is slow to prune.


class Worker:
    def __enter__(self):
        self.cache = tempfile.TemporaryDirectory()
        self._start()
        return self

    def __exit__(self, *_):
        self.pool.shutdown()
        self.cache.cleanup()

    def _start(self):
        self.pool = new_processes(1, GRAPHMAGIC_CACHE_DIR=self.cache.name)

    def compare(self, program, levels=LEVELS, seconds=LONGEST_PROGRAM, limits_memory=False):
        try:
            return self.pool.submit(_compare_or_exit, program, levels, seconds, limits_memory).result()
        except BrokenProcessPool:
            self._start()
            return Verdict("crash or hang: the process died")
