"""The policy alone, on a clock that only the test moves."""

import ast
import math
from types import SimpleNamespace

import pytest

from graphmagic.executor.tuning import policy
from graphmagic.executor.tuning.horizons import Horizon
from graphmagic.executor.tuning.policy import Account, Ledger, Outlook, Plan, Prospect, Race

MILLISECOND, MICROSECOND = 1e-3, 1e-6


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def ledger():
    return Ledger(Clock(), epoch="first run")


@pytest.fixture(autouse=True)
def no_races():
    """These races are run on figures, so they keep their real first verdict."""


def spend(ledger, *, user=0.0, watching=0.0, native=0.0):
    """Let time pass, and leave the user's clock paused."""
    ledger.resume()
    ledger.clock.now += user
    ledger.pause()
    ledger.clock.now += watching + native
    ledger.native += native
    return ledger.read()


def run_steps(ledger, steps, *, user, watching, saved=0.0):
    """Run a site as its account says, and return the numbers of the steps that were watched."""
    account, watched = Account(ledger), []
    for step in range(steps):
        before = ledger.read()
        if account.attention.is_due(ledger, policy.FREE_LOOKS, 0.0):
            ledger.saved += saved
            account.note_watched(ledger, spend(ledger, user=user, watching=watching).since(before))
            watched.append(step)
        else:
            account.note_plain(ledger, 1, spend(ledger, user=user).since(before).user)
    return watched


def test_time_that_is_nothing_else_is_watching(ledger):
    reading = spend(ledger, user=3.0, watching=0.5, native=2.0)
    assert (reading.elapsed, reading.user, reading.native, reading.watching) == (5.5, 3.0, 2.0, 0.5)


@pytest.mark.parametrize("step", [MICROSECOND, 50 * MICROSECOND, MILLISECOND])
def test_watching_that_gains_nothing_keeps_to_its_budget(ledger, step):
    watched = run_steps(ledger, 50_000, user=step, watching=100 * MICROSECOND)
    reading = ledger.read()
    assert reading.watching < MILLISECOND + 2 * policy.SITE_SHARE * reading.user
    assert watched[-1] > 20_000, "code is looked at again whenever its time has doubled"


def test_code_that_gains_is_watched_at_every_step(ledger):
    watched = run_steps(ledger, 200, user=MICROSECOND, watching=100 * MICROSECOND, saved=MILLISECOND)
    assert watched == list(range(200))


def test_looks_without_promise_share_the_runs_budget(ledger):
    spend(ledger, user=10 * MILLISECOND, watching=10 * MILLISECOND)
    assert not ledger.can_watch()
    spend(ledger, user=0.2)
    assert ledger.can_watch()


def test_a_part_that_is_compiled_takes_its_saving_from_the_whole(ledger):
    account, before = Account(ledger), ledger.read()
    account.prospect.add(ledger, 0.5, 1.0)
    account.note_watched(ledger, spend(ledger, user=MICROSECOND, native=MICROSECOND).since(before))
    assert account.prospect.now == 0


def test_a_new_run_of_the_cell_lifts_a_refusal(ledger):
    account = Account(ledger)
    account.is_refused = True
    account.visit(ledger)
    assert account.is_refused
    account.visit(Ledger(ledger.clock, epoch="second run"))
    assert not account.is_refused


def test_crossings_count_against_what_a_native_loop_would_save(ledger):
    account, before = Account(ledger), ledger.read()
    ledger.avoidable, ledger.crossings = 80 * MICROSECOND, 2
    account.note_watched(ledger, spend(ledger, user=100 * MICROSECOND).since(before))
    assert account.saving(10 * MICROSECOND) == pytest.approx(60 * MICROSECOND)
    assert account.saving(40 * MICROSECOND) == 0


@pytest.mark.parametrize(
    ("ahead", "behind", "plan"),
    [
        (0.04, 0.0, None),
        (0.1, 0.0, Plan.DRAFT),
        (100.0, 0.0, Plan.OPTIMISE),
        (0.0, 0.1, None),  # It may end at once, and 50 ms would then be half of its time.
        (0.0, 0.5, Plan.DRAFT),
    ],
)
def test_compiling_for_50_ms_must_be_repaid(ledger, ahead, behind, plan):
    assert Prospect().plan(ledger, Outlook(), 0.05, ahead, behind) is plan


def test_a_loop_of_unknown_length_counts_on_the_steps_left_around_it(ledger):
    plans = [Prospect().plan(ledger, Outlook(repeats=left), 0.05, 0.0, 0.02) for left in (0, 3)]
    assert plans == [None, Plan.DRAFT]


