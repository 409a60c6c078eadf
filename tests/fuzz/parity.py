"""Runs cells as plain Python and through the compiler, and compares everything that a user could observe."""

import ast
import asyncio
import contextlib
import functools
import hashlib
import inspect
import io
import itertools
import linecache
import logging
import os
import sys
import traceback
import warnings
import weakref
import zlib
from dataclasses import dataclass, field

import numpy as np
from descriptions import aliasing, describe, without_addresses
from leaks import leak, steady_growth
from random_states import global_states, seeded_globals

from graphmagic.executor.cells import CellRun
from graphmagic.executor.functions import Gate
from graphmagic.executor.options import Options
from graphmagic.executor.trace import latest
from graphmagic.frontend.source.definitions import FUTURE_FLAGS

# `auto` comes before the levels that compile at once, because it would find their code and not decide for itself.
# A draft is the unoptimised code that `auto` starts with.
LEVELS = ("O0", "auto", "O1_draft", "O2")
DRAFTS = ("O0", "auto", "O1_draft", "O2_draft")
# Both tiers are made from one text, and optimising it takes longer than all the rest of a comparison.
OPTIMISED_ONE_IN = 4
PLAIN = "# plain\n"  # A cell that starts with this runs without the compiler, though it may call a `@jit` function.
RESET = "# reset\n"  # After PLAIN: this cell sets all the data anew, so the program can be repeated from here.
GROWTH_LEVEL = "O1_draft"
SEPARATOR = "# %%\n"


def levels_for(program):
    return DRAFTS if zlib.crc32(program.encode()) % OPTIMISED_ONE_IN else LEVELS


def mismatch(a, b):
    """Say where two descriptions first differ, or return None. Only the bits inside a NaN may differ."""
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return next(filter(None, map(mismatch, a, b)), None)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and (a.shape, a.dtype) == (b.shape, b.dtype)):
        is_equal = type(a) is type(b) and not isinstance(a, np.ndarray | tuple) and a == b
        return None if is_equal else f"{a!r:.300} became {b!r:.300}"
    if a.tobytes("A") == b.tobytes("A") and a.strides == b.strides:
        return None
    if a.dtype.kind == "c":
        return mismatch((a.real, a.imag), (b.real, b.imag))
    wrong = (a != b) & ((a == a) | (b == b))
    if a.dtype.kind == "f":
        wrong |= (np.signbit(a) != np.signbit(b)) & (a == a)
    return f"{wrong.sum()} of {a.size} values, as {a[wrong][0]!r} became {b[wrong][0]!r}" if wrong.any() else None


def register(text):
    """Give a cell a file name, under which its source can be found as it can in IPython."""
    name = f"<cell-{hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    return name


def _compiled(tree, name):
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    for statement in tree.body:
        code = compile(ast.Module([statement], []), name, "exec", flags, dont_inherit=True)
        flags |= code.co_flags & FUTURE_FLAGS
        yield code


@functools.lru_cache(maxsize=16)
def _compiled_once(text, name):
    with warnings.catch_warnings(action="ignore"):  # Or only the first run would have them.
        return list(_compiled(ast.parse(text), name))


def _execute(statements, namespace):
    for code in statements:
        if code.co_flags & inspect.CO_COROUTINE:
            asyncio.run(eval(code, namespace))
        else:
            exec(code, namespace)


def _options(level):
    return Options(level.removesuffix("_draft"), drafts=level.endswith("_draft"))


def run_cell(text, namespace, level):
    """Run a cell a statement at a time, as IPython does. A level of None is plain Python."""
    name = register(text)
    if text.startswith(PLAIN):
        _execute(_compiled_once(text, name), namespace)
    elif not level:
        _execute(_compiled(ast.parse(text), name), namespace)
    else:
        run = CellRun(text, ast.parse(text), namespace, _options(level))
        try:
            _execute(_compiled(run.tree, name), namespace)
        finally:
            run.finish()


def new_namespace(level):
    def jit(function):
        return (level and Gate(function, _options(level)).gated()) or function

    return {"__name__": "__main__", "jit": jit}


def _variables(namespace):
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


def call_with_a_local(function, arguments, watched):
    """A traceback that the compiler keeps, or leaves in a cycle, keeps this frame and its locals too."""
    watched["local"] = _local = set()
    return function(*arguments)


