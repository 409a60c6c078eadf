"""A function that a library keeps calling is compiled because it is hot, and is left as it was afterwards."""

import gc
import pickle
import sys
import threading
import time
import weakref

import numpy as np
import pytest

from graphmagic.executor import callbacks, sampling
from graphmagic.executor.execution import Execution
from graphmagic.ir.spans import Source

SETUP = """
import functools, itertools
def energy(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sin(x[i]) * i
    return total / (1 // (len(x) != 7))
class Model:
    def __call__(self, x):
        return energy(x)
def scaled(by):
    def inner(x):
        total = 0.0
        for each in x:
            total += each * by
        return total
    return inner
rows = rng.random((2000, 200))
"""


def run_until_native(notebook, cell, line, level="O1"):
    """Whether a look finds the function depends on how busy the machine is."""
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        steps = notebook.run(cell, level).steps.values()
        if any(step.span.text.startswith(line) and "native" in step.ran for step in steps):
            return
    pytest.fail("it was never compiled")


@pytest.mark.parametrize(
    ("call", "line"),
    [
        ("np.apply_along_axis(energy, 1, rows)", "total += np.sin"),
        ("np.apply_along_axis(lambda x: energy(x * 2), 1, rows)", "total += np.sin"),
        ("np.apply_along_axis(Model(), 1, rows)", "total += np.sin"),
        ("np.array(sorted(rows, key=energy))", "total += np.sin"),
        ("np.apply_along_axis(scaled(3), 1, np.tile(rows, (9, 1)))", "total += each"),
    ],
)
def test_it_runs_natively_with_the_same_result(notebook, call, line):
    notebook.plain(f"{SETUP}expected = {call}")
    code, interval = notebook["energy"].__code__, sys.getswitchinterval()
    run_until_native(notebook, f"found = {call}\nis_back = energy.__code__", line)
    np.testing.assert_array_equal(notebook["found"], notebook["expected"])
    assert notebook["is_back"] is code
    time.sleep(0.05)
    assert sys.getswitchinterval() == pytest.approx(interval, abs=2e-6)


def test_an_exception_has_the_functions_own_frame_and_leaves_its_code(notebook):
    notebook.plain(f"{SETUP}items = list(rows)")
    code, cell = notebook["energy"].__code__, "found = list(map(energy, items))"
    run_until_native(notebook, cell, "total += np.sin")
    notebook["items"].append(np.ones(7))
    with pytest.raises(ZeroDivisionError) as caught:
        notebook.run(cell, "O1")
    assert [entry.name for entry in caught.traceback if str(entry.path).startswith("<cell")] == ["<module>", "energy"]
    assert notebook["energy"].__code__ is code


def test_a_function_that_is_only_mentioned_is_not_touched(notebook):
    notebook.plain(f"{SETUP}import time\nseen = []")
    notebook.run("list(map(lambda f: (time.sleep(0.03), seen.append(f.__code__)), [energy] * 5))", "O1")
    assert set(notebook["seen"]) == {notebook["energy"].__code__}


def test_it_is_found_in_the_steps_of_a_loop_too(notebook):
    notebook.plain(SETUP)
    cell = "for k in range(400):\n    found = np.apply_along_axis(energy, 1, rows[k : k + 5])"
    run_until_native(notebook, cell, "total += np.sin", level="auto")
    np.testing.assert_array_equal(notebook["found"], [notebook["energy"](row) for row in notebook["rows"][399:404]])


def test_what_a_generator_calls_is_no_callback(notebook):
    notebook.plain(SETUP + "def energies():\n    yield from (energy(row) for row in rows)")
    finder = callbacks.CallbackFinder(Execution(Source("<cell>", []), "auto"), None, {})
    energy, generator, library = (
        (each.__code__, {}, 1) for each in (notebook["energy"], notebook["energies"], pickle.encode_long)
    )
    assert finder._unwatched_call([energy, generator]) is None
    assert finder._unwatched_call([energy, library, generator]) == energy[:2]


def test_a_prologue_that_is_pickled_lets_every_call_through(notebook):
    notebook.plain(SETUP)
    gate = pickle.loads(pickle.dumps(callbacks._CallbackGate(notebook["energy"], None)))
    assert gate.enter(1, 2) is gate


def test_a_look_at_the_stack_keeps_no_object_alive():
    class Item:
        pass

    def look():
        while not done.is_set():
            looks.update(code.co_name for code, *_ in sampling.calls_on_the_stack(own))

    def use(item):
        time.sleep(0)
        return weakref.ref(item)

    own, done, looks, survivors = threading.get_ident(), threading.Event(), set(), 0
    usual, thread = sys.getswitchinterval(), threading.Thread(target=look)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for _ in range(2000):
            survivors += use(Item())() is not None
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(usual + 1e-7)
    assert survivors == 0
    assert "use" in looks


@pytest.mark.parametrize("is_collecting", [True, False])
def test_a_look_at_the_stack_starts_no_collection_among_the_frames(is_collecting):
    """One that lets the other thread run crashes Python 3.11."""

    def down(depth):
        if depth:
            return down(depth - 1)
        gc.collect(0)
        gc.callbacks.append(note)
        try:
            return sampling.calls_on_the_stack(threading.get_ident())
        finally:
            gc.callbacks.remove(note)

    def note(phase, details):
        collections.append(phase)

    collections, usual = [], gc.get_threshold()
    gc.set_threshold(50)
    gc.enable() if is_collecting else gc.disable()
    try:
        calls = down(300)
        assert gc.isenabled() is is_collecting
    finally:
        gc.set_threshold(*usual)
        gc.enable()
    assert len(calls) == sampling.DEEPEST_LOOK
    assert collections.count("start") <= 1, "at most one, after the look"