def test_reruns_add_up(ledger):
    prospect, plans = Prospect(), []
    for run in range(6):
        rerun = Ledger(ledger.clock, epoch=run)
        prospect.visit(rerun)
        plans.append(prospect.plan(rerun, Outlook(), 0.05, 0.005))
        prospect.add(rerun, 0.005, 1.0)
    assert plans == [None] * 4 + [Plan.DRAFT] * 2


def test_compiling_stops_while_too_much_has_come_to_nothing(ledger):
    spend(ledger, user=0.1)
    ledger.wasted = 0.05
    assert Prospect().plan(ledger, Outlook(), 0.01, 1.0) is None
    spend(ledger, user=2.0)
    assert Prospect().plan(ledger, Outlook(), 0.01, 1.0) is Plan.DRAFT


def run_race(race, steps, *, native, python):
    """Return how many steps native code took."""
    turns = 0
    for _ in range(steps):
        turns += race.is_natives_turn
        race.note(1, native if race.is_natives_turn else python)
    return turns


@pytest.mark.parametrize("known_pace", [10 * MICROSECOND, None])
@pytest.mark.parametrize("slowdown", [1.2, 3, 30])
def test_slower_native_code_is_dropped(known_pace, slowdown):
    race = Race(known_pace)
    run_race(race, 100_000, native=slowdown * 10 * MICROSECOND, python=10 * MICROSECOND)
    assert not race.native_leads
    assert race.total < 1.02 * 100_000 * 10 * MICROSECOND


@pytest.mark.parametrize(("has_crossings", "steps"), [(True, 1), (False, 16)])
def test_long_steps_with_crossings_are_compared_with_python_at_once(has_crossings, steps):
    race = Race()
    race.has_crossings = has_crossings
    assert run_race(race, 17, native=0.01, python=0.001) == steps


def test_clearly_faster_native_code_never_gives_way():
    race = Race(10 * MICROSECOND)
    assert run_race(race, 100_000, native=MICROSECOND, python=10 * MICROSECOND) == 100_000
    assert race.is_settled


def test_the_cost_of_entering_does_not_count_against_native_code():
    race, entries = Race(), [2400 * MICROSECOND, *[90 * MICROSECOND] * 30]
    for entering in entries:
        steps = race.steps_to_next_verdict() if race.is_natives_turn else 2000
        race.note(steps, entering + steps * 0.2 * MICROSECOND if race.is_natives_turn else steps * 0.5 * MICROSECOND)
    assert race.native_leads and race.native_pace < 0.25 * MICROSECOND


def test_code_that_lost_on_other_data_gets_its_place_back():
    race = Race(10 * MICROSECOND)
    run_race(race, 1000, native=20 * MICROSECOND, python=10 * MICROSECOND)
    assert not race.native_leads
    assert run_race(race, 10_000, native=20 * MICROSECOND, python=500 * MICROSECOND) > 9_900


def steps_foreseen(test, values_at):
    horizon = Horizon(ast.parse(test, mode="eval").body)
    for taken in 4, 8, 16:
        horizon.observe(SimpleNamespace(read=values_at(taken).get), taken)
    return horizon.steps_left(16)


@pytest.mark.parametrize(
    ("test", "values_at", "left"),
    [
        ("t < end", lambda step: {"t": step * 0.5, "end": 500.0}, 984),
        ("n > 0", lambda step: {"n": 100 - step}, 84),
        ("error > 1e-3", lambda step: {"error": 0.9**step}, math.log(1e-3, 0.9) - 16),
        ("error > 0.01", lambda step: {"error": 1 / step}, 84),
        ("t < end and not done", lambda step: {"t": step, "end": 10**6}, policy.HORIZON_BEFORE_A_BREAK * 16),
        ("error > 1e-3", lambda step: {"error": 1.1**step}, 0),
        ("error > 1e-3", lambda step: {"error": math.nan}, 0),
        ("n > 0", lambda step: {"n": 10**400 - step}, 0),
        ("word < 'z'", lambda step: {"word": "a"}, 0),
        ("queue", lambda step: {"queue": [step]}, 0),
    ],
)
def test_the_end_of_a_while_loop_is_foreseen_from_its_test(test, values_at, left):
    assert steps_foreseen(test, values_at) == pytest.approx(left)


@pytest.mark.parametrize(("earlier", "plan"), [(4 * MILLISECOND, Plan.DRAFT), (40 * MILLISECOND, Plan.OPTIMISE)])
def test_a_hurried_rerun_skips_the_draft_only_if_that_repays_the_optimiser(ledger, earlier, plan):
    prospect, ledger.pause_before = Prospect(), 0.0
    prospect.earlier = earlier
    assert prospect.plan(ledger, Outlook(), 8 * MILLISECOND, 0.0) is plan
