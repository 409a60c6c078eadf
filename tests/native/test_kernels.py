"""Each rule by which a kernel gives NumPy's bits. The sizes reach the blocks, the threads and the loop tails."""

import tracemalloc

import numpy as np
import pytest


@pytest.mark.parametrize("size", [1, 7, 8, 9, 129, 8193, 300_007])
def test_sums_keep_their_order(same, size):
    same(
        f"a = rng.normal(size={size}).astype(np.float32) * 100; wide = np.repeat(a, 3)",
        """
        total, mean = (a * a + 1).sum(), (a + 1).mean()  # native
        print()
        strided = wide[::3].sum()
        """,
    )


@pytest.mark.parametrize("shape", [(300, 3), (300, 8), (5, 1000), (301, 257)])
@pytest.mark.parametrize("order", "CF")
def test_reductions_along_each_axis(same, shape, order):
    same(
        f"a = np.array(rng.normal(size={shape}), order={order!r})",
        """
        sums = (a * 2).sum(axis=0), (a * 2).sum(axis=1, keepdims=True), a.mean(axis=0)  # native
        extremes = (a + 1).max(axis=0), a.min(axis=1), (a > 0).any(axis=0), np.count_nonzero(a > 0, axis=1)  # native
        others = a.argmax(axis=0), a.argmin(axis=1), a.std(axis=1), a.var(), a.sum(), a.max()
        """,
    )


def test_reductions_over_inner_axes_and_windows(same):
    same(
        "a = rng.normal(size=(20, 11, 13, 3))",
        """
        inner = (a * a).sum(axis=(1, 2)), (a * a).sum(axis=(2, 3)), a.max(axis=1), a.sum(axis=2)  # native
        small, large = a[:5, 0, 2:9, 0].sum(), a.reshape(220, 39)[:, 1:].mean()
        """,
    )


