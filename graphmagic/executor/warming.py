"""Takes a small cell through every layer, so that the user's first one need not pay for starting them."""

import ast
import gc
import linecache

import numpy as np

from graphmagic.executor.cells import CellRun
from graphmagic.executor.options import Options
from graphmagic.executor.screening import may_gain
from graphmagic.executor.trace import latest
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import NOWHERE
from graphmagic.native.calling.availability import require_native_code
from graphmagic.native.linking import linker

_FILE = "<graphmagic warm-up>"
_NATIVE = """
for i in range(1, len(a)):
    if a[i, 0] < 2 * i:
        a[i] += np.exp(a[i - 1] * -0.5) / (a[i] > 0).sum()
"""
_WATCHED = """
class Tally:
    def add(self, key, seen):
        seen[key] = seen.get(key, 0) + abs(self.step)
        while len(seen) > 2 and key % 2:
            seen.popitem()
        return [key]

tally, seen = Tally(), {}
tally.step = 1.0
for key in range(4):
    keys = tally.add(key, seen)
"""


def warm_up() -> str | None:
    """Return why native code is off, if it is."""
    try:
        require_native_code()
    except Unsupported as problem:
        return problem.at(NOWHERE).message if problem.reason is reasons.NATIVE_CODE_OFF else None
    linker.load_common_support()
    earlier = latest.trace
    try:
        _run(_NATIVE, Options("O1", drafts=True))
        _run(_WATCHED, Options("O0"))
    finally:
        latest.trace = earlier
        linecache.cache.pop(_FILE, None)
    gc.collect()  # The imports have made a full collection due, which would take longer than compiling.
    return None


def _run(text: str, options: Options) -> None:
    linecache.cache[_FILE] = len(text), None, text.splitlines(keepends=True), _FILE
    namespace, tree = {"a": np.ones((20, 20)), "np": np, "__name__": __name__}, ast.parse(text)
    may_gain(tree, namespace)
    run = CellRun(text, tree, namespace, options)
    try:
        with np.errstate(all="ignore"):
            exec(compile(run.tree, _FILE, "exec"), namespace)
    finally:
        run.finish()
