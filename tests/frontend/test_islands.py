"""Which code has a graph form, and what happens around the code that has none."""

import pytest

from graphmagic.executor.options import FallbackError
from graphmagic.frontend.islands.builder import IslandBuilder
from graphmagic.frontend.source.annotations import AnnotationError, WrongAnnotation
from graphmagic.ir import reasons


def test_assignments_of_all_forms(same):
    same(
        "a, points = rng.random(30), rng.random((30, 2))",
        """
        for i in range(1, 30):
            x = y = a[i]  # native
            a[i], a[i - 1] = a[i - 1], x  # native
            (p, q), r = points[i], (z := y + 1)  # native
            x -= z  # native
            points[i] *= r  # native
            points[i, 0] += p * q  # native
        """,
    )


def test_inner_loop_over_an_iterator_under_another_name(same):
    same(
        "a, total, pairs = rng.random(20), 0.0, zip",
        """
        for i in range(5):  # native
            for x, y in pairs(a, a[1:]):  # native
                total += x * y  # native
        """,
    )


def test_loops_over_grids(same):
    same(
        "import itertools; from itertools import product; a, log = rng.random((30, 20)), []",
        """
        total = 0.0
        for n, (i, j) in enumerate(np.ndindex(a.shape)):  # native
            for di, dj in product(range(-1, 2), repeat=2):  # native
                total = total / 2 + n * a[(i + di) % 30, (j + dj) % 20] + di  # native
            for k, m in np.ndindex(i % 3, 2):  # native
                total += k - m
        for i, j, k in itertools.product(range(9, 0, -2), range(4), range(3, 30, 5)):  # native
            for m, n in itertools.product(range(2), range(j)):
                a[i, j] += m / np.float64(k - 13 + n + i + j - 3)
        """,
    )


@pytest.mark.parametrize(
    ("grid", "raises"),
    [
        ("np.ndindex(2, 3 - i)", "ValueError"),
        ("itertools.product(range(i), repeat=2 - i)", "ValueError"),
        ("itertools.product(range(i), [1.5, 2])", None),
        ("np.ndindex(*a.shape)", None),
        ("np.ndindex(())", None),
        ("product(i)", None),
    ],
)
def test_grids_that_are_left_to_python(same, grid, raises):
    setup = "import itertools; a, count = np.ones((2, 3)), 0; product = lambda n: [(n, n)]"
    same(setup, f"for i in range(6):\n    for index in {grid}:\n        count += len(index)", raises)


def test_loops_over_ranges_arrays_lists_and_their_combinations(same):
    same(
        "a, m, items = rng.random(20), rng.random((20, 12)), [0.5 * i for i in range(25)]",
        """
        total = 0
        for k, (x, row, item) in enumerate(zip(a, m, items), start=3):  # native
            total += k * x + row[2] + item  # native
            for j in reversed(range(2, 11, 3)):  # native
                for step in (-1, 1):  # native
                    row[j + step] = total  # native
        """,
    )


def test_functions_with_defaults_keywords_closures_and_early_returns(same):
    same(
        """
        def make(offset):
            def clamp(x, low=0.2, *, high=0.8):
                if x < low:  # native
                    return low
                if x > high:
                    return 1
                return x + offset  # native
            return clamp
        clamp, a = make(3.0), rng.random(50)
        """,
        """
        def twice(f, x):
            return f(f(x, high=0.9) - 3, low=0.1)  # native
        out = np.empty(50)
        for i in range(50):
            out[i] = twice(clamp, a[i])  # native
        """,
    )


def test_attributes_methods_and_dict_entries(same):
    same(
        """
        class Body:
            drag = 0.9
            def __init__(self):
                self.x, self.v = np.zeros(40), rng.random(40)
            def step(self, dt):
                self.v *= self.drag  # native
                self.x += self.v * dt  # native
        body, settings = Body(), {"dt": 0.01}
        """,
        """
        for _ in range(10):  # native
            body.step(settings["dt"])  # native
        """,
    )


def test_maths_on_both_sides_of_an_unknown_call_is_fused(same):
    trace = same(
        "x = rng.random(1000)",
        """
        y = np.exp(-x * x) + np.gradient(x * x + 1) * 2  # python [unknown-call]
        z = y * y + 1  # native
        """,
    )
    first = next(iter(trace.steps.values()))
    assert [fallback.span.text for fallback in first.fallbacks.values()] == ["np.gradient(x * x + 1)"]
    assert "native" in first.ran
    assert first.types["y"].text == "float64[1000]"


def test_operands_before_a_fallback_are_computed_before_it(same):
    same(
        """
        def bump():
            x[:] += 1
            globals()["total"] = -1
            return 2
        x, total = rng.random(100), 5
        """,
        """
        y = x * 2 + bump() * x  # python
        total += bump()
        """,
    )


