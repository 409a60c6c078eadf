"""A write goes straight to its target only where Python could still run the statement again after a fault."""

import tracemalloc

import numpy as np
import pytest

from graphmagic.native.codegen import in_place

SIZES = [(5, 21), (40, 203), (300, 1001)]  # On the stack, in one block, and on several threads.


@pytest.fixture(params=[False, True], ids=["undone", "rehearsed"])
def both_routes(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(in_place, "REHEARSED_BYTES", 0)


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("state", ["warn", "raise"])
def test_update_that_faults_in_its_last_element_is_made_once(same, shape, state):
    trace = same(
        f"a, b = rng.normal(size=(2, *{shape})); b[-1, -1] = 1e300; np.seterr(over={state!r})",
        """
        for scale in np.array([2.0, 1e10, 3.0]):
            kept = a * 2
            a[1:, 1:] += b[1:, 1:] * scale + kept[1:, 1:]
        """,
        raises="FloatingPointError" if state == "raise" else None,
    )
    assert [unit.side_exits for unit in trace.units.values() if unit.is_loop] == [1]


@pytest.mark.usefixtures("both_routes")
@pytest.mark.parametrize("shape", SIZES)
def test_target_that_the_right_side_reads(same, shape):
    same(
        f"a = rng.normal(size={shape}); alias, f, v = a[::-1], np.asfortranarray(a), a[0].copy()\n"
        "order, w, m = rng.permutation(len(v)), v[:21].copy(), rng.normal(size=(21, 21))",
        """
        for _ in range(2):
            a *= np.exp(-a * a) + a.sum(axis=1, keepdims=True) * 1e-3  # native
            a[1:] += a[:-1] * 0.5  # native
            a[:, 1:-1] = a[:, 2:] - a[:, :-2]  # native
            a -= alias * 0.25  # native
            a += a[0] * 0.1  # native
            a[:] = np.roll(a, 1, 0) + a  # native
            a[:] = np.roll(a, 1, 1) + a  # native
            a[:, 3] -= 0.5 * a[:, 4]  # native
            a[:, :2] = a[:, 1:3] * 2  # native
            f += f * 0.5  # native
            v[:] = v[order] + v  # native
            w += (m * w).sum(axis=1) * 1e-6  # native
        """,
    )


def test_index_out_of_bounds_leaves_the_target_alone(same):
    same(
        "a, b, at = np.zeros(100), np.ones(50), np.arange(100) // 2",
        """
        for i in range(3):
            a[:] = b[at + i] + i  # native
        """,
        raises="IndexError",
    )


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8", "c16"])
def test_copies_and_fills_of_every_width(same, dtype):
    same(
        f"a = (rng.normal(size=(70, 3, 900)) * 3).astype({dtype!r}); b = np.zeros_like(a); f = np.asfortranarray(b[0])",
        """
        for i in range(2):
            b[:, 1] = a[:, i]  # native
            b[:, 0, 1:] = 1  # native
            b[:, 2] = a[i, 0]  # native
            b[:, :, 0] = b[:, :, 5]  # native
            b[1:] = b[:-1]  # native
            f[:, 1:] = a[i, :, :1]  # native
        """,
    )


def test_large_update_takes_no_temporary(notebook):
    notebook.names.update(a=np.ones(2_000_000), b=np.ones(2_000_000))
    notebook.run("a += b * 2")
    tracemalloc.start()
    notebook.run("a += b * 2")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (notebook.step("a +=").decision, notebook["a"][-1]) == ("native", 5)
    assert peak < 1_000_000


def test_ufunc_with_an_output(same):
    same(
        "z, c = rng.normal(size=(2, 90)) * (0.3 + 0.2j); big = np.zeros(90, bool); single = np.zeros(90, 'f4')",
        """
        for _ in range(3):
            np.multiply(z, z, z)  # native
            same_z = np.add(z, c, out=z)  # native
            np.greater(abs(z), 0.3, out=big)  # native
            np.add(z.real, 1, out=single)  # python
        """,
    )


@pytest.mark.parametrize(("step", "raises"), [("0", None), ("i", "IndexError")])
def test_add_at_counts_repeats_and_is_undone_on_a_fault(same, step, raises):
    same(
        "at, w = rng.integers(-30, 30, 900), rng.normal(size=900); total, counts = np.zeros(30), np.zeros(30, int)\n"
        "w[5] = 1e308",
        f"""
        for i in range(3):
            np.add.at(counts, at + {step}, 1)  # native
            np.add.at(total, at, w)
        """,
        raises=raises,
    )


def test_small_array_of_the_wrong_shape_raises(same):
    same("a, b = np.ones(5), np.ones(5)", "for i in range(2):\n    a[1:] = b / 2", raises="ValueError")


def test_arrays_whose_size_changes_are_reused_whole(same):
    same(
        "a = rng.normal(size=(200, 200))",
        """
        for k in range(12):
            part = a[k:, k:] * 2  # native
            chosen = a[a > k % 3 * 0.1 - 1] + 1  # native
            rows = a[a[:, 0] > k * 0.1]  # native
        """,
    )


def test_write_inside_a_call_that_is_run_again_whole_happens_once(same):
    same(
        "a, at = np.ones(40), np.arange(40)\n"
        "def grow(a):\n    a += a * 2\n    return 1\n"
        "def count(a):\n    np.add.at(a, at, 1.0)\n    return 1",
        """
        for i in range(3):
            x = (y := grow(a)) + 2**62 * (i + 1)
            x = (y := count(a)) + 2**62 * (i + 1)
            z = i * 2  # native
        """,
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("size", [12, 300])
def test_outer_product_of_the_target_s_own_row_and_column(same, size, order):
    same(
        f"a = np.array(rng.random(({size}, {size})), order={order!r}); paths = (a * 99).astype(np.int32)",
        """
        for k in range(9):  # native
            paths[:] = np.minimum(paths, paths[:, k, None] + paths[k])
            factors = a[k + 1 :, k] / a[k, k]
            a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
            a -= a.mean(axis=1, keepdims=True)
            a /= a[k] * (k != 7) + (k == 8)
        """,
    )


@pytest.mark.parametrize("shape", SIZES)
def test_array_made_by_the_line_before_is_overwritten_once_when_that_faults(same, shape):
    trace = same(
        f"a = rng.uniform(1, 2, {shape}); a[-1, -1] = 1e10",
        """
        for scale in np.array([2.0, 1e300, 3.0]):
            made = a + 1
            made[:] = 1 / (made * scale + 1)
            a += made
        """,
    )
    assert [unit.side_exits for unit in trace.units.values() if unit.is_loop] == [1]


def test_array_made_by_the_line_before_is_overwritten_once_when_a_flag_was_left_set(same):
    same(
        "a, huge = rng.uniform(1, 2, 100), 1e308",
        """
        for i in range(3):
            overflowed = huge * (i + 2)  # native
            made = -a  # native
            made[:] = made * 2 + 1  # native
        """,
    )
