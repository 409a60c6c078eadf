"""Lists, dicts, sets, strings and instances in native loops. They are the user's real objects."""

import gc
import sys

import pytest

from graphmagic.native.calling import availability
from graphmagic.native.host import object_layouts

BODY = """
class Body:
    gravity = 9.5
    def __init__(self, pos, vel=0.0):
        self.pos, self.vel = pos, vel
    @property
    def speed(self):
        return abs(self.vel)
    def step(self, dt):
        self.vel -= self.gravity * dt
        self.pos += self.vel * dt
bodies = [Body(float(k)) for k in range(9)]
"""


def side_exits(trace):
    return sum(unit.side_exits for unit in trace.units.values())


def test_attributes_methods_properties_and_constructors(same):
    cell = """
    total = 0.0
    for i in range(30):  # native
        for body in bodies:  # native
            body.step(0.5)  # native
            total += body.speed if body is not bodies[0] else 0.0  # native
        bodies[i % 9] = Body(total, vel=1.5)  # native
    """
    assert side_exits(same(BODY, cell)) == 0


@pytest.mark.parametrize(
    "definition",
    [
        "@dataclasses.dataclass\nclass Point:\n    x: float\n    y: int = 3",
        "@dataclasses.dataclass(slots=True)\nclass Point:\n    x: float\n    y: int = 3",
        "Point = collections.namedtuple('Point', 'x y', defaults=[3])",
        "class Point(typing.NamedTuple):\n    x: float\n    y: int = 3",
    ],
)
def test_records(same, definition):
    cell = """
    for i in range(30):  # native
        points.append(Point(points[-1].x * 0.5 + points[i].y))  # native
    """
    assert side_exits(same(f"import collections, dataclasses, typing\n{definition}\npoints = [Point(1.0)]", cell)) == 0


@pytest.mark.parametrize(
    "patch",
    ["Body.step = lambda self, dt: None", "Body.gravity = 1", "bodies[3].step = abs", "bodies[3].gravity = 2.0"],
)
def test_a_patch_is_noticed(same, patch):
    cell = f"""
    for i in range(30):  # native
        for body in bodies:
            body.step(0.5)
        if i == 20:
            {patch}
    """
    same(BODY, cell)


@pytest.mark.parametrize(
    "line",
    [
        "table[i % 7, 'a'] = table.get((i % 7, 'a'), 0) + 1",
        "groups[i % 3].append(i * 0.5)",
        "counts[text[i % 9 : i % 9 + 2]] += 1",
        "seen.add((i * i) % 17)",
        "n += (i % 5 in seen) + (text[i % 9] in 'aé') + ord(text[-1 - i % 9])",
        "queue.append(queue.popleft() + i)",
        "heapq.heappush(heap, (-i % 7 * 0.5, i))",
        "bisect.insort(items, i * 37 % 11)",
        "items[i % 3], items[-1] = items[-1], items[0]",
        "grid.append([0] * 3 + grid[-1][1:3])",
        "n += a[items[:2]].sum() + a[range(2)].sum()",
        "del items[bisect.bisect_left(items, items.pop() * 0) : 0]; items.append(i)",
    ],
)
def test_containers_and_text(same, line):
    setup = """
    import bisect, collections, heapq
    table, groups, counts = {(0, 'a'): 1}, collections.defaultdict(list), collections.Counter('a')
    seen, queue, heap, items, grid = {1}, collections.deque([1, 2]), [], [0, 1, 2], [[1, 2, 3]]
    text, n, a = 'naïve café', 0, np.arange(99)
    """
    assert side_exits(same(setup, f"for i in range(40):  # native\n    {line}  # native")) == 0


def test_an_item_of_a_new_type_is_learnt(same):
    cell = """
    total = 0
    for each in items:  # native
        total += each
    """
    assert 0 < side_exits(same("items = [1] * 500 + [0.5] * 90 + [1] * 900", cell)) < 10


@pytest.mark.parametrize("change", ["table[i + 50] = 1", "table.pop(0)"])
def test_a_dict_that_changes_during_iteration_raises(same, change):
    cell = f"""
    for i in range(30):  # native
        for key in table:
            if i == 20:
                {change}
    """
    same("table = dict.fromkeys(range(5), 0)", cell, raises="RuntimeError")