def test_signed_zeros_and_nan_in_extremes(same):
    same(
        "z = np.zeros((40, 50)); z[::3, ::7] = -0.0; n = rng.normal(size=(40, 50)); n[7, 9] = np.nan",
        """
        with_nan = (n * 2).max(), (n * 2).min(axis=1), (n * 2).argmax(axis=1), np.maximum(n, 0)  # native
        print()
        zeros = (z * 1).max(), (z * 1).min(axis=1), np.fmin(z, -z), (z * 1).sum(axis=0), np.clip(z, 0, 1)
        """,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_go_through_numpy_s_own_loops(same, dtype):
    same(
        f"x = rng.uniform(0.1, 3, 100_003).astype({dtype!r}); p = 1.7",
        """
        y = np.exp(-x) * np.tanh(x) + np.arctan2(x, 2) + np.log1p(x[::1]) + x**p + x**2 + x**0.5 + x**-1  # native
        print()
        backwards = np.exp(x[::-1]) + 1
        """,
    )


def test_special_functions_join_a_kernel_unless_they_would_warn(same):
    pytest.importorskip("scipy")
    same(
        "from scipy import special; x = rng.normal(size=5000)",
        """
        y = special.erf(x * 2) + special.expit(-x)  # native
        with special.errstate(domain="raise"):
            z = special.ndtri(x * 2) + 1
        """,
        raises="SpecialFunctionError",
    )


def test_complex_products_with_and_without_a_reused_temporary(same):
    same(
        "z, w = rng.normal(size=(2, 40_000)) + 1j * rng.normal(size=(2, 40_000))",
        """
        plain = z * w + np.abs(z) - z.real  # native
        print()
        scaled = 0.3 * (z + w) + z.real * np.exp(w)  # native
        print()
        swapped = z * (w + 1)  # numpy [side-exit]
        """,
    )


def test_division_that_where_discards_still_warns(same):
    same(
        "x = rng.normal(size=5000); x[77] = 0",
        "y = np.where(x != 0, 1 / x, 0)  # numpy [side-exit]",
    )


def test_integer_rules(same):
    same(
        "a = rng.integers(-128, 128, 3000).astype(np.int8); b = rng.integers(1, 70, 3000)",
        "r = a // 7, a % 4, a**3, -a, abs(a), a << b, a >> 3, b // b, a * 100, np.clip(a, -3, 9), a / b  # native",
    )


def test_masks_gathers_and_rolls(same):
    same(
        "a, m, picks = rng.normal(size=70_001), rng.normal(size=(90, 70)), rng.integers(-70, 70, 500)",
        """
        chosen = a[a > 1.5] * 2, m[m < 0], a[a > 99]  # native
        gathered = a[picks] + m[picks, picks]  # native
        rolled = np.roll(m, 1, 0) + np.roll(m, (-3, 75), (0, 1)), np.roll(a, 5) - a  # native
        a[a < 0] = 0  # native
        m[m > 0] = m[m > 0] ** 2  # native
        m[m < -1] *= 3  # native
        """,
    )


def test_assignments_between_overlapping_views(same):
    same(
        "a, b, u = rng.random(9000), rng.random(9000), rng.random((120, 130)); v = u[1:]",
        """
        a[1:] += a[:-1] * 0.5  # native
        b[:] = a * 2 + 1  # native
        a[::2] = a[:4500]  # native
        u[:, 0] = u[:, 1]  # native
        v[:] = u[:-1] * 2 + 1  # native
        """,
    )


def test_products_keep_their_strides_and_their_short_cases(same):
    same(
        "m, v = rng.normal(size=(40, 40)), rng.normal(size=40)",
        """
        for k in range(40):  # native
            v[k] -= m[k, :k] @ v[:k] + np.dot(m[:k, k], v[:k][::-1])  # native
            w = m[k:, :k] @ v[:k] + (m.T @ v)[k:] + np.dot(m, v)[k:]  # native
            v /= np.abs(v).max()
        """,
    )


def test_scalar_power_and_remainder_are_libm_s(same):
    same(
        "x = rng.normal(size=20_000) * 100; out = np.zeros((20_000, 5))",
        """
        for i in range(len(x)):
            p = float(x[i])
            out[i] = p**2, x[i] ** 3, p % 0.7, x[i] // -1.3, math.exp(p / 100) + np.exp(x[i] / 100)  # native
        """,
    )


def test_complex_scalars(same):
    same(
        "zs = rng.normal(size=300) + 1j * rng.normal(size=300); out = np.zeros((300, 2), complex)",
        """
        for i, z in enumerate(zs):
            p = complex(z)
            out[i, 0] = (z**3 - 1) / (3 * z**2) + z**5 * abs(z)
            out[i, 1] = (p**3 - 1) / (3 * p**2) + p**5 * abs(p)  # native
        """,
    )


def test_tiny_arrays_stay_in_registers(same):
    trace = same(
        "state = np.array([1.0, 0.0])",
        """
        for step in range(50):
            slope = np.array([state[1], -state[0]])  # native
            state = state + 0.1 * slope / np.sqrt((slope * slope).sum())  # native
        """,
    )
    assert [unit.kernels for unit in trace.units.values()] == [0]


@pytest.mark.parametrize("shape", [(9,), (300_001,), (11, 10), (700, 300), (40, 30, 3)])
def test_stencil_over_an_intermediate_array_is_one_kernel(same, shape):
    trace = same(
        f"q = rng.random({shape})",
        """
        lap = q[2:] + q[:-2] - 2 * q[1:-1]  # native
        flux = np.exp(lap[1:] - lap[:-1])  # native
        result = q[2:-2] - 0.1 * (flux[1:] - flux[:-1])  # native
        """,
    )
    assert [unit.kernels for unit in trace.units.values()] == [1]


def test_slices_of_intermediate_arrays_in_other_uses(same):
    same(
        "a = rng.random((500, 300)); line = rng.random(100_000); short = line[:9]",
        """
        for i in range(3):  # native
            a[1:-1] += (a * a)[2:] - (a * 3)[:-2]
            weights = a.sum(axis=1)
            scaled = a[1:] * weights[1:, None] + (a + 1)[:-1, 7, None] + np.roll(a, 2, 0)[1:] * 2
            total = ((line * 2)[3:] * (line + 1)[:-3]).sum()
            nothing = (short * 2)[8:-8] + 1
            kept = (a + 1)[1:]
            b = a * 2
            b[1:] = b[:-1] + 1
        """,
    )


def test_fault_in_a_row_that_no_slice_takes_still_warns(same):
    same("x = rng.random(50_000); x[-1] = 0", "y = (1 / x)[:-1] + 1  # numpy [side-exit]")


@pytest.mark.parametrize(
    "total", ["(x * x).sum()", "(1 / (x * x)).sum()", "np.exp(-x * x).sum()", "(x * x > 1).sum()", "x @ x"]
)
@pytest.mark.parametrize("size", [50, 200_000])
def test_overflow_on_the_way_to_a_total_warns(same, total, size):
    same(f"x = rng.random({size}); x[33] = 1e200", f"for i in range(2):\n    s = {total}")


def test_flags_that_other_code_left_set_are_no_fault(same):
    trace = same(
        "x, m = rng.random(50), rng.random((9, 9)); x[7] = np.nan; huge = 1e308",
        """
        for i in range(30):  # native
            a = huge * (i + 2)
            total, dot = (x * 2).sum(), x @ x
            b = huge * (i + 3)
            square = m @ m
            c = huge * (i + 4)
            x *= 1.5
        """,
    )
    assert not any(unit.side_exits for unit in trace.units.values())


@pytest.mark.parametrize("size", [0, 50, 65536, 300_001])
def test_histograms(same, size):
    same(
        f"""
        x, w = rng.normal(size=(2, {size}))
        edges = np.linspace(-0.7, 2.3, 31)
        close = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [np.nan, np.inf]])
        """,
        """
        plain, weighted = np.histogram(x * 2), np.histogram(x, 77, weights=w)  # native
        some = np.histogram(x, range=(0, 1.5), weights=w * w)[0]  # native
        at_edges, constant = np.histogram(close, 30, (-0.7, 2.3)), np.histogram(x * 0, 4)  # native
        """,
    )


@pytest.mark.parametrize(
    ("call", "raises"),
    [
        ("1e6 + x * 1e-7, 50", None),
        ("x, 2, weights=x * 0 + 1e304", None),
        ("x, 5, density=True", None),
        ("x, 0", "ValueError"),
        ("x, 5, (2, 1)", "ValueError"),
        ("x, 5, weights=x[1:]", "ValueError"),
        ("x + np.nan", "ValueError"),
    ],
)
def test_histograms_that_are_left_to_numpy(same, call, raises):
    same("x = rng.random(200_000)", f"h = np.histogram({call})", raises)


@pytest.mark.parametrize("shape", [(9, 9), (3, 500), (900, 200), (50, 30, 40)])
def test_rolls_of_intermediate_arrays_and_across_blocks(same, shape):
    same(
        f"a = rng.random({shape}); line = a.ravel().copy()",
        """
        for k in range(-40, 700, 147):  # native
            rows = a + np.roll(a, k, 0) + np.roll(a, -1, 0)[:, ::2].sum() + np.roll(a, 1, 0)[:, :1]
            a = (np.roll(rows, k, 1) - np.roll(rows * 2, (1, 2), (1, -1))) / 3
            line += np.roll(line, k * 50) * 0.5
        """,
    )


def test_broadcast_temporary_is_never_built(notebook):
    notebook.plain("points, centres = rng.random((20_000, 8)), rng.random((32, 8))")
    cell = "labels = ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)"
    notebook.run(cell)
    tracemalloc.start()
    notebook.run(cell)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * notebook["labels"].nbytes


@pytest.mark.parametrize("threads", ["1", "3", "8"])
def test_thread_count_changes_no_bit(notebook, monkeypatch, threads):
    monkeypatch.setenv("GRAPHMAGIC_NUM_THREADS", threads)
    notebook.plain("a = rng.normal(size=1_000_003).astype(np.float32)")
    notebook.run("b = np.sin(a) * a; total = (b * a).sum()")
    a = notebook["a"]
    assert "native" in notebook.step("total").ran
    assert notebook["total"] == (np.sin(a) * a * a).sum()


def test_draws_of_arrays_and_linear_algebra_keep_a_loop_native(same):
    trace = same(
        "np.random.seed(1); x, m = np.zeros(30), np.eye(3) + 0.1",
        """
        for i in range(3):  # native
            x = x + rng.normal(size=len(x)) * rng.random(30) + np.random.randn(2, 30)[1] + rng.integers(0, 9, (30,))
            y = np.linalg.solve(m, x[:3]) @ np.linalg.inv(m) * np.linalg.det(m)  # native
            spectrum = np.fft.rfft(x)  # numpy
            scratch = np.ndarray((2, 0), dtype=x.dtype)  # native
        """,
    )
    assert [unit.runs for unit in trace.units.values()] == [1]


def test_singular_matrix_raises_in_mid_loop(same):
    same("m = np.eye(3)", "for i in range(3):\n    b = np.linalg.inv(m * (1 - i))  # native", raises="LinAlgError")


def test_division_by_a_power_of_two_keeps_its_bits_and_warnings(same):
    same(
        "a = np.array([5e-324, 3e-308, -0.0, np.inf, np.nan, 1 / 3] * 5); single = np.full(30, 3e38, 'f4')\n"
        "counts = np.arange(30)",
        """
        b = a / 4, a / -0.5, counts / 8, single / np.float64(2), a[1] / 2  # native
        print()
        c = single / 0.25
        """,
    )


def test_ptp_is_a_function_and_not_a_method(same):
    same(
        "a = rng.random(50)",
        """
        for i in range(3):  # native
            spread = np.ptp(a[i:])  # numpy
        a.ptp()
        """,
        raises="AttributeError",
    )


@pytest.mark.parametrize("shape", [(0, 70), (70, 0), (9, 63), (37, 65), (3001, 130)])
@pytest.mark.parametrize("view", ["m", "m.T", "m[::2, ::3]"])
def test_masks_are_counted_and_searched(same, shape, view):
    """A byte of 2 is true as well."""
    same(
        f"""
        m = rng.choice(np.uint8([0, 1, 2]), {shape}, p=[0.98, 0.01, 0.01]).view(bool)
        m = {view}; n = ~m; a = m * 1.5
        """,
        """
        found = m.any(), m.all(), n.any(), n.all(), m.any(0), m.any(1), n.all(0), n.all(1)  # native
        counts = m.sum(), m.sum(0), m.sum(1), np.count_nonzero(m), np.count_nonzero(a), (a > 1).sum()  # native
        print()
        shares = ((a > 1).mean(), m.mean(1)) if m.size else None
        """,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint16", "int64", "bool"])
def test_searches_give_the_first_best_element_in_short_and_long_rows(same, dtype):
    same(
        f"""
        long = rng.integers(0, 9, (50, 333)).astype({dtype!r}); short = long[:, :31].copy()
        long[::7, 200:210] = short[::7, 20:25] = np.nan if long.dtype.kind == "f" else 0
        """,
        """
        rows = long.argmax(1), long.argmin(1), short.argmax(1), short.argmin(1)  # native
        wholes = long.argmax(), short[3].argmin(), long[:, 5].argmax(), (long[1] * long[2]).argmin()  # native
        """,
    )


@pytest.mark.parametrize("other", [0, 15, 16, 39])
def test_zeros_of_both_signs_down_a_column(same, other):
    same(
        f"z = np.zeros((40, 50)); z[{other}, 49] = -0.0; plain = np.zeros((40, 50))",
        """
        alike = plain.max(axis=0), (-plain).min(axis=0)  # native
        print()
        mixed = z.max(axis=0), z.min(axis=0)
        """,
    )


@pytest.mark.parametrize("size", [2, 3, 40])
@pytest.mark.parametrize("dtype", ["float64", "complex64", "bool"])
def test_joins_are_copies_in_native_code(same, size, dtype):
    same(
        f"a = rng.integers(0, 3, ({size}, {size})).astype({dtype!r}); u, v, none = a[0], a[::-1, 1], a[0, :0]",
        """
        for _ in range(3):
            flat = np.concatenate([u, none, v * v]), np.hstack((u, v)), np.concatenate((a, a[::2]))  # native
            wide = np.hstack((a, a[:, 1:])), np.concatenate((a, a * a), axis=-1), np.column_stack((u, v, u))  # native
            deep = np.vstack((u, v)), np.vstack((a, a)), np.stack((a, a * a), axis=1), np.stack([u, v], -1)  # native
        print()
        others = np.hstack((a.T, a.T)), np.vstack((a, u)), np.hstack((u, 1.5)), np.concatenate((a, a), axis=None)
        """,
    )


def test_pieces_that_do_not_fit_raise_as_in_numpy(same):
    same(
        "a = np.ones((30, 30))",
        """
        for n in range(30, 0, -1):
            joined = np.vstack((a, a[:, : max(n, 20) + 10 * (n > 15)]))
        """,
        raises="ValueError",
    )


@pytest.mark.parametrize("size", [0, 1, 3, 40, 600])
def test_identity_matrices(same, size):
    same(
        f"n = {size}",
        """
        for _ in range(3):
            made = np.eye(n), np.eye(3) * 2, np.identity(n, bool), np.eye(n, dtype=complex)  # native
        print()
        others = np.eye(n, 2), np.eye(n, k=1)
        """,
    )


@pytest.mark.parametrize("size", [1, 2, 8])
@pytest.mark.parametrize("view", ["a", "a.T", "a[::-1, ::-1]"])
def test_small_matrices_go_to_lapack_directly(same, size, view):
    same(
        f"a = rng.normal(size=({size}, {size})) + 9 * np.eye({size}); a = {view}; b = rng.normal(size=({size}, 3))",
        """
        for k in range(3):
            inverse, volume, root = np.linalg.inv(a), np.linalg.det(a), np.linalg.cholesky(a)  # native
            solved = np.linalg.solve(a, b), np.linalg.solve(a, b[:, k] * 2)  # native
        """,
    )


@pytest.mark.parametrize("call", ["inv(m)", "solve(m, m[0])", "cholesky(m)", "det(m * 1e200)", "inv(m * 1e-310)"])
@pytest.mark.parametrize("state", ["ignore", "warn"])
def test_a_small_matrix_that_faults(same, call, state):
    same(
        "ones, unit = np.ones((3, 3)), np.eye(3)",
        f"""
        with np.errstate(all={state!r}):
            for k in range(40, -1, -1):
                m = ones + k * unit
                result = np.linalg.{call}
        """,
        raises=None if "*" in call else "LinAlgError",
    )


def test_a_slice_object_is_an_index(same):
    same(
        "a = rng.normal(size=(40, 60)); out = np.zeros_like(a)",
        """
        for start in range(0, 60, 20):
            band, top, odd = slice(start, start + 20), slice(start), slice(1, None, 2)  # native
            out[odd, band] = a[odd, band] * 2 + a[top].shape[0]  # native
        """,
    )


@pytest.mark.parametrize("shape", [(40, 30), (40, 3), (12, 1)])
def test_a_slice_of_one_element_is_stretched(same, shape):
    same(
        f"a = rng.normal(size={shape}); turned = np.asfortranarray(a); n = a.shape[1]",
        """
        for k in range(n):
            fixed = a - a[:, :1], a[-1:] * a, a[:, 0:1] + a[1:2]  # native
            turned_too = turned + turned[:, :1], turned[:1] * a  # native
            moving = a[:, k : k + 1] * a[k : k + 1] + a, (a[k : k + 1, k : k + 1] * 2).sum(axis=0)  # native
        print()
        for k in range(n + 2):
            others = turned + a[:, :1], turned + np.eye(1), a[:, k : k + 1] * 2, turned[:, :1] + turned[:1]
        """,
    )


@pytest.mark.parametrize("shape", [(50, 2), (50, 37), (50, 3, 11), (50, 0)])
def test_rows_are_taken_by_an_index_array(same, shape):
    same(
        f"a = rng.normal(size={shape}); rows = rng.integers(-50, 50, 400); grid = rows.astype(np.int8).reshape(40, 10)",
        """
        for k in range(3):
            taken = a[rows], (a * 2)[rows[::3] // 2], a[grid], a[rows[:0]]  # native
        print()
        for k in range(3):
            beyond = a[rows + k * bool(a.size)]
        """,
        raises="IndexError" if all(shape) else None,  # For empty rows, it depends on NumPy's version.
    )


def test_mixed_memory_orders_keep_a_loop_native(same):
    same(
        "a = rng.normal(size=(12, 12, 12)); turned = a.transpose(1, 0, 2)",
        """
        for k in range(4):  # native
            mixed = turned * 2 + a  # numpy [memory-order]
            shifted = np.exp(turned) - a[k]  # numpy [memory-order]
        """,
    )


def test_a_large_temporary_gives_its_order_to_the_result(same):
    same(
        "a = rng.normal(size=(40, 40, 40)); turned = a.transpose(1, 0, 2)",
        """
        for k in range(4):
            mixed = turned * 2 + a
        assert mixed.strides == turned.strides
        """,
    )


@pytest.mark.parametrize("width", [2, 3, 6, 9, 13, 16, 37])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_windows_are_reduced_as_they_are_computed(same, width, dtype):
    trace = same(
        f"x, w = ((9 * rng.normal(size=s)).astype({dtype!r}) for s in [(11, 14, 14, 5), (3, 3, 5, {width})])",
        """
        for i in range(3):
            summed = np.sum(x[:, i : i + 3, 2:5, :, None] * w, axis=(1, 2, 3))  # native
            pooled = summed.min(), (x[:, :3, :3, :, None] - w).max(axis=2, keepdims=True)  # native
            kept = x[:, 1:4, 2:5, :, None] + w  # native
            both = kept.sum(axis=1)  # native
            empty = x[:, 3 + i : 3].sum(axis=1), x[:, ::2, i : i + 9].min(axis=(1, 2))  # native
        """,
    )
    stages = [(each, stage) for unit in trace.units.values() for each in unit.kernel_ir for stage in each.stages]
    assert ["subtract", "maximum"] in [[node.operation for node in each.nodes_of(stage)] for each, stage in stages]


def test_nan_zeros_and_overflow_in_reduced_windows(same):
    same(
        "x = rng.normal(size=(9, 10, 12)); x[2, 3, 4] = np.nan; z = np.zeros((9, 10, 12)); z[:, ::3] = -0.0",
        """
        with_nan = x[:, 1:].max(axis=1), (x[:, 1:] * x[0, 1:]).sum(axis=1)  # native
        print()
        zeros = z[:, 1:].max(axis=1), z[:, ::3].sum(axis=1)
        print()
        huge = (x[:, 1:] * 1e308).sum(axis=1)
        """,
    )


@pytest.mark.parametrize("times", [0, 1, 3, 20])
def test_repeats_are_copies_along_a_new_axis(same, times):
    same(
        f"a = rng.normal(size=(30, 4, 11)); n = {times}; z = a[0, 0] * 1j",
        """
        for k in range(3):
            flat = np.repeat(a, n), a[:, ::2].repeat(2), z.repeat(n + k), a[:0].repeat(n)  # native
            along = a.repeat(n, axis=0), np.repeat(a + 1, 2, -1), np.repeat(a[:, 1], n, 1)  # native
            each = a.repeat(np.arange(4), 1)  # numpy [no-kernel]
        for k in range(3):
            negative = a.repeat(-k)
        """,
        raises="ValueError",
    )


def test_views_of_permuted_axes_keep_their_order(same):
    same(
        "a = rng.normal(size=(24, 24))",
        """
        for k in range(2):
            tiles = a.reshape(12, 2, 12, 2).transpose(1, 3, 0, 2)  # native
            coarse = tiles[0, k] + tiles[1, 1] * 2, (tiles[:, k, :, 3] * 2).sum(), tiles.T[:, :, 0, k] - 1  # native
            mixed = tiles[0] * 2  # numpy [memory-order]
        """,
    )


def test_one_complex_element_stays_native_where_both_of_numpy_s_paths_agree(same):
    trace = same(
        "z = rng.normal(size=(2, 40)) + 1j * rng.normal(size=(2, 40)); out = np.zeros(40, complex); n = 1",
        """
        for k in range(40):
            out[k] = (z[0, k : k + n] * z[1, k : k + n] + z[0, k : k + n] ** 2)[0] + abs(z[1, k : k + n])[0]
        for k in range(40):
            turns = np.exp(-1j * np.arange(n) / (k + 1))
        """,
    )
    assert [unit.side_exits for unit in trace.units.values() if unit.is_loop][-1] == 0


def test_planes_of_one_array_do_not_count_as_overlapping(same):
    same(
        "a = rng.normal(size=(20, 12, 10)); flat = a.reshape(-1)",
        """
        for k in range(1, 9):
            a[:, :, k] = a[:, :, k - 1] * 2 + a[:, ::-1, k + 1]  # native
            a[1:, :, k] = a[:-1, :, k] * 2 + 1  # native
            a[:, :, k : k + 2] = a[:, :, k - 1 : k + 1] / 3  # native
            a[:, k, :] = a[:, :10, k] - 1  # native
        """,
    )


@pytest.mark.parametrize("size", [2, 9, 300, 20_000])
def test_correlations_of_two_vectors(same, size):
    same(
        f"x, y = rng.normal(size=(2, {2 * size})); n = {size}",
        """
        for k in range(3):
            pair = np.cov(x[k // 2 : n + k // 2], y[::2]), np.corrcoef(x, y), np.corrcoef(x, -3 * x)  # native
            matrix = np.cov(np.stack((x, y, x * y))), np.corrcoef(x.reshape(2, -1), rowvar=True)  # numpy [no-kernel]
        for k in range(3):
            few = np.cov(x[:k], y[:k]), np.corrcoef(x[:k])
            flat = np.corrcoef(x, 0 * y)
        """,
    )


def test_histograms_with_given_edges(same):
    same(
        """
        x = np.round(rng.normal(size=(30, 50)), 1); x[0, :3] = np.nan, np.inf, -np.inf
        edges = np.array([-np.inf, -2, -1, -1, 0, 0.3, 1, 1]); fine = np.linspace(-2, 2, 41)
        """,
        """
        for k in range(3):
            counts, given = np.histogram(x, edges)  # native
            others = np.histogram(x[k] * 2, fine[k:])[0], np.histogram(x[:0], bins=fine[:2])  # native
            whole = np.histogram(x, np.arange(4))  # numpy [no-kernel]
        assert given is edges
        for k in range(3):
            falling = np.histogram(x, fine * (1 - k))
        """,
        raises="ValueError",
    )


def test_unique_and_meshgrid_are_called_from_a_native_loop(same):
    same(
        "labels = rng.integers(0, 9, (5, 40)); x = np.linspace(0, 1, 12)",
        """
        for k in range(5):  # native
            values, counts = np.unique(labels[k], return_counts=True)  # numpy [no-kernel]
            across, down = np.meshgrid(x, x[k:], indexing="ij")  # numpy [no-kernel]
            total = (across * down).sum() + (values * counts).sum()  # native
        """,
    )
