"""Decides from measured time what to watch, what to compile, and whether native code stays. It only affects speed.

A `Ledger` splits the time of one run between the user's code, native code, compiling and watching. Each site keeps an
account of the differences between two readings of it. Nothing here knows of syntax, graphs or the report.
"""

import enum
import math
import operator
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

Clock = Callable[[], float]

# Budgets. A share is one of the time that has passed.
SITE_SHARE, SITE_ALLOWANCE = 0.01, 1e-3  # For watching one loop or function.
RUN_SHARE, RUN_ALLOWANCE = 0.04, 6e-3  # For all that is done to find out what is worth compiling.
WORTH_STUDYING = 1e-3
STAKE_SHARE, STAKE_ALLOWANCE = 0.2, 0.02  # For compiling code that may end at any moment.
WASTE_SHARE, WASTE_ALLOWANCE = 0.04, 8e-3  # For compiling that has come to nothing.
TRIAL_SHARE = 0.05  # What a trial of the slower way may lose.

FREE_LOOKS, FREE_LOOKS_WHEN_EAGER = 3, 16  # Types take a few steps to settle, and O1 and O2 look for every branch.
SHORT_LOOP = 16  # Its few steps often differ widely, as when it goes over sizes.
MOST_GROWTH = 2.0  # From one short measurement to the next. More is taken for noise until it is repeated.
WELL_TIMED, TIMED_AT_ONCE = 100e-6, 10e-3
PLAIN_TIME_TO_TRUST, PLAIN_CHUNKS_TO_TRUST = 1.5e-3, 2  # A loop's first steps run on cold caches and cold bytecode.
PACES_KEPT, FAR_LONGER_CHUNK = 4, 4
SMALLEST_SHARE = 0.15  # Of the time of some code. Saving less is not worth disturbing BLAS's threads for.
SHARE_SAVED = 0.85  # Of what a draft can avoid.
FARTHEST_HORIZON, HORIZON_BEFORE_A_BREAK = 20.0, 4.0
RERUNS_EXPECTED, RERUNS_IN_A_HURRY = 3, 5  # For each that there has been.
HURRIED_PAUSE = 0.5  # Between two runs of a cell. The optimiser could not finish in it.
BETTER_YIELD = 2.0  # How much more an inner part must repay its compiling, to go before the code around it.
SAVING_THAT_SKIPS_THE_DRAFT, COST_OF_OPTIMISING = 200, 5  # In drafts.
SHARE_OF_A_CROSSING = 0.003  # What a call to Python from inside native code costs.
LONG_CALL = 2e-3  # Beyond it, the cost of calling no longer matters, and threads may.

FIRST_VERDICT, SHORTEST_TRIAL = 3e-3, 500e-6
LONG_ENOUGH_A_STRETCH, MOST_STRETCHING = 600e-6, 8  # In a shorter one, entering native code is much of the time.
CLEAR_LEAD, STEPS_BEFORE_A_BLIND_TRIAL = 1.5, 10
STEPS_BETWEEN_ACCOUNTS = 1000
UNLIMITED = 1 << 62


class Plan(enum.Enum):
    DRAFT = enum.auto()
    OPTIMISE = enum.auto()


class Reading(NamedTuple):
    """The counters of a ledger, or what they gained between two moments."""

    elapsed: float
    user: float
    native: float
    compiling: float
    saved: float
    avoidable: float
    crossings: float
    missed: float
    compile_cost: float
    unexamined: float
    timed: float = 0.0
    replaced: float = 0.0
    unmeasured: float = 0.0
    laps: float = 0.0
    untouched: float = 0.0

    def since(self, earlier: "Reading") -> "Reading":
        return Reading._make(map(operator.sub, self, earlier))

    @property
    def watching(self) -> float:
        return max(0.0, self.elapsed - self.user - self.native - self.compiling)

    @property
    def share(self) -> float:
        """That of the user's time which is avoidable. Between its statements, some of it is really for watching."""
        return min(self.avoidable / max(self.timed, self.user - self.watching / 4, 1e-9), 1.0)

    @property
    def as_plain_python(self) -> float:
        """An estimate. A part of the cost of watching is on the user's clock."""
        watched = self.user - self.untouched
        return self.untouched + max(watched - self.watching / 4, watched / 4) + self.replaced + self.unmeasured

    @property
    def without_waste(self) -> float:
        """The time that the code takes if it is only watched where that pays."""
        return self.user + self.native + min(self.watching, max(self.saved, 0.0))


