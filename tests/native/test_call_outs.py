"""Any Python code can be called from inside a native loop, which notices what that code changes."""

import gc

import pytest

from graphmagic.executor.tuning import policy
from graphmagic.native.calling import surroundings

# A method wrapper keeps it from being inlined.
MEDDLER = """
import operator, warnings
gain, a, log = 1.5, np.arange(6.0), []
def scale(x, by=2):
    return x * by
def one(each):
    return 1
class Box:
    size = 3
box = Box()
def meddle(i):
    global gain, a, total, len
    try:
        return i
    finally:
        if i == 20:
            %s
meddler = meddle.__call__
"""


def runs(trace):
    return sum(unit.runs for unit in trace.units.values())


def test_an_unknown_call_does_not_leave_native_code(same):
    cell = """
    total = 0
    for i in range(500):  # native
        total += zlib.crc32(b"step", i) % 7 + len(f"{i}:{total}")  # python
        total -= i  # native
    """
    assert runs(same("import zlib", cell)) < 10


@pytest.mark.parametrize("can_watch", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        "gain = 4",
        "total = 0.5",
        "a = np.ones(9)",
        "a.shape = 2, 3",
        "len = one",
        "scale.__defaults__ = (5,)",
        "scale.__code__ = (lambda x, by: x - by).__code__",
        "Box.size = 4",
        "box.size = 0.5",
        "log.append((i, total, globals()['i']))",
        "math.tau, kept.tau = 3.0, math.tau",
    ],
)
def test_what_the_call_changes_is_noticed(same, monkeypatch, change, can_watch):
    monkeypatch.setattr("math.tau", 6.25)
    if not can_watch:
        monkeypatch.setattr(surroundings, "slot_in_dict", lambda table, key: None)
    cell = """
    total, math.tau, kept = 0.0, 6.25, Box()
    for i in range(40):  # native
        total += gain
        meddler(i)  # python
        total += scale(gain) + len(a) + box.size + math.tau  # native
    """
    same(MEDDLER % change, cell)


def test_a_change_of_the_error_state_holds_from_the_next_statement(same):
    cell = """
    with np.errstate(over="ignore"):
        for i in range(40):  # native
            meddler(i)
            b = np.sort(a * 1e308)
    """
    same(MEDDLER % "np.seterr(over='raise')", cell, raises="FloatingPointError")


def test_a_warning_comes_from_the_users_line(notebook):
    notebook.plain("import functools, warnings\nwarn = functools.partial(warnings.warn, UserWarning('once more'))")
    with pytest.warns(UserWarning, match="once more") as caught:
        notebook.run("n = 0\nfor i in range(40):\n    n += i\n    warn()")
    assert notebook.step("n +=").decision == "native"
    assert [each.lineno for each in caught] == [4] * 40


def test_an_exception_has_the_frames_of_the_inlined_calls(same):
    setup = """
    def parse(i):
        for text in "1", "1x"[: 1 + i // 30]:
            value = decode(text)
        return value
    decode = int.__call__
    """
    same(setup, "n = 0\nfor i in range(40):  # native\n    n += parse(i)", raises="ValueError")


def test_a_library_that_reads_its_callers_variables_finds_them(same):
    setup = """
    import sys
    class Table:
        query = staticmethod(eval("lambda text: sys._getframe(1).f_locals[text]"))
    def total_of(table):
        total = 0
        for limit in range(40):
            total += limit * 2
            total += table.query("limit")
        return total
    """
    same(setup, "total = total_of(Table())")


@pytest.mark.parametrize(
    "iterable", ["squares(40)", "map(abs, range(-20, 20))", "itertools.accumulate(range(40))", "Countdown(40)"]
)
def test_a_loop_over_any_iterator(same, iterable):
    setup = """
    import itertools
    log = []
    def squares(count):
        for k in range(count):
            log.append(total)
            yield k * k
    class Countdown:
        def __init__(self, left):
            self.left = left
        def __iter__(self):
            log.append("iter")
            return self
        def __next__(self):
            self.left -= 1
            if not self.left:
                raise StopIteration
            return self.left
    """
    assert runs(same(setup, f"total = 0\nfor each in {iterable}:\n    total += each  # native")) < 10


