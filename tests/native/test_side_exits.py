"""Native code hands a statement back before it would raise, warn or overflow, and Python goes on from there."""

import _thread
import signal
import threading

import pytest


def side_exits(trace):
    return sum(unit.side_exits for unit in trace.units.values())


def test_int_grows_past_64_bits_in_the_middle_of_an_inner_loop(same):
    trace = same(
        "",
        """
        total = 1
        for i in range(5):  # native
            for j in range(20):  # native
                total = total * 3 + j  # native
            last = i
        """,
    )
    assert side_exits(trace) == 1


def test_bad_index_raises_with_the_earlier_writes_kept(same):
    same(
        "a, out = rng.random(100), np.zeros(100)",
        """
        for i in range(100):  # native
            out[i] = 1
            out[i] = a[i + 3]  # native
        """,
        raises="IndexError",
    )


def test_warning_is_given_and_the_loop_goes_on_natively(same):
    trace = same(
        "d = np.ones(5000); d[[10, 4000]] = 0",
        """
        n = 0
        for i in range(len(d)):  # native
            n += 1 / d[i] > 2  # native
        """,
    )
    assert side_exits(trace) == 2


def test_nan_that_only_flows_through_is_no_reason_to_leave(same):
    trace = same(
        "a = rng.random(500); a[::3] = np.nan; out = np.zeros(500)",
        """
        for i in range(len(a)):
            out[i] = a[i] * 2 + 1 / (a[i] + 1)  # native
        """,
    )
    assert side_exits(trace) == 0


def test_ignored_faults_stay_native(same):
    same(
        "a = np.zeros(100); seeds = np.full(20, 2**63, np.uint64)",
        """
        with np.errstate(all="ignore"):
            b = np.log(a) / a + 1  # native
            for i in range(20):
                seeds[i] = seeds[i] * np.uint64(6364136223846793005) + np.uint64(i)  # native
        """,
    )


def test_exit_inside_a_function_that_has_already_changed_its_argument(same):
    trace = same(
        """
        def bump(counts, k):
            counts[0] += 1  # native
            for j in range(3):
                counts[1] += 1
                scale = 10 // (k - j - 40)
            return scale
        def outer(counts, k):
            counts[2] += 1
            return bump(counts, k)
        counts = np.zeros(20, int)
        """,
        """
        for k in range(50):  # native
            last = outer(counts, k)
        """,
        raises="ZeroDivisionError",
    )
    assert side_exits(trace) == 1


def test_function_is_finished_in_python_and_its_result_arrives(same):
    same(
        """
        def grow(log, k):
            log[k] = 1  # native
            big = 1 << k
            log[k] += 1
            return big % 1000
        log = np.zeros(70, int)
        """,
        """
        total = 0
        for k in range(66):  # native
            total += grow(log, k)
        """,
    )


def test_exit_from_a_nest_too_deep_to_instrument(same):
    loops = "".join(f"{' ' * depth} for i{depth} in range({2 if depth < 2 else 1}):\n" for depth in range(13))
    same(f"def grow(x):\n{loops}{' ' * 14}x = x * 2**40\n return x", "for k in range(2):  # native\n    y = grow(k)")


def test_break_continue_and_else_after_an_exit(same):
    same(
        "seen = np.zeros((6, 6), int)",
        """
        for i in range(6):  # native
            for j in range(6):
                wide = (j == 2) * 2**62 * 4
                if j == 2 and i % 2:
                    continue
                if j == 2 and i == 4:
                    break
                seen[i, j] = 1
            else:
                seen[i, 0] = 7
        """,
    )


def test_failed_update_leaves_the_destination_untouched(same):
    same(
        "u, v, w = np.ones(50_000), np.ones(50_000), np.zeros(50_000); v[-1] = 1e308",
        """
        w[:] = u * 2 + 1  # native
        with np.errstate(over="raise"):
            try:
                w[:] = v * 10 + 1
            except FloatingPointError:
                u += v * 10
        """,
        raises="FloatingPointError",
    )


def test_rare_print_does_not_keep_a_loop_from_being_native(same):
    same(
        "",
        """
        x = 0.3
        for step in range(3000):  # native
            x = 3.7 * x * (1 - x)  # native
            if step % 1000 == 999:
                print(f"{step}: {x}")  # python [output]
        """,
    )


def test_call_that_rebinds_a_global_to_another_type(same):
    same(
        """
        def meddle(i):
            global gain
            gain = np.float32(gain) if i == 5 else gain + 1
        gain, out = 1.0, np.zeros(20)
        """,
        """
        for i in range(20):  # native
            meddle(i)  # native
            out[i] = gain * 0.1  # native
        """,
    )


def test_nan_objects_keep_their_identity(same):
    same(
        "",
        """
        found = []
        for i in range(4):  # native
            x = np.nan if i % 2 else 1.0
            found.append(x)
        is_same = x is np.nan, np.nan in found
        """,
    )


def test_complex_nan_objects_keep_their_identity(same):
    same(
        "missing = complex(1, np.nan)",
        """
        found = []
        for i in range(4):  # native
            z = missing if i % 2 else 1j
            found.append(z)
        is_same = z is missing, missing in found
        """,
    )


def test_recursion_is_native_until_python_would_run_out_of_stack(same):
    setup = """
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)  # native
        def depth(n):
            return 0 if n == 0 else 1 + depth(n - 1)
        """
    same(setup, "a = fib(16)  # native")
    with_error = setup.replace("  # native", "")
    same(with_error, "try:\n    depth(10**6)\nexcept RecursionError:\n    failed = True")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_interrupt_stops_a_loop_between_two_steps(notebook):
    notebook.plain("a = b = 0")
    cell = "while a >= 0:\n    a += 1\n    b += 2"
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        notebook.run("a = -1")
        notebook.run(cell)  # Compiled here, so that the signal arrives in native code.
        notebook.plain("a = b = 0")
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            notebook.run(cell)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert notebook.step("a += 1").decision == "native"
    assert notebook["b"] == 2 * notebook["a"] > 0


def test_a_kernels_way_to_interrupt_on_windows_stops_a_loop(notebook):
    cell = "while a >= 0:\n    a += 1"
    notebook.plain("a = -1")
    notebook.run(cell)
    notebook.plain("a = 0")
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, _thread.interrupt_main).start()
        notebook.run(cell)
    assert notebook.step("a += 1").decision == "native"


def test_another_thread_can_stop_a_loop_through_a_global(notebook):
    notebook.plain("running, n = True, 0")
    timer = threading.Timer(0.5, notebook.names.update, kwargs={"running": False})
    timer.start()
    notebook.run("while running:\n    n += 1")
    timer.join()
    assert notebook.step("n += 1").decision == "native"
