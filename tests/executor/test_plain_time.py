"""The estimate of plain Python's time, from figures that the tests give it."""

import pytest

from graphmagic.executor.tuning.plain_time import PlainTime
from graphmagic.executor.tuning.policy import Account, Ledger


def account_after(ledger, *chunks):
    account = Account(ledger)
    for steps, pace in chunks:
        account.note_plain(ledger, steps, steps * pace)
    return account


def replaced(account, *stretches, gauges=False):
    ledger, plain = Ledger(), PlainTime()
    plain.learn_from(account)
    for steps, laps, seconds in stretches:
        if gauges:
            plain.start_gauging()
        plain.laps = laps
        plain.note(ledger, steps, seconds, is_slower=False)
    return ledger.replaced


@pytest.mark.parametrize(
    ("chunks", "pace"),
    [
        ([(1, 1.2e-3), (1, 1.3e-3), (1, 6e-3), (1, 2.4e-3)], 1.2e-3),
        ([(60, 2e-6), (480, 2e-6), (3840, 5e-6)], 5e-6),
    ],
    ids=["steps beside the compiler's thread", "steps that grow"],
)
def test_the_pace_is_the_best_of_the_last_long_chunks(chunks, pace):
    assert account_after(Ledger(), *chunks).plain_pace == pytest.approx(pace)


def test_arrays_that_have_grown_cost_python_at_least_what_they_cost_native_code():
    account = account_after(Ledger(), (100, 30e-6))
    assert replaced(account, (1000, 1000, 2e-3), (1000, 1000, 18e-3)) == pytest.approx(30e-3 + 30e-3 + 16e-3)


def test_a_gauge_on_a_step_without_inner_laps_does_not_inflate_the_rest():
    ledger = Ledger()
    account = account_after(ledger, (1, 2e-3))
    account.note_watched(ledger, ledger.read()._replace(elapsed=2e-3, user=2e-3, laps=19_999))
    assert replaced(account, (1, 2, 1e-6), (100, 2_000_000, 1e-3), gauges=True) == pytest.approx(0.202)


def test_a_bound_on_the_pace_outlasts_the_next_measurement():
    account = account_after(ledger := Ledger(), (1, 3e-3))
    account.bound_pace(1e-3)
    account.note_plain(ledger, 1, 2e-3)
    assert account.plain_pace == pytest.approx(1e-3)
