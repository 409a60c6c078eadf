"""Runs a loop in Python a chunk of steps at a time, and asks between two chunks whether native code takes over."""

import ast
import functools
import itertools
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from graphmagic.executor.frame import Frame
from graphmagic.executor.islands import native_loops, tiers
from graphmagic.executor.islands.continuation import raising
from graphmagic.executor.islands.native_loops import Ending
from graphmagic.executor.islands.statement_analysis import Description, describe_statement
from graphmagic.executor.islands.versions import Version, Versions
from graphmagic.executor.sites.loop_iterators import Cursor
from graphmagic.executor.tuning import costs, policy
from graphmagic.executor.tuning.horizons import Horizon
from graphmagic.executor.tuning.kinds import kind_of, names_read
from graphmagic.executor.tuning.policy import Account, Plan, Reading
from graphmagic.frontend.source.derived import is_resumed
from graphmagic.frontend.source.syntax import LOOPS, RESULT, assigned_names, contains, extent
from graphmagic.ir import reasons
from graphmagic.ir.activations import cursor_names
from graphmagic.ir.islands import Island
from graphmagic.ir.locks import cached_property
from graphmagic.ir.observed import Sizes
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.host.observers import is_observed
from graphmagic.native.lowering.exits import Cause

FIRST_CHUNK, LONGEST_CHUNK, BRIEF_CHUNK = 200e-6, 50e-3, policy.SHORTEST_TRIAL
CHUNK_GROWTH = 8  # In steps, since they may be about to become much slower.
MOST_ACCOUNTS = 16
WIDEST_INT = 64
STEPS_TO_SETTLE = policy.FREE_LOOKS  # As in `total = 0`, followed by `total += a[i]`.


def _breaks(block: list[ast.stmt]) -> bool:
    for statement in block:
        blocks = ("orelse",) if isinstance(statement, LOOPS) else ("body", "orelse")
        if isinstance(statement, ast.Break) or any(_breaks(getattr(statement, name, [])) for name in blocks):
            return True
    return False


class LoopSite:
    def __init__(self, loop: ast.For | ast.While) -> None:
        self.statement = loop
        self.versions = Versions(self.kinds)
        self.header: Description | None = None
        self.accounts: dict[Hashable, Account] = {}
        self._wide_ints: set[int] = set()

    @cached_property
    def _assigned(self) -> Collection[str]:
        return assigned_names([self.statement])

    @cached_property
    def _names(self) -> list[str]:
        return [name for name in names_read([self.statement]) if name not in self._assigned]

    def has_made_a_wide_int(self, frame: Frame) -> bool:
        """Say whether a variable has got an int since the last look that would have made native code leave."""
        earlier, values = self._wide_ints, map(frame.read, self._assigned)
        self._wide_ints = {hash(each) for each in values if type(each) is int and each.bit_length() > WIDEST_INT}
        return not self._wide_ints <= earlier

    @cached_property
    def may_end_early(self) -> bool:
        return _breaks(self.statement.body) or contains(self.statement.body, ast.Return)

    def kinds(self, frame: Frame) -> Hashable:
        return tuple(map(kind_of, map(frame.read, self._names)))

    def account_in(self, frame: Frame) -> Account:
        key, ledger = self.kinds(frame), frame.ledger
        if (account := self.accounts.get(key)) is None:
            if len(self.accounts) >= MOST_ACCOUNTS:
                return next(reversed(self.accounts.values()))
            account = self.accounts[key] = Account(ledger)
        account.visit(ledger)
        return account

    def announce(self, frame: Frame) -> None:
        execution, step = frame.execution, frame.step_of(self.statement)
        execution.switch_to(step)
        is_new = self not in execution.visits
        execution.visits[self] = 1
        has_header = isinstance(self.statement, ast.For) and not is_resumed(self.statement)
        if has_header and (is_new or frame.options.strict) and frame.options.explains_all:
            if self.header is None or not self.header.assumptions.hold(frame):
                with execution.compiling(is_study=True):
                    self.header = describe_statement(frame, [self.statement], Sizes.ONES)
            if frame.options.strict:
                self.header.refuse_fallbacks(step)
            self.header.record(step)
        if is_new and "native" not in step.ran:
            step.ran.add("numpy")


