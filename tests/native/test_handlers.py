"""The body of a `try` runs natively, and Python takes over under its handlers."""

import signal
import sys

import pytest

SETUP = """
table, log = {k: k for k in range(40) if k != 25}, []
def share(i):
    for k in range(2):
        try:
            return 100 // (i - 30)
        except ZeroDivisionError:
            log.append(k)
    return -1
"""


@pytest.mark.parametrize("handler", ["n -= 1", "continue", "break", "log.append(error.__traceback__.tb_lineno)"])
@pytest.mark.parametrize("risk", ["table[i]", "share(i)", "int('1x'[: 1 + (i == 9)])", "math.factorial(i - 1) % 7"])
def test_a_handler_sees_what_python_would_show_it(same, risk, handler):
    cell = f"""
    n = 0
    for i in range(40):
        try:
            n += 1
            n += {risk}
            n += 2
        except (KeyError, ValueError) as error:
            {handler}
        else:
            n += 3
        n += 4
    """
    assert any(step.span.text == "n += 1" and "native" in step.ran for step in same(SETUP, cell).steps.values())


def test_an_error_that_no_handler_takes(same):
    cell = "for i in range(40):  # native\n  try:\n    n = table[i]\n  except ValueError:\n    pass"
    same(SETUP, cell, raises="KeyError")


def test_a_statement_without_a_graph_form_is_under_the_handlers_too(same):
    cell = """
    n = 0
    for i in range(40):  # native
        n += i
        try:
            if i > 35:
                import no_such_module
        except ImportError:
            n += 100
    """
    same("", cell)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no alarm")
def test_an_error_from_a_signal_is_caught(notebook):
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    # It repeats, since Python drops an error that comes while a finaliser runs.
    notebook.names["alarm"] = lambda: signal.setitimer(signal.ITIMER_REAL, 0.05, 5)
    try:
        notebook.run("""
            n = caught = 0
            for i in range(9):
                try:
                    if i == 8:
                        alarm()
                    while i == 8:
                        n += 1
                except KeyboardInterrupt:
                    caught += 1
            """)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert (notebook["caught"], notebook.step("n +=").decision) == (1, "native")
