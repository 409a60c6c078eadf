"""Memory that something else also reaches: another thread, another mapping of its file, or `resize`."""

import itertools
import threading
import warnings

import numpy as np
import pytest

import graphmagic as gm
from graphmagic.executor.islands import parallel_loops
from graphmagic.native.calling.compiled import CompiledIsland
from graphmagic.native.host.foreign_memory import may_map_a_file_twice


@pytest.fixture
def always_shared(monkeypatch):
    monkeypatch.setenv("GRAPHMAGIC_NUM_THREADS", "3")
    monkeypatch.setattr(parallel_loops, "SAVING_A_BYTE", 0)
    monkeypatch.setattr(parallel_loops, "WORTH_SHARING", 0)


@pytest.mark.usefixtures("always_shared")
@pytest.mark.parametrize("dtype", [float, complex, np.int16])
@pytest.mark.parametrize("stop", [150, 999])
def test_a_threaded_loop_keeps_what_is_written_beside_and_beyond_its_steps(notebook, monkeypatch, dtype, stop):
    out, run, shares, lock = np.zeros((200, 2), dtype), CompiledIsland.run, [], threading.Lock()

    def run_beside_a_writer(compiled, scope, inputs, threads, *rest, **named):
        if not threads:
            with lock:
                shares.append(1)
                out[:, 1] += 1
                out[stop:, 0] += 1
        return run(compiled, scope, inputs, threads, *rest, **named)

    monkeypatch.setattr(CompiledIsland, "run", run_beside_a_writer)
    notebook.names.update(out=out, stop=stop)
    notebook.run(
        """
        try:
            for i in range(200):
                s = 0
                for j in range(5000):
                    s += j & 1
                out[i, 0] = s + 0 // (i - stop)
        except ZeroDivisionError:
            pass
        """
    )
    assert len(shares) > 3
    assert out[:, 1].tolist() == [len(shares)] * 200
    assert out[:, 0].tolist() == ([2500] * stop + [len(shares)] * 200)[:200]


def test_a_masked_assignment_writes_only_where_the_mask_is_true():
    @gm.jit(jit_level="O1")
    def fill(x, mask, count):
        for step in range(count):
            x[mask] = step

    x, odd = np.zeros(40_000), np.arange(40_000) % 2 == 1
    fill(x, odd, 2)
    assert [line["decision"] for line in gm.last_report().to_dict()["lines"] if "x[mask]" in line["source"]] == [
        "native"
    ]
    is_done, lost = threading.Event(), 0

    def keep_filling():
        while not is_done.is_set():
            fill(x, odd, 50)

    (thread := threading.Thread(target=keep_filling)).start()
    for number in range(1, 60):
        x[::2] = number
        is_done.wait(0.001)
        lost += (x[::2] != number).sum()
    is_done.set()
    thread.join()
    assert lost == 0


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float", "complex"])
def test_masks_of_every_density(same, dtype):
    setup = f"x = np.zeros(1000, {dtype!r}); y = x.copy()[::2]; mask = rng.random(1000) < np.linspace(-1, 2, 1000)"
    same(
        setup + "; half = mask[::2].copy()", "for i in range(2):\n    x[mask] = 3  # native\n    y[half] = 1  # native"
    )


@pytest.fixture
def mapped(tmp_path):
    return f"""
        path = {str(tmp_path / "data")!r}
        if not __import__("os").path.exists(path):
            np.zeros(4000).tofile(path)
        out, source = (np.asarray(np.memmap(path, float, mode)) for mode in ("r+", "r"))
        out[:], x = rng.random(4000), rng.random(400)
        """


@pytest.mark.usefixtures("always_shared")
def test_a_value_that_is_carried_through_two_maps_of_one_file(same, mapped):
    cell = """
        for i in range(1, 1000):  # native
            s = source[i - 1]
            for j in range(400):
                s = s * 0.9999 + x[j] * 1e-3
            out[i] = s
        """
    same(mapped, cell)


def test_an_array_statement_between_two_maps_is_left_to_numpy(same, mapped):
    same(mapped, "out[1:] = source[:-1] * 2 + 1  # numpy [mapped-twice]")
    same(mapped, "out[1:] = out[:-1] * 2 + 1  # native")


def test_a_native_entry_looks_for_two_maps(notebook, mapped):
    notebook.plain(mapped)
    notebook.plain("def shift(a, b):\n    for i in range(1):\n        a[1:] = b[:-1] * 2")
    shift, out, source = gm.jit(notebook["shift"], "O1"), notebook["out"], notebook["source"]
    for _ in range(40):
        shift(np.ones(4000), np.ones(4000))
    expected, again = source[:-1] * 2, np.asarray(np.memmap(notebook["path"], float, "r+"))
    shift(out, again)
    assert np.array_equal(out[1:], expected)


def test_which_arrays_may_be_one_file(tmp_path):
    np.zeros(9).tofile(path := tmp_path / "data")
    written, read, other = (np.asarray(np.memmap(path, float, mode)) for mode in ("r+", "r", "r"))
    assert may_map_a_file_twice([written[1:], (1, np.frombuffer(memoryview(read)))])
    assert not may_map_a_file_twice([written, written[1:], np.ones(3)[1:], np.frombuffer(bytearray(8))])
    assert not may_map_a_file_twice([read, other])


@pytest.mark.parametrize("size", [10, 450, 900_000])
@pytest.mark.parametrize(
    ("header", "is_inner"),
    [
        *itertools.product(["v in reversed(a)", "i, v in enumerate(reversed(a))", "v in a"], [False, True]),
        ("v in bar(a)", False),
    ],
)
def test_an_array_that_is_resized_under_its_loop(same, header, size, is_inner):
    pytest.importorskip("tqdm")
    setup = "import io, tqdm\na, bar = np.arange(600.0), lambda items: tqdm.tqdm(items, file=io.StringIO())"
    lines = [
        f"for {header}:",
        "    s, n = s + v, n + 1",
        "    if n == 300:",
        f"        a.resize({size}, refcheck=False)",
    ]
    lines += ["    if n == 2000:", "        break", "else:", "    n = -n"]
    loop = "\n    ".join(["for k in range(1):", *lines]) if is_inner else "\n".join(lines)
    with warnings.catch_warnings(action="ignore"):
        trace = same(setup, f"s, n = 0.0, 0\n{loop}")
    assert any("native" in step.ran for step in trace.steps.values() if step.span.text.startswith("s, n = s"))


def test_a_reversed_list_that_changes(same):
    cell = """
        total = 0
        for x in reversed(items):
            total += x  # native
            if x == 80:
                items.pop()
            if x == 50:
                del items[20:]
        """
    same("items = list(range(100))", cell)