class LoopRun:
    """Instrumented code calls `advance`, and while that is true, runs the items of `chunk`.

    A watched chunk is one step through the instrumented body. Any other runs through an untouched copy of it.
    """

    def __init__(self, site: LoopSite, frame: Frame, cursor: Cursor) -> None:
        self.site, self.frame, self.execution, self.ledger = site, frame, frame.execution, frame.ledger
        self.step, self.cursor = frame.step_of(site.statement), cursor
        self.account = site.account_in(frame)
        self.chunk: Iterator[Any] = self.cursor.items
        self.is_watched = self.is_exhausted = self.has_returned = self.has_broken = False
        self.may_compile = (
            frame.options.level != "O0"
            and not is_observed()
            and (frame.options.is_measured or not self.cursor.is_foreign)
        )
        self.must_step = frame.refused is site.statement or is_resumed(site.statement)
        frame.refused = None
        self._outer, self._patience = self.ledger.outlook, self.ledger.patience
        self._opening = self._before = self.ledger.read()
        self._chunk_steps, self._most_steps, self._chunk_seconds = 0, 1, FIRST_CHUNK
        self._steps_timed = 0  # In Python's last chunk.
        self._behind = -costs.ENTERING_A_LOOP  # What native code could have saved in this run of the loop.
        self._is_measured = self._has_probed = self._is_probing = self._is_waiting = self._must_time = False
        self._rival: Version | None = None  # The native code against which Python's steps now count.
        self._horizon = Horizon(site.statement.test) if isinstance(site.statement, ast.While) else None
        is_short = 0 < self.cursor.remaining <= policy.SHORT_LOOP
        self._allowance = policy.SITE_ALLOWANCE * is_short
        if cursor.has_table:  # Its header seemed to be a fallback.
            self.step.fallbacks.clear()
            self.step.ran.discard("python")

    def __enter__(self) -> "LoopRun":
        return self

    def __exit__(self, *details: object) -> None:
        ledger = self.ledger
        ledger.pause()
        if details[0] is None:
            self.frame.settle()
        self._end_chunk(is_whole=False)
        is_unexplained = self.step.note is None or self.step.note.reason is reasons.NOTHING_TO_FUSE  # A comprehension.
        if is_unexplained and "native" not in self.step.ran:
            self.step.note = self.frame.why_in_python(can_gain=True).at(self.step.span)
        if (
            not self._is_candidate or self.cursor.has_table
        ):  # A native loop around this one would hand all of it to Python.
            ledger.avoidable, ledger.crossings = self._opening.avoidable, self._opening.crossings + 1
        elif self.cursor.is_foreign:  # A function's entry cannot call Python.
            ledger.crossings += policy.SHARE_OF_A_CROSSING
        del self.chunk
        self.cursor.close()
        ledger.resume()

    def advance(self) -> bool:
        self.ledger.pause()
        try:
            self.frame.settle()
            self._end_chunk(is_whole=not self.cursor.is_at_end)
            self._rival = None
            while self._has_steps() and self.may_compile and self._enter_native_code():
                pass
            if not self._has_steps():
                return False
            self._begin_chunk()
            return True
        finally:
            self.ledger.resume()

    def _has_steps(self) -> bool:
        if self.has_broken or self.has_returned:
            return False
        self.is_exhausted = self.is_exhausted or self.cursor.is_at_end
        return not self.is_exhausted

    @property
    def _is_candidate(self) -> bool:
        has_lost = self._rival is not None and not self._rival.race.native_leads
        return self.may_compile and not self.account.is_refused and not has_lost

    def _begin_chunk(self) -> None:
        ledger, account, cursor = self.ledger, self.account, self.cursor
        self.must_step = False
        is_due = account.attention.is_due(ledger, self.frame.options.free_looks, self._allowance)
        # While native code for the whole is on its way or in the lead, nothing inside it is worth starting on.
        is_covered = self._is_waiting or (self._rival is not None and self._rival.race.native_leads)
        is_due = (is_due or self._must_study()) and not is_covered and not self._must_time
        is_probed = self._is_probing or (ledger.probing > 0 and not cursor.taken)  # Also for a loop around this one.
        self.is_watched = is_due or is_probed or self.frame.options.strict
        if is_covered:
            self._chunk_seconds = BRIEF_CHUNK
        if self.is_watched:
            self._chunk_steps = 1
            horizon = self._steps_ahead() / cursor.taken if cursor.taken else None
            is_candidate = self._is_candidate and (not account.attention.looks or self._saving() > 0)
            ledger.outlook = account.outlook_inside(self._outer, self._cost(), horizon, is_candidate)
            if not cursor.taken and not self.site.may_end_early:
                ledger.outlook = ledger.outlook._replace(repeats=max(cursor.remaining - 1, self._outer.repeats))
            ledger.patience += self._is_probing or self._rival is not None
            ledger.probing += self._is_probing
        else:
            self.execution.switch_to(self.step)
            self._most_steps *= CHUNK_GROWTH
            self._chunk_steps = min(int(self._chunk_seconds / max(account.pace, 1e-8)) + 1, self._most_steps)
            self._chunk_steps = min(self._chunk_steps, cursor.remaining or self._chunk_steps)
            self._most_steps = self._chunk_steps
        self.chunk = itertools.islice(cursor.items, self._chunk_steps)
        if self.is_watched and cursor.is_foreign and isinstance(loop := self.site.statement, ast.For):
            self.chunk = map(functools.partial(self.frame.gave, extent(loop.target)), self.chunk)
        self._before = ledger.read()
        ledger.crossings += policy.SHARE_OF_A_CROSSING * (self.is_watched and cursor.is_slow)

    def _must_study(self) -> bool:
        """Its first steps were too quick to be worth describing, and now it has proved long."""
        return self.account.is_unexamined and self.may_compile and self.ledger.can_study()

    def _end_chunk(self, *, is_whole: bool) -> None:
        """A plain chunk that the loop's end has cut short took an unknown number of steps."""
        execution, ledger, account, steps = self.execution, self.ledger, self.account, self._chunk_steps
        if not steps:
            return
        self._chunk_steps, self.cursor.taken = 0, self.cursor.taken + steps
        if self.is_watched:
            ledger.outlook, ledger.patience = self._outer, self._patience
            ledger.probing, self._is_probing = ledger.probing - self._is_probing, False
            execution.switch_to(self.step)
            if self.cursor.has_table:
                making = max(ledger.user - self._before.user - (ledger.timed - self._before.timed), 0.0)
                ledger.avoidable, ledger.timed = ledger.avoidable + making, ledger.timed + making
            account.note_watched(ledger, sample := ledger.read().since(self._before))
        else:
            self.step.shared_seconds += execution.lap()
            sample = ledger.read().since(self._before)
            is_counted = is_whole or (self.cursor.is_at_end and not self.cursor.is_foreign)
            steps = steps if is_counted else min(steps, int(sample.user / max(account.pace, 1e-9)) + 1)
            account.note_plain(ledger, steps, sample.user)
            self._chunk_seconds = min(2 * self._chunk_seconds, LONGEST_CHUNK)
        self._steps_timed, ledger.laps = steps, ledger.laps + steps
        self._count(steps, sample)

    def _count(self, steps: int, sample: Reading) -> None:
        ledger, account = self.ledger, self.account
        if self._horizon and self.may_compile:
            self._horizon.observe(self.frame, self.cursor.taken)
        is_settled = self.cursor.taken >= STEPS_TO_SETTLE and sample.user > max(policy.WELL_TIMED, sample.watching)
        self._is_measured = is_settled or sample.user > policy.TIMED_AT_ONCE
        if self._is_measured:
            ledger.in_sight = max(ledger.in_sight, self._steps_ahead() * account.pace)
        if self._is_candidate and self._saving() and self.site.has_made_a_wide_int(self.frame):
            account.crossings += 1
            ledger.crossings += steps
        if self._rival:
            self._rival.note_python(self.execution, steps, sample.without_waste)
        elif self._is_candidate:
            before, self._behind = max(self._behind, 0.0), self._behind + steps * self._saving()
            account.prospect.add(ledger, max(self._behind, 0.0) - before, self._outer.weight)

    def _saving(self) -> float:
        return self.account.saving(costs.HANDING_OVER)

    def _cost(self) -> float:
        return costs.in_all(self.account.compile_cost)

    def _steps_ahead(self) -> float:
        remaining = min(self._horizon.steps_left(self.cursor.taken) if self._horizon else self.cursor.remaining, 10**12)
        is_doubtful = remaining and self.site.may_end_early
        return min(remaining, policy.HORIZON_BEFORE_A_BREAK * self.cursor.taken) if is_doubtful else remaining

    def _plan(self, share_left: float = 1.0) -> Plan | None:
        account = self.account
        if self.frame.eager_plan or self.ledger.probing:
            return self.frame.eager_plan
        if not (saving := self._saving()):
            return None
        if self.site.versions.versions and self.cursor.taken < STEPS_TO_SETTLE and not self._is_measured:
            return None  # Its types may yet become those that it was compiled for.
        ahead = self._steps_ahead() * saving * self._is_measured
        cost = costs.in_all(share_left * account.compile_cost)
        plan = account.prospect.plan(self.ledger, self._outer, cost, ahead, max(self._behind, 0.0))
        self._must_time = plan is not None and not account.is_well_timed
        return plan if plan and self.cursor.taken and not self._must_time and not tiers.is_compiling() else None

    def _enter_native_code(self) -> bool:
        """Return whether native code ran, and may be entered again."""
        frame, site, cursor = self.frame, self.site, self.cursor
        is_due = not self.must_step and self._plan() is not None
        if not (is_due or site.versions.versions) or (not cursor.ends_with_native_code and not cursor.remaining):
            return False
        before, known, names = self.ledger.read(), set(frame.temporaries), cursor_names(site.statement)
        frame.temporaries.update(zip(names, cursor.for_native_code(), strict=False))
        try:
            found = self._find(is_due)
            if found is None:
                return False
            version, inputs = found
            if self.must_step or (frame.options.is_measured and not version.race.is_natives_turn):
                self._rival = None if version.race.is_natives_turn else version
                return False
            self.account.prospect.clear()
            try:
                ending, outcome = native_loops.run(frame, site.versions, version, inputs, self._stretch_for(version))
            finally:  # A progress bar also shows the steps before an exception.
                sample, earlier = self.ledger.read().since(before), cursor.taken
                seconds = sample.elapsed - sample.compiling
                cursor.catch_up(taken := frame.temporaries.get(names[1], earlier), seconds)
            steps = taken - earlier if isinstance(site.statement, ast.For) else outcome.steps
        finally:
            for name in frame.temporaries.keys() - known - {RESULT}:
                del frame.temporaries[name]
        if outcome.error and outcome.exit.position.parent is None:
            cursor.items = raising(outcome.take_error())
        self.ledger.saved = before.saved  # What the code inside it saved is part of what the whole did.
        self.ledger.replaced, self.ledger.unmeasured = before.replaced - sample.user, before.unmeasured
        seconds -= outcome.setup_seconds * (outcome.exit.cause is Cause.INTERRUPT)  # Mostly, the race has cut it short.
        version.note_native(self.execution, steps, seconds, outcome.work, is_raced=frame.options.is_measured)
        self.is_exhausted = ending is Ending.EXHAUSTED and cursor.ends_with_native_code
        self.has_broken, self.has_returned = ending is Ending.BROKE, ending is Ending.RETURNED
        self.must_step = ending is Ending.STUCK
        return True

    def _stretch_for(self, version: Version) -> int:
        """Return the most steps that native code may take in one go."""
        version.plain.learn_from(self.account)
        is_gauged = self._steps_timed and version.compiled.island.has_inner_loops and version.plain.start_gauging()
        return min(self.cursor.stretch, self._steps_timed) if is_gauged else self.cursor.stretch

    def _find(self, is_due: bool) -> tuple[Version, list[object]] | None:
        frame, account, versions = self.frame, self.account, self.site.versions
        may_go_on, generation = not frame.eager_plan, self.ledger.generation
        found = versions.find(frame, waits=not may_go_on)
        if found is None and is_due:
            build = functools.partial(
                native_loops.build, frame, self.site.statement, calls_out=frame.options.is_measured
            )
            pace = account.whole_pace if self._is_measured or not frame.eager_plan else None
            found = versions.compile(frame, build, self._consider, native_loops.lower_loop, pace, may_go_on=may_go_on)
        self._is_waiting = found is None and self.ledger.generation != generation
        if isinstance(found, Unsupported):
            self._note_refusal(found)
        return found if isinstance(found, tuple) else None

    def _consider(self, island: Island) -> Plan | None:
        """Decide again, now that the loop's graph says what it would cost."""
        crossings = 0 if island.unprofiled else native_loops.crossings_in_every_step(island)
        self.account.note_graph(costs.compile_seconds(list(island.graph.body.walk())), crossings)
        known = self.frame.program.profile.handed_over
        if (
            not island.unprofiled
            and (new := native_loops.calls_handed_over(island) - known)
            and not self.frame.eager_plan
        ):
            known |= new  # What it would save may all have been in those.
            self.account.is_unexamined, self.account.share = True, 0.0
            self.account.prospect.clear()
            return None
        plan = self._plan(costs.SHARE_AFTER_BUILDING)
        if plan and island.unprofiled and not self._has_probed:
            self._has_probed = self._is_probing = True
            return None
        if plan and not self.frame.eager_plan and native_loops.always_leaves(island):
            self.account.is_refused = True
            return None
        return plan

    def _note_refusal(self, problem: Unsupported) -> None:
        if self.cursor.taken >= STEPS_TO_SETTLE or not self.frame.eager_plan:
            self.may_compile, self.account.is_refused = False, problem.reason is not reasons.NOT_EXACT
        if problem.reason.decision == "numpy":
            self.step.note = problem.at(self.step.span)
        elif not self.step.fallbacks:
            self.step.fall_back(problem)