class Outlook(NamedTuple):
    """What the loops and calls around a point say about it."""

    weight: float = 1.0  # How many visits this one stands for, since most are not watched.
    horizon: float | None = None  # The visits to come for each so far. None until a loop has finished a step.
    rival: float = 0.0  # How well compiling the code around it would be repaid. Infinite while that is not known.
    is_repeated: bool = False
    repeats: float = 0.0  # The steps that a loop in its first step is known to have left.


class Ledger:
    """The user's clock stops from `pause` to `resume`, and in a `with` block. Time that is nothing else is watching."""

    def __init__(self, clock: Clock | None = None, epoch: object = None) -> None:
        self.clock = clock or perf_counter
        self.epoch = epoch  # Each run of a cell is one. The calls of a `jit` function outside cells share None.
        self.pause_before = math.inf  # Since the same cell last ended.
        self.now = self.started = self._resumed = self.clock()
        self.user = self.native = self.compiling = 0.0
        self.studying = 0.0  # The part of compiling that makes twins and describes statements.
        self.wasted = 0.0  # The part that gave no native code, or code that lost.
        self.saved = 0.0  # By native code against Python, after all that entering and leaving it took.
        self.replaced = 0.0  # What plain Python would have taken for native code's work, where that was measured.
        self.unmeasured = 0.0  # The time of the other native code.
        self.untouched = 0.0  # The user's time in steps that ran as they were written.
        self.laps = 0  # The steps of all loops, but for those inside a step that nothing watched.
        self.avoidable = 0.0  # The user's time that a native loop around it would not take.
        self.timed = 0.0  # The user's time that was looked at to find that.
        self.crossings = 0.0  # The statements that such a loop would hand to Python.
        self.missed = 0.0  # What sites could have saved on their own.
        self.compile_cost = 0.0  # An estimate, for all the statements seen.
        self.unexamined = 0  # The statements that ran without being described.
        self.generation = 0  # It moves on while new native code is on its way, which only a watched step can find.
        self.in_sight = 0.0  # The longest that a loop was known to have left.
        self.outlook = Outlook()
        self.patience = 0  # While it is not 0, code is only compiled where that pays, whatever the level.
        self.probing = 0  # While it is not 0, a loop is finding out what its fallbacks give.

    def pause(self) -> None:
        self.now = now = self.clock()
        self.user += now - self._resumed

    def resume(self) -> None:
        self._resumed = self.clock()

    __enter__ = pause

    def __exit__(self, *details: object) -> None:
        self._resumed = self.clock()

    def read(self) -> Reading:
        """The user's clock must be paused."""
        self.now = self.clock()
        spent = self.now - self.started, self.user, self.native, self.compiling
        seen = self.avoidable, self.crossings, self.missed, self.compile_cost, self.unexamined, self.timed
        return Reading(*spent, self.saved, *seen, self.replaced, self.unmeasured, self.laps, self.untouched)

    @property
    def is_hurried(self) -> bool:
        return self.pause_before < HURRIED_PAUSE

    @property
    def _overhead(self) -> float:
        """The time of watching and compiling."""
        return self.now - self.started - self.user - self.native

    @property
    def profit(self) -> float:
        return self.saved - self._overhead

    @property
    def _length(self) -> float:
        return self.user + self.native + max(self.saved, 0.0) + self.in_sight

    @property
    def _budget(self) -> float:
        return RUN_ALLOWANCE + RUN_SHARE * self._length + max(self.saved, 0.0)

    def can_look(self) -> bool:
        """Say whether there is time to make the twin of one more function."""
        return self.studying <= self._budget

    def can_watch(self) -> bool:
        """Say whether there is time for one more look at code that has shown no promise."""
        return self.studying + self._overhead - self.compiling <= self._budget

    def can_study(self) -> bool:
        """Say whether there is time to describe one more statement that is run again and again."""
        return self._length >= WORTH_STUDYING and self.can_look()

    def can_risk(self) -> bool:
        return self.wasted <= WASTE_ALLOWANCE + WASTE_SHARE * self._length + max(self.saved, 0.0)