def test_the_users_own_hash_and_equality_run_as_often(same):
    setup = """
    log = []
    class Key:
        def __hash__(self):
            log.append("hash")
            return 1
        def __eq__(self, other):
            log.append("eq")
            return False
    table = {Key(): 0, 2: 0}
    """
    assert side_exits(same(setup, "for i in range(20):\n    table[i % 3] = i")) > 0


def test_a_weak_reference_dies_in_time(same):
    setup = f"import weakref{BODY}log = []\nwatched = weakref.ref(bodies[7], lambda _: log.append(i))"
    same(setup, "for i in range(9):  # native\n    bodies[i] = Body(0.5)\nassert log == [7]")


@pytest.mark.parametrize("update", ["out += 'ab'[i % 2]", "out = out + 'ab'[i % 2]"])
@pytest.mark.parametrize("level", ["O0", "O2"])
def test_a_string_that_grows_is_not_copied(notebook, update, level):
    """A copy has a new address at each step, and a block that grows seldom has."""
    notebook.plain(f"""
        def build(moves):
            out, last = "x" * 5000, 0
            for i in range(2000):
                {update}
                moves += id(out) != last
                last = id(out)
            return moves
        """)
    notebook.run("moves = build(0)", level)
    assert notebook["moves"] < 500
    assert (notebook.step(update).decision == "native") is (level == "O2")


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(notebook, is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        notebook.run("import gc\nout = []\nfor i in range(20):\n    out.append([i * 2, gc.isenabled()])")
        assert gc.isenabled() is is_enabled
    finally:
        gc.enable()
    assert notebook.step("for i").decision == "native"
    assert {state for _, state in notebook["out"]} == {is_enabled}


def test_references_are_balanced(notebook):
    notebook.plain("shared, out, table = [1.5], [], {}")
    before = sys.getrefcount(notebook["shared"])
    notebook.run("for i in range(99):\n    out.append((shared, i))\n    table[i % 3] = out.pop()[0]")
    assert notebook.step("table[").decision == "native"
    after = sys.getrefcount(notebook["shared"])
    assert after == before + 3


@pytest.mark.parametrize("name", ["LIST_ROOM", "TEXT_HASH", "FIRST_DIGIT", "DICT_VALUES", "SET_MASK", "CELL_CONTENTS"])
def test_a_layout_that_has_moved_is_found(monkeypatch, name):
    assert object_layouts.has_known_layouts()
    monkeypatch.setattr(object_layouts, name, getattr(object_layouts, name) - 8)
    assert not object_layouts.has_known_layouts()


def test_keys_that_hash_in_an_unknown_way_cost_only_speed(same, monkeypatch):
    monkeypatch.setattr(availability, "_finds_keys", lambda: False)
    same("table = {}", "for i in range(20):  # numpy [native-code-off]\n    table[i % 3] = i")


def test_unknown_instances_are_read_through_pythons_own_functions(same, monkeypatch):
    monkeypatch.setattr(object_layouts, "_knows_instances", lambda: False)
    same(BODY, "for body in bodies:\n    body.step(0.5)  # native")


@pytest.mark.parametrize("line", ["table[i] = table.get(i, 0) + 1", "bodies[i].step(0.5)", "x = rng.normal()"])
def test_check_does_not_repeat_what_it_cannot_undo(notebook, line):
    notebook.plain(f"{BODY}table = {{}}")
    (unit,) = notebook.run(f"for i in range(9):\n    {line}", checks=True).units.values()
    assert "cannot be undone" in unit.check.skipped_because
    assert set(notebook["table"].values()) <= {1}
    assert {body.vel for body in notebook["bodies"]} <= {0.0, -4.75}


def test_a_loop_that_is_refused_keeps_none_of_the_objects_that_it_looked_at(notebook):
    notebook.plain("""
        class Mortal:
            def __init__(self, value):
                self.value = value
            def __del__(self):
                ended.append(self.value)
        ended, mortals = [], [Mortal(k) for k in range(9)]
    """)
    gc.disable()
    try:
        notebook.run("for i in range(8):\n    def step(): return 1\n    m = step()\n    mortals.remove(mortals[1])")
    finally:
        gc.enable()
    assert notebook["ended"] == list(range(1, 9))