def test_a_generator_that_is_broken_out_of_is_closed_at_once(same):
    setup = """
    log = []
    def numbers():
        try:
            yield from range(9)
        finally:
            log.append("closed")
    """
    cell = """
    for i in range(30):
        for k in numbers():
            if k > i % 5:  # native
                break
        log.append(i)
    """
    same(setup, cell)


def test_a_file_is_closed_when_python_would(same, tmp_path):
    cell = f"""
    n = 0
    for i in range(30):
        n += i  # native
        open({str(tmp_path / "file")!r}, "w").write(str(i))
        n += int(open({str(tmp_path / "file")!r}).read())
    """
    same("import warnings", f"with warnings.catch_warnings(action='ignore'):{cell.replace(chr(10), chr(10) + '  ')}")


def test_views_that_are_passed_on_do_not_pile_up(notebook):
    notebook.plain(
        "import sys, time\na = np.ones((3, 9))\nblocks, pause, counts = sys.getallocatedblocks, time.sleep, []"
    )
    notebook.run("""
        for i in range(20_000):
            id(a[i % 3])
            if i % 500 == 0:
                pause(0.005)
                counts.append(blocks())
        """)
    assert notebook.step("for i").decision == "native"
    assert notebook["counts"][-1] - notebook["counts"][5] < 5000


CLAIMED = """
    total = 0.0
    for i in range(40):
        if i > 25:
            x = opaque(values[i])  # @jit.typing: () -> float
            total += x
    """


def test_a_claim_gives_a_call_its_type_before_it_has_ever_run(notebook):
    notebook.plain("import copy\nopaque, values = copy.copy, [0.5] * 40")
    (unit,) = notebook.run(CLAIMED).units.values()
    assert (unit.side_exits, notebook.step("total +=").decision, notebook["total"]) == (0, "native", 7.0)


def test_a_claim_that_fails_in_native_code_is_reported(notebook):
    notebook.plain("import copy\nopaque, values = copy.copy, [0.5] * 38 + [2j, 0.5]")
    notebook.run(CLAIMED)
    note = notebook.step("x =").types["x"]
    assert (note.text, note.stated, notebook["total"]) == ("complex", "float", 6.5 + 2j)


def test_what_python_gives_in_an_inner_loop_is_learnt_before_compiling(notebook, monkeypatch):
    monkeypatch.setattr(policy.Attention, "is_due", lambda self, ledger, free_looks, allowance: self.looks < free_looks)
    notebook.plain("""
        class Agent:
            def __init__(self):
                self.value = 2
            def meet(self, other):
                total = 0
                for k in range(60):
                    total += self.value * k + other.value
                return total
        def play(agents):
            totals, rows = np.zeros(100), np.arange(100)
            others = (rows + 1) % 100
            for n in range(3000):
                for i, j in zip(rows, others):
                    a, b = agents[i], agents[j]
                    totals[i] += a.meet(b)
            return totals
    """)
    trace = notebook.run("totals = play(np.array([Agent() for _ in range(100)]))", "auto")
    assert set(notebook["totals"]) == {3000 * (2 * sum(range(60)) + 120)}
    assert "native" in notebook.step("total +=").ran
    assert not any(unit.side_exits for unit in trace.units.values())


@pytest.mark.parametrize("ending", ["break", "pass"])
def test_a_generator_is_closed_when_its_loop_ends_after_a_statement_in_python(same, ending):
    setup = """
    log = []
    def watched():
        try:
            yield from (1, 2, 3)
        finally:
            log.append("closed")
    """
    cell = f"""
    for i in range(30):  # native
        for v in watched():
            log.append(len(globals()) > 0)
            {ending}
            if v == 2:
                break
        log.append(i)
    """
    same(setup, cell)


def test_building_a_loop_keeps_no_variable_of_a_function_that_fails(notebook):
    notebook.plain("""
    import weakref
    class Box:
        pass
    def fails(boxes):
        box = Box()
        boxes.append(weakref.ref(box))
        for i in range(40):
            undefined(i) if i == 30 else None
    """)
    gc.disable()
    try:
        notebook.run("boxes = []\ntry:\n    fails(boxes)\nexcept NameError:\n    pass")
        assert notebook["boxes"][0]() is None
    finally:
        gc.enable()