class Attention:
    """Whether the next step of a loop, or call of a function, is watched or runs as the user wrote it."""

    def __init__(self, now: float) -> None:
        self.opened = now
        self.looks = self.unseen = 0
        self.lost = self.balance = 0.0
        self.is_promising = True
        self._watching, self._generation = 0.0, 0
        self.last_look = now

    @property
    def next_look(self) -> float:
        """The moment from which it is worth watching again."""
        doubled = 2 * self.last_look - self.opened
        return min(doubled, self.opened + self.lost / SITE_SHARE) if self.is_promising else doubled

    def is_due(self, ledger: Ledger, free_looks: int, allowance: float) -> bool:
        has_news, self._generation = ledger.generation > self._generation, ledger.generation
        is_free = self.looks < free_looks or self.balance > 0 or self.lost < allowance
        return is_free or has_news or ledger.now >= self.next_look

    def note(self, sample: Reading, now: float) -> None:
        # A first look has work that is done only once, and any one may meet the garbage collector or another process.
        watching, self._watching = min(sample.watching, MOST_GROWTH * self._watching), sample.watching
        balance = sample.saved - watching
        self.balance = (self.balance + balance) / 2
        self.lost = max(0.0, self.lost - balance)
        self.looks, self.unseen, self.last_look = self.looks + 1, 0, now


class Prospect:
    """The time that Python has spent on some code and native code would not, in this run of a cell and before it."""

    def __init__(self) -> None:
        self.now = self.earlier = 0.0
        self.visits = 0
        self._epoch: object = None

    def visit(self, ledger: Ledger) -> None:
        if ledger.epoch is not self._epoch:
            self._epoch, self.now, self.earlier, self.visits = ledger.epoch, 0.0, self.earlier + self.now, 0
        self.visits += 1

    def add(self, ledger: Ledger, seconds: float, weight: float) -> None:
        self.now += seconds * weight
        ledger.missed += seconds

    def plan(self, ledger: Ledger, outlook: Outlook, cost: float, ahead: float, behind: float = 0.0) -> Plan | None:
        """`ahead` and `behind` are what this visit could still save, and could have."""
        earlier = 0.0
        if self.now + self.earlier >= BETTER_YIELD * outlook.rival * cost:
            earlier = self.earlier
            if self.visits >= FREE_LOOKS or (self.visits > 1 and outlook.weight == 1):
                behind = max(behind, self.now)
                ahead += self.now * min(outlook.horizon or 0.0, FARTHEST_HORIZON)
        ahead = ahead or behind * min(outlook.repeats, RERUNS_EXPECTED)
        saving = SHARE_SAVED * ahead + _stake(ledger, behind)
        in_reruns = SHARE_SAVED * earlier * (RERUNS_IN_A_HURRY if ledger.is_hurried else RERUNS_EXPECTED)
        if max(saving, in_reruns) < cost or not ledger.can_risk():
            return None
        is_urgent = ledger.is_hurried and in_reruns > COST_OF_OPTIMISING * cost
        is_lasting = is_urgent or saving > SAVING_THAT_SKIPS_THE_DRAFT * cost
        return Plan.OPTIMISE if is_lasting else Plan.DRAFT

    def clear(self) -> None:
        self.now = self.earlier = 0.0


def _stake(ledger: Ledger, behind: float) -> float:
    """Code may go on for as long as it has run. It may also end at once, so only the run's profit is staked freely."""
    careful = min(SHARE_SAVED * behind, STAKE_ALLOWANCE + STAKE_SHARE * behind)
    return max(careful, min(RERUNS_EXPECTED * behind, ledger.profit))


