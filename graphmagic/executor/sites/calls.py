"""The site of a whole function: which of its calls are watched, and the native code for all of its body."""

import ast
import functools
from collections.abc import Callable, Hashable

from graphmagic.executor.failures import explain_failure
from graphmagic.executor.frame import Frame
from graphmagic.executor.instrumenting.fragments import is_docstring
from graphmagic.executor.islands import native_loops, tiers
from graphmagic.executor.islands.tiers import Tiers
from graphmagic.executor.islands.versions import Version, Versions
from graphmagic.executor.options import Options
from graphmagic.executor.program import Program
from graphmagic.executor.sites.entries import Entry
from graphmagic.executor.tuning import costs, policy
from graphmagic.executor.tuning.kinds import kind_of
from graphmagic.executor.tuning.policy import Account, Ledger, Plan, Reading
from graphmagic.frontend.source.definitions import rebound_outer_names
from graphmagic.frontend.source.derived import Role, derive
from graphmagic.frontend.source.syntax import Jump, at, is_temporary, walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.islands import Island
from graphmagic.ir.locks import cached_property
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.calling.compiled import Outcome
from graphmagic.native.host.observers import is_observed
from graphmagic.native.lowering.exits import Cause
from graphmagic.native.lowering.lowered import Lowered

MOST_ACCOUNTS = 64
CALLS_BEFORE_AN_EAGER_ENTRY = policy.FREE_LOOKS_WHEN_EAGER // 2


class CallSite:
    def __init__(self, program: Program) -> None:
        assert program.definition
        self.program, self.definition = program, program.definition
        self.versions = Versions(self.kinds)
        self.accounts: dict[Hashable, Account] = {}
        self.entries: dict[Tiers, Entry | None] = {}
        self.idle_looks = 0  # The latest, from any place, that have shown no promise.
        self.wants_look = False  # An entry has stepped aside, to be recorded anew or for Python's turn.

    def kinds(self, frame: Frame) -> Hashable:
        return tuple(map(kind_of, map(frame.read, self.definition.parameters)))

    def account(self, key: Hashable, ledger: Ledger) -> Account:
        if (account := self.accounts.get(key)) is None:
            if len(self.accounts) >= MOST_ACCOUNTS:
                del self.accounts[next(iter(self.accounts))]
            account = self.accounts[key] = Account(ledger)
        return account

    def through_entries(
        self, owner: object, otherwise: Callable[..., object], options: Options
    ) -> Callable[..., object]:
        """Return what tries each native entry first. `owner` is the function, or a weak reference to it."""
        for entry in list(self.entries.values()) if options.level != "O0" and options.is_measured else ():
            if entry and entry.is_armed:
                otherwise = functools.partial(
                    entry.function, owner, otherwise, entry.execution.threads_at(options.level)
                )
        return otherwise

    @cached_property
    def can_be_whole(self) -> bool:
        """An entry publishes no variable, and checks no claim."""
        definition, program = self.definition, self.program
        has_claims = any(isinstance(each, ast.stmt) and program.has_claim(each) for each in walk_scope(definition.body))
        is_closed = program.dead_after_return >= definition.local_names and not rebound_outer_names(definition)
        return is_closed and not has_claims

    @cached_property
    def statement(self) -> ast.While:
        """The body as a loop that never gets to a second step, so that Python can take over anywhere in it."""
        body = self.definition.body
        loop = at(body[0], ast.While(ast.Constant(True), [*body, at(body[-1], ast.Return(None))], []))
        return derive(loop, next((each for each in body if not is_docstring(each)), body[0]), Role.HEADER)

    def saving(self, account: Account, routing: float) -> float:
        """What an entry would save in one call."""
        if (
            account.crossings >= policy.SHARE_OF_A_CROSSING / 2
            or account.whole_pace > policy.LONG_CALL
            or not self.can_be_whole
        ):
            return 0.0
        return max(0.0, account.saving(0.0) - routing)

    def find(self, frame: Frame, account: Account, outer: policy.Outlook) -> tuple[Version, list[object]] | None:
        options, ledger = frame.options, frame.ledger
        if options.level == "O0" or not options.is_measured or is_observed():
            return None
        self.wants_look = False
        found = self.versions.find(frame)

        def plan(island: Island | None = None) -> Plan | None:
            if island:
                account.note_graph(costs.compile_seconds(list(island.graph.body.walk())))
            if not self.saving(account, 0.0) or account.attention.looks < policy.FREE_LOOKS or tiers.is_compiling():
                return None
            if frame.eager_plan and frame.caller is None and account.attention.looks >= CALLS_BEFORE_AN_EAGER_ENTRY:
                return frame.eager_plan
            cost = costs.in_all(account.compile_cost * (costs.SHARE_AFTER_BUILDING if island else 1))
            return account.prospect.plan(ledger, outer, cost, 0.0)

        if found is None:
            account.is_refused = False
            if plan():
                build = functools.partial(native_loops.build, frame, self.statement)
                found = self.versions.compile(frame, build, plan, self.lower, account.whole_pace)
        account.is_refused = isinstance(found, Unsupported)
        if not isinstance(found, tuple):
            return None
        found[0].plain.learn_from(account)
        return found

    def lower(self, island: Island) -> Lowered:
        lowered = native_loops.lower_loop(island, self.program.dead_after_return)
        if any(node in lowered.findings.in_python for node in native_loops.body_of(island)):
            raise Unsupported(reasons.NEEDS_PYTHON, "a statement of every call")
        return lowered

    def run(self, frame: Frame, version: Version, inputs: list[object], before: Reading, *, arms: bool = True) -> None:
        """Make the call, and leave its value in `$result`. The calls after it can then take the entry."""
        unit = version.unit_in(frame, is_loop=True)
        try:
            outcome = version.run(frame, unit, inputs)
        finally:
            version.record(frame, unit, 1)
        if outcome.exit.cause is not Cause.RETURNED:
            self.finish(frame, version, outcome, before)
        else:
            self._note_call(frame, version, before, is_raced=False)  # The calls that count will not need the twin.
        if arms and self._can_be_entered(version):
            self._arm(frame, version)

    def _can_be_entered(self, version: Version) -> bool:
        names = version.compiled.island.root.variables
        return self.can_be_whole and all(is_temporary(name) or name in self.definition.local_names for name in names)

    def finish(self, frame: Frame, version: Version, outcome: Outcome, before: Reading) -> None:
        """Python runs the rest of a call that native code has left."""
        if native_loops.after_side_exit(frame, version, outcome) is not native_loops.Ending.RETURNED:
            jump = frame.run(tuple(self.statement.body))
            assert jump is Jump.RETURN
        self._note_call(frame, version, before, is_raced=True)

    def _note_call(self, frame: Frame, version: Version, before: Reading, *, is_raced: bool) -> None:
        sample = frame.ledger.read().since(before)
        version.note_native(frame.execution, 1, sample.elapsed - sample.compiling, is_raced=is_raced)

    def _arm(self, frame: Frame, version: Version) -> None:
        if version.tiers not in self.entries:
            kept = {each.tiers for each in self.versions.versions}
            self.entries = {each: entry for each, entry in self.entries.items() if each in kept}
            try:
                with frame.execution.compiling():
                    self.entries[version.tiers] = Entry(self, version, frame.of_call)
            except Exception as error:
                explain_failure(error)
                self.entries[version.tiers] = None
        if entry := self.entries[version.tiers]:
            entry.arm(frame, version)