def observe_cell(text, namespace, level, opens_instances=True):
    output, failure, callers_locals = io.StringIO(), None, weakref.WeakValueDictionary()
    with contextlib.redirect_stdout(output), warnings.catch_warnings(record=True, action="always") as caught:
        try:
            call_with_a_local(run_cell, (text, namespace, level), callers_locals)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = tuple((frame.name, frame.lineno) for frame in frames if frame.filename.startswith("<cell-"))
            failure = type(error).__name__, without_addresses(str(error)), lines
    names = _variables(namespace)
    kinds = {f"{each.category.__name__}: {str(each.message).split(' encountered in')[0]}" for each in caught}
    return {
        "exception": failure,
        "the caller's locals": "kept" if callers_locals else "freed",
        "output": without_addresses(output.getvalue()),
        "warnings": ", ".join(sorted(kinds)),
        **{f"variable {name}": describe(value, opens_instances) for name, value in names.items()},
        "aliasing": aliasing(names, opens_instances),
        "global random state": global_states(),
        "error state": repr(np.geterr()),
    }


@dataclass
class Run:
    seen: list = field(default_factory=list)
    bugs: list = field(default_factory=list)
    native_lines: set = field(default_factory=set)
    namespace: dict = field(default_factory=dict)


class _BugListener(logging.Handler):
    def __init__(self, bugs):
        super().__init__()
        self.bugs = bugs

    def emit(self, record):
        if record.exc_info:
            error = record.exc_info[1]
            place = traceback.extract_tb(error.__traceback__)[-1]
            self.bugs.append(f"compiler bug in {place.name}: {error!r:.200} at {place.filename}:{place.lineno}")


def observe(program, level):
    """`program` is the text of some cells, with `SEPARATOR` between them."""
    run, cells = Run(namespace=new_namespace(level)), program.split(SEPARATOR)
    # Reading `__dict__` changes how CPython stores an instance, and the compiler should meet it as it was made.
    setup = len(list(itertools.takewhile(lambda cell: cell.startswith(PLAIN), cells[:-1])))
    logger, listener = logging.getLogger("graphmagic"), _BugListener(run.bugs)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(listener)
    try:
        with np.errstate(), np.printoptions(), seeded_globals():
            for index, cell in enumerate(cells):
                latest.trace = None
                run.seen.append(observe_cell(cell, run.namespace, level, opens_instances=index >= setup))
                steps = latest.trace.steps.values() if latest.trace else ()
                run.native_lines |= {
                    step.span.source.line(step.span.line).strip() for step in steps if "native" in step.ran
                }
    finally:
        logger.removeHandler(listener)
    return run


def differences(plain, other):
    """Yield which cell and what of it differs between two runs, and how."""
    for number, (a, b) in enumerate(zip(plain.seen, other.seen, strict=True), 1):
        for key in a | b:
            if found := mismatch(a.get(key), b.get(key)):
                yield f"{key} in cell {number}", " ".join(found.split())


def _growth(program, run, level):
    def repeat():
        for cell in cells:
            with contextlib.suppress(Exception):
                run_cell(cell, run.namespace, level)

    cells = program[program.index(PLAIN + RESET) :].split(SEPARATOR)
    with (
        open(os.devnull, "w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        warnings.catch_warnings(action="ignore"),
        seeded_globals(),
    ):
        return steady_growth(repeat)


def _faults(program, plain, run, level):
    yield from run.bugs
    yield from map(": ".join, differences(plain, run))
    if found := leak(_variables(plain.namespace), _variables(run.namespace)):
        yield f"leak: {found}"
    if level == GROWTH_LEVEL and PLAIN + RESET in program:
        blocks = _growth(program, run, level)
        if blocks and not _growth(program, observe(program, None), None):
            yield f"growth: each run keeps {blocks} more blocks of memory"


@dataclass
class Verdict:
    fault: str | None = None
    native_lines: set = field(default_factory=set)
    exceptions: list = field(default_factory=list)  # In plain Python.


def compare(program, levels=LEVELS):
    modules, plain = len(sys.modules), observe(program, None)
    if len(sys.modules) != modules:  # A library may draw random numbers when it is first imported.
        plain = observe(program, None)
    verdict = Verdict(exceptions=[cell["exception"] for cell in plain.seen if cell["exception"]])
    for level in levels:
        run = observe(program, level)
        verdict.native_lines |= run.native_lines
        if fault := next(_faults(program, plain, run, level), None):
            verdict.fault = f"{fault} (at level {level})"
            break
    return verdict