class Account:
    """That of one loop or function, for one set of types. A step is a pass of the loop, or a call."""

    def __init__(self, ledger: Ledger) -> None:
        self.attention, self.prospect = Attention(ledger.clock()), Prospect()
        self.pace = 0.0  # The user's time in a step.
        self.whole_pace = 0.0  # With the native code inside it.
        self.plain_pace: float | None = None  # With nothing compiled and nothing watched, if that is known.
        self._paces: tuple[tuple[int, float], ...] = ()  # Each after its number of steps. Threads share an account.
        self._plain_seconds, self._plain_chunks = 0.0, 0
        self._nested_seconds = self._nested_laps = 0.0  # Of the watched steps that had loops inside.
        self.share = self.crossings = self._least_crossings = 0.0
        self.compile_cost = 0.0  # An estimate: from the statements seen, and then from the graph.
        self.overhead = 0.0  # Of watching a step, where that pays for the native code inside it.
        self.is_refused = self.is_unexamined = self.has_graph = self._has_native_parts = False
        self._epoch = ledger.epoch

    def renew(self, ledger: Ledger) -> None:
        if ledger.epoch is not self._epoch:  # Each run has a report of its own to fill, and may have other data.
            self._epoch, self.attention, self.is_refused = ledger.epoch, Attention(ledger.clock()), False

    def visit(self, ledger: Ledger) -> None:
        self.renew(ledger)
        self.prospect.visit(ledger)

    def note_watched(self, ledger: Ledger, sample: Reading) -> None:
        share = sample.share
        is_first = not self.attention.looks or self.is_unexamined
        self.is_unexamined = sample.unexamined > 0
        self.share = share if is_first else (self.share + 2 * share) / 3
        # A first step often prints or sets up what no later one does.
        is_early = is_first or self.attention.looks == 1
        self.crossings = sample.crossings if is_early else (self.crossings + sample.crossings) / 2
        if not self.has_graph:
            self.compile_cost += (
                sample.compile_cost if self.attention.looks else sample.compile_cost - self.compile_cost
            )
        # Watching slows a short step down, and early steps pay for fresh memory, so a slower one counts by half.
        self.pace = min(sample.user, (sample.user + (self.pace or sample.user)) / 2)
        self.whole_pace = self.pace + sample.without_waste - sample.user
        self.overhead = sample.without_waste - sample.user - sample.native
        if sample.native and not self._has_native_parts:  # They have taken the saving that it had in view.
            self._has_native_parts, self.pace = True, 0.0
            self.prospect.clear()
        if self._plain_seconds < WELL_TIMED or sample.native:
            self._note_pace(1, None if sample.unmeasured > sample.user else sample.as_plain_python)
        if sample.laps and not sample.unmeasured:
            self._nested_seconds += sample.as_plain_python
            self._nested_laps += sample.laps + 1
        self.attention.note(sample, ledger.now)

    def note_plain(self, ledger: Ledger, steps: int, seconds: float) -> None:
        """What was seen in the watched steps is taken to hold for these too."""
        is_trusted = seconds > 2 * TIMED_AT_ONCE or not self.pace
        self.pace = self.whole_pace = seconds / steps if is_trusted else min(seconds / steps, MOST_GROWTH * self.pace)
        self._plain_seconds, self._plain_chunks = self._plain_seconds + seconds, self._plain_chunks + 1
        if seconds > WELL_TIMED or self._plain_seconds < WELL_TIMED or self.plain_pace is None:
            self._note_pace(steps, seconds / steps)
        self.overhead = 0.0
        self.attention.unseen += steps
        ledger.avoidable += seconds * self.share
        ledger.timed += seconds
        ledger.untouched += seconds
        ledger.crossings += steps * self.crossings

    def _note_pace(self, steps: int, pace: float | None) -> None:
        """Cold caches, the collector, the compiler's thread or another process can only make a measurement longer."""
        self._paces = paces = () if pace is None else (*self._paces[1 - PACES_KEPT :], (steps, pace))
        fewest = max(paces, default=[0])[0] / FAR_LONGER_CHUNK  # A few steps may all have been short ones.
        self.plain_pace = min((each for count, each in paces if count > fewest), default=None)

    def bound_pace(self, most: float) -> None:
        """The last step that was timed stands for others, which cannot have taken longer than this."""
        if paces := self._paces:
            self._paces, (steps, pace) = paces[:-1], paces[-1]
            self._note_pace(steps, min(pace, most))

    @property
    def longest_lap(self) -> float:
        """The most that Python can need for a step of this nest's loops, on average. Watching adds time, never laps."""
        return self._nested_seconds / self._nested_laps if self._nested_laps else math.inf

    @property
    def is_well_timed(self) -> bool:
        """Say whether `plain_pace` is as good as a few more steps in Python could make it."""
        has_chunks = self._plain_chunks >= PLAIN_CHUNKS_TO_TRUST and self._plain_seconds >= PLAIN_TIME_TO_TRUST
        return has_chunks or self._has_native_parts or self.pace > PLAIN_TIME_TO_TRUST

    def note_graph(self, compile_cost: float, crossings: int = 0) -> None:
        self.compile_cost, self.has_graph, self._least_crossings = compile_cost, True, crossings

    def saving(self, crossing_seconds: float) -> float:
        """Return what native code would save in a step."""
        saving = self.pace * self.share + self.overhead - max(self.crossings, self._least_crossings) * crossing_seconds
        return saving if saving > SMALLEST_SHARE * self.whole_pace and not self.is_refused else 0.0

    def outlook_inside(self, outer: Outlook, cost: float, horizon: float | None, is_candidate: bool) -> Outlook:
        prospect, attention = self.prospect, self.attention
        own = (prospect.now + prospect.earlier) / cost if attention.looks else math.inf
        return Outlook(
            outer.weight * (1 + attention.unseen),
            horizon if outer.horizon is None else outer.horizon,
            max(own, outer.rival) if is_candidate else outer.rival if not attention.looks else 0.0,
            True,
        )