def test_random_draws_keep_their_order_in_a_native_loop(same):
    same(
        "import random; random.seed(1); np.random.seed(2)",
        """
        accepted = 0
        for i in range(200):  # native
            x = random.random() - np.random.rand()  # native
            if x < 0 or rng.random() < math.exp(-x):
                accepted += 1  # native
        """,
    )


def test_pure_calls_on_constants_are_folded(same):
    same(
        "",
        """
        c = math.sqrt(2 / math.pi) + np.log(2.0)  # folded
        r = rng.random()  # numpy
        """,
    )


def test_each_obstacle_has_its_reason(same):
    same(
        """
        def numbers():
            yield 1
        exec("def hidden(x): return x")
        a, half = rng.random(20), np.ones(20, np.float16)
        f = np.asfortranarray(rng.random((20, 20)))
        """,
        """
        import os  # python [import]
        g = numbers()  # python [not-inlined]
        h = hidden(a)  # python [no-source]
        np.add(a, 1, out=a, where=a > 0)  # python [unsupported-argument]
        s = "%d" % 3  # python [unsupported-type]
        squares = (i * i for i in range(3))  # python [unsupported-syntax]
        m = f * 2 + f.T  # numpy [memory-order]
        t = (half * 2).sum()  # numpy [no-native-type]
        o = np.sort(a * 2 + 1)  # numpy [no-kernel]
        del g, squares
        """,
    )


def test_squeezing_an_axis_whose_length_is_only_known_at_run_time(same):
    same(
        "a = rng.random((20, 30))",
        """
        for k in range(1, 3):  # native
            column = np.squeeze(a[:, :k], axis=1) * 2  # numpy [no-kernel]
        """,
        raises="ValueError",
    )


def test_statements_that_share_native_code_each_run_once(same):
    same(
        "a, log = np.ones(30), []",
        """
        a += a * 2  # native
        "A string between statements."
        a += a * 3  # native
        log.append(a * 2 + 1)
        """,
    )


def test_error_foreseen_in_a_branch_that_is_not_taken(same):
    same(
        "a = rng.random(20)",
        """
        n = 0
        for i in range(20):  # native
            if a[i] > 5:
                n = a.sum(axis=3) + missing
            n += 1  # native
        """,
    )


def test_function_whose_file_has_changed_runs_as_it_was_defined(notebook, tmp_path):
    path = tmp_path / "helpers.py"
    exec(compile("def f(x):\n    return x + x + x\n", str(path), "exec"), notebook.names)
    path.write_text("def f(x):\n    return x - x + x\n")
    notebook.run("y = f(np.ones(20))")
    assert notebook["y"][0] == 3
    assert [each.reason for each in notebook.step("y =").fallbacks.values()] == [reasons.NO_SOURCE]


def test_strict_names_the_line_and_the_reason_before_running_it(notebook):
    with pytest.raises(FallbackError, match=r"line 6: `os.getpid\(\)`.*\[unknown-call\]"):
        notebook.run(
            """
            import os
            def f(x): return x * 2
            print(f"{f(2)}")
            for i in range(9):
                if i == 7:
                    y = os.getpid()
            """,
            strict=True,
        )
    assert notebook["i"] == 7
    assert "y" not in notebook.names


def test_typing_comments_are_checked_and_change_nothing(notebook):
    cell = """
        a = rng.random(3)  # @jit.typing: () -> tensor_type[float64]
        # @jit.typing: () -> int32
        b = rng.random()
        """
    notebook.run(cell)
    right, wrong = notebook.step("a =").types["a"], notebook.step("b =").types["b"]
    assert (right.origin, right.stated, wrong.text, wrong.stated) == ("annotated", None, "float", "int32")
    with pytest.raises(WrongAnnotation, match="int32"):
        notebook.run("c = 1.5  # @jit.typing: () -> int32", strict=True)
    with pytest.raises(AnnotationError, match="tensor_type"):
        notebook.run("d = 1  # @jit.typing: int")
    assert "d" not in notebook.names


def test_bug_in_the_compiler_is_a_reported_fallback(notebook, compiler_bugs, monkeypatch):
    monkeypatch.setattr(IslandBuilder, "operate", None)
    notebook.run("calls = []\nfor i in range(5):\n    calls.append(i + 1)")
    assert notebook["calls"] == [1, 2, 3, 4, 5]
    assert [each.reason for each in notebook.step("for i").fallbacks.values()] == [reasons.COMPILER_BUG]
    assert isinstance(compiler_bugs[0], TypeError)
    compiler_bugs.clear()
