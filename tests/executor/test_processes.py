"""Faults that would crash, hang or outlive the process, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

IMPORTS = "import math, os, signal, sys, threading, time\nimport numpy as np\n"
DECISIONS = """
def decisions():
    report = sys.modules["graphmagic"].last_report().to_dict()
    lines = report["lines"] + [line for function in report["functions"] for line in function["lines"]]
    return {line["decision"] for line in lines}
"""
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork or POSIX timers")


@pytest.fixture
def output(tmp_path):
    def run(script, *options):
        (file := tmp_path / "script.py").write_text(IMPORTS + DECISIONS + textwrap.dedent(script))
        done = subprocess.run([sys.executable, *options, file], capture_output=True, text=True, timeout=600)
        assert (done.returncode, done.stderr[-2000:]) == (0, "")
        return done.stdout.split()

    return run


def test_recursion_and_kernels_keep_within_any_stack(output):
    printed = output(
        """
        import graphmagic
        def descend(n, x):
            if n == 0:
                return x
            x = (math.sin(x) * 0.5 + x / (n + 1)) / (1 + x * x)
            return descend(n - 1, x) * 0.999 + x
        def drive(depth):
            total = 0.0
            for i in range(2):
                total += descend(depth, i * 0.01)
            return total
        def kernel(a):
            return (np.exp(a) * a + 1).sum()
        sys.setrecursionlimit(10**6)
        fast, fused, a = graphmagic.jit(drive, "O2"), graphmagic.jit(kernel, "O2"), np.linspace(0, 1, 10**6)
        def compare():
            print(fast(100) == drive(100), "native" in decisions())
            print(fast(60_000) == drive(60_000), fused(a) == kernel(a))
        for size in 96, 640, 96:
            threading.stack_size(size << 10)
            thread = threading.Thread(target=compare)
            thread.start(), thread.join()
        print(fast(400_000) == drive(400_000), fused(a) == kernel(a), threading.stack_size() >> 10)
        """
    )
    assert printed[4:8] == ["True"] * 4
    assert {*printed[:1], *printed[2:4], *printed[8:9], *printed[10:14]} == {"True"}
    assert printed[14] == "96"


def test_a_thread_that_outlives_the_main_one_and_an_exit_handler(output):
    printed = output(
        """
        import atexit
        def rows(x, out):
            for i in range(len(out)):
                s = 0.0
                for j in range(len(x)):
                    s += x[j] * i
                out[i] = s
        def work():
            import graphmagic
            graphmagic.jit(rows)(np.ones(2000), out := np.zeros(8000))
            print(out[-1], "native" in decisions())
        threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
        atexit.register(work)
        """
    )
    assert printed == ["15998000.0", "True"] * 2


@needs_posix
@pytest.mark.parametrize(
    "inside",
    [
        "executor.islands.versions.remove_dead_stores",
        "executor.instrumenting.fragments.compile_twin",
        "native.linking.linker._compile",
    ],
)
def test_a_child_that_is_forked_while_another_thread_compiles(output, inside):
    printed = output(
        f"""
        import graphmagic
        @graphmagic.jit(jit_level="O1")
        def total(x):
            s = 0.0
            for i in range(len(x)):
                s += x[i] * {os.getpid()}
            return s
        usual, is_inside = graphmagic.{inside}, threading.Event()
        def slowly(*arguments):
            is_inside.set(), time.sleep(0.2)
            return usual(*arguments)
        graphmagic.{inside} = slowly
        os.environ["GRAPHMAGIC_CACHE_DIR"] = os.path.dirname(__file__)
        threading.Thread(target=total, args=(np.ones(99),)).start()
        is_inside.wait()
        if not (child := os.fork()):
            signal.alarm(120)
            print(total(np.zeros(99, np.float32)), "native" in decisions(), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        """,
        "-Wignore::DeprecationWarning",
    )
    assert printed == ["0.0", "True"]


@needs_posix
def test_a_signal_stops_an_endless_loop_of_slow_steps(output):
    bodies = [
        "b = np.zeros(200_000)\n        b[0] = 1",
        "a[1:] = a[:-1]",
        "b = np.sort(a)",
        "b = math.fmod(1e300 + n[0], 1e-300)",
    ]
    script = "import graphmagic\n"
    for number, body in enumerate(bodies):
        script += f"def loop{number}(a, n):\n    while n[0] < n[1]:\n        {body}\n        n[0] += 1\n"
    script += textwrap.dedent(
        """
        class Stop(BaseException):
            pass
        def stop(*details):
            raise Stop
        signal.signal(signal.SIGPROF, stop)
        for loop in loop0, loop1, loop2, loop3:
            fast, a = graphmagic.jit(loop, "O1"), np.random.default_rng(0).random(200_000)
            fast(a, np.array([0, 3]))
            print("native" in decisions())
            signal.setitimer(signal.ITIMER_PROF, 0.05)
            started = time.process_time()
            try:
                fast(a, np.array([0, 10**12]))
            except Stop:
                print(time.process_time() - started < 1)
        """
    )
    assert output(script) == ["True"] * 8


@pytest.mark.skipif(sys.version_info < (3, 14), reason="older versions have one list of filters")
def test_the_warning_filters_of_a_context_count(output):
    printed = output(
        """
        import warnings, graphmagic
        @graphmagic.jit(jit_level="O1")
        def divide(out, a, b):
            out[:] = a / b
        out, a = np.zeros(500), np.ones(500)
        divide(out, a * 0, a)
        print("native" in decisions())
        with warnings.catch_warnings(action="error"):
            try:
                divide(out, a, a * 0)
            except RuntimeWarning:
                print(out.sum())
        """,
        "-Xcontext_aware_warnings=1",
    )
    assert printed == ["True", "0.0"]