class Race:
    """Native code against Python, by their time for a step.

    The leader runs. Each time that their total has doubled, the other gets a short trial, unless native code is
    clearly ahead. So slower code is dropped at any level, and code that lost on other data gets its place back.
    """

    def __init__(self, python_pace: float | None = None) -> None:
        self.python_pace = python_pace
        self.native_pace: float | None = None
        self.native_leads = self.is_natives_turn = True
        self.is_settled = self._is_stopped = False
        self.has_crossings = False  # Native code with many is likely to lose, so Python's first trial does not wait.
        self.total = 0.0
        self._next_verdict = FIRST_VERDICT
        self._steps = self._seconds = self._floor = 0.0
        self._allowed_steps, self._fewest_steps = UNLIMITED, 0

    @property
    def is_trial(self) -> bool:
        return self.is_natives_turn is not self.native_leads

    def steps_to_next_verdict(self) -> int:
        """For native code's turn."""
        if self._is_stopped:
            return STEPS_BETWEEN_ACCOUNTS
        pace = self._seconds / self._steps if self._steps else self.native_pace or self.python_pace
        left = SHORTEST_TRIAL - self._seconds if self.is_trial else self._next_verdict - self.total
        steps = int(left / max(pace, 1e-9)) + 1 if pace else STEPS_BEFORE_A_BLIND_TRIAL
        self._allowed_steps = max(steps, self._fewest_steps)
        return self._allowed_steps

    def stop(self) -> None:
        """The steps differ too widely to be compared, as the calls of a recursion do."""
        self.native_leads = self.is_natives_turn = self.is_settled = self._is_stopped = True

    def concede(self) -> None:
        """Native code keeps failing, so there is no need to wait for the verdict."""
        self.native_leads = self.is_natives_turn = self.is_settled = False
        self._steps = self._seconds = self._floor = 0.0

    def python_seconds(self, steps: float, seconds: float, floor: float = 0.0) -> float:
        """Estimate Python's time for what native code did in `seconds`."""
        return max(floor, steps * self.python_pace if self.python_pace else CLEAR_LEAD * seconds)

    def note(self, steps: float, seconds: float, floor: float = 0.0) -> None:
        """The one whose turn it is has taken these steps. Python could not take less than `floor` for them."""
        if self._is_stopped:
            return
        was_cut_short, self._allowed_steps = self.is_natives_turn and steps >= self._allowed_steps, UNLIMITED
        if was_cut_short and seconds < LONG_ENOUGH_A_STRETCH:
            self._try_longer(steps, seconds)
            return
        self._steps, self._seconds, self._floor = self._steps + steps, self._seconds + seconds, self._floor + floor
        self.total += seconds
        if self._seconds < SHORTEST_TRIAL if self.is_trial else self.total < self._next_verdict:
            return
        pace, is_sure = self._seconds / max(self._steps, 1), self._floor > self._seconds
        self._steps = self._seconds = self._floor = 0.0
        if self.is_natives_turn:
            self.native_pace = pace
        else:
            self.python_pace = pace
        native, python = self.native_pace or 0.0, self.python_pace
        self.is_settled = is_sure or (python is not None and CLEAR_LEAD * native < python)
        self._next_verdict = 2 * self.total
        if self.is_trial:
            self.native_leads = self.is_natives_turn = is_sure or native < (python or 0.0)
        elif not self.native_leads:
            self.is_natives_turn = native - pace <= TRIAL_SHARE * self.total
        elif not self.is_settled:
            is_early = self.total < STEPS_BEFORE_A_BLIND_TRIAL * native and not self.has_crossings
            self.is_natives_turn = python is None and is_early

    def _try_longer(self, steps: float, seconds: float) -> None:
        """The race itself ended this stretch, so the cost of entering must not count against native code."""
        self._fewest_steps = int(steps * min(MOST_STRETCHING, 1.5 * LONG_ENOUGH_A_STRETCH / max(seconds, 1e-9))) + 1
        self.total += seconds
        if seconds * self._steps < self._seconds * steps:  # What came before was slower still, for the same reason.
            self._steps = self._seconds = self._floor = 0.0
