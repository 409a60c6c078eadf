"""The record of one run: what happened to each statement, and where the time went."""

import ast
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphmagic.frontend.source.derived import origin_of
from graphmagic.frontend.source.syntax import HIDDEN, extent
from graphmagic.fusion.planner import Kernel
from graphmagic.ir.graph import Graph
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.spans import NOWHERE, Source, Span
from graphmagic.native.host.cores import thread_count

Decision = Literal["python", "numpy", "native", "folded"]
DECISIONS: tuple[Decision, ...] = ("python", "numpy", "native", "folded")  # A line takes the first that applies.


@dataclass(frozen=True)
class Check:
    """The first run of a native unit against plain Python on copies of its inputs."""

    differing: tuple[str, ...] = ()  # The variables whose bits differ.
    plain_seconds: float = 0.0
    native_seconds: float = 0.0
    skipped_because: str | None = None


@dataclass(eq=False)
class NativeUnit:
    """One version of a compiled island: a loop nest, or a run of statements."""

    number: int
    is_loop: bool
    kernels: int
    kernel_ir: Sequence[Kernel] = ()
    entry: "Step | None" = None
    seconds: float = 0.0
    unmeasured_seconds: float = 0.0  # The part for which plain Python's time is not known.
    runs: int = 0
    side_exits: int = 0
    compile_seconds: float = 0.0  # In this run.
    recompiled_because: str | None = None
    check: Check | None = None
    recorded: int = 0  # How many of its statements have been marked as its own.
    was_dropped: bool = False
    started: float = 0.0  # The time of the run when this first ran.
    key: int = 0  # Of its samples.
    steps: dict[int, "Step"] = field(default_factory=dict)  # By the numbers in its marks.


@dataclass(frozen=True)
class TypeNote:
    text: str
    origin: Literal["inferred", "annotated", "seen"]
    stated: str | None = None  # What a `@jit.typing` comment claimed, if that was wrong.


@dataclass(eq=False)
class Step:
    """One statement, or the header of a compound one.

    `seconds` is its time outside native code, without that of the user's functions that it calls. The steps of a
    quick loop are not timed one by one: then the loop's header has `shared_seconds` for all of them.
    """

    span: Span
    function: str | None = None
    caller: "Step | None" = None
    ran: set[Decision] = field(default_factory=set)
    fallbacks: dict[Span, Fallback] = field(default_factory=dict)
    note: Fallback | None = None  # Why it was not native, if that is not a fallback.
    types: dict[str, TypeNote] = field(default_factory=dict)
    unit: NativeUnit | None = None
    seconds: float = 0.0
    shared_seconds: float = 0.0
    statement: ast.stmt | None = None
    fused_with: "Step | None" = None  # An earlier one that shares its kernel, or the `if` of its short branch.
    was_handed_back: bool = False
    uses_arrays: bool = False
    may_gain_little: bool = False  # Its work is on objects, or is NumPy's own with or without a kernel.
    unchecked_claim: str | None = None  # Why its `@jit.typing` comment could not be checked.
    callees: dict["Step", None] = field(default_factory=dict)

    def note_type(self, name: str, note: TypeNote) -> None:
        if not name.startswith(HIDDEN) and (name not in self.types or self.types[name].origin != "annotated"):
            self.types[name] = note

    def fall_back(self, problem: Unsupported) -> None:
        self.ran.add("python")
        self.fallbacks[self.span] = problem.at(self.span)

    @property
    def decision(self) -> Decision:
        """Where it ran, including the user's functions that it called."""
        ran, reached = set(self.ran), [self]
        for step in reached:
            ran |= step.ran
            reached.extend(callee for callee in step.callees if callee not in reached)
        return next((decision for decision in DECISIONS if decision in ran), "folded")


class Place(NamedTuple):
    """The innermost of the user's lines that was running, and the library that it had called."""

    filename: str
    line: int
    function: str
    library: str | None


@dataclass
class Samples:
    """What looks at a run have found, each weighted by the time that it stands for."""

    marks: dict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))  # By the key of a unit.
    # By the step that was being timed, or inside native code by the key and the mark.
    places: dict[Step | tuple[int, int], list[tuple[Place, float]]] = field(default_factory=lambda: defaultdict(list))


_homes: weakref.WeakKeyDictionary[ast.stmt, tuple[object, Span]] = weakref.WeakKeyDictionary()


class Trace:
    def __init__(self, source: Source, level: str) -> None:
        self.source, self.level = source, level
        self.steps: dict[object, Step] = {}
        self.units: dict[object, NativeUnit] = {}
        self.graph: Graph | None = None
        self.seconds = self.compile_seconds = self.native_seconds = self.check_seconds = 0.0
        self.starting_seconds = 0.0  # For loading the compiler just before this run. It is no part of `seconds`.
        self.importing_seconds = 0.0  # NumPy's part of that, which the plain cell might have needed too.
        self.native_runs = 0
        self.samples = Samples()
        self.wants_checks = False
        self.warned_lines: set[int] = set()  # Where NumPy has reported a floating-point fault.
        # What plain Python was measured to take, and the time of native code for which there is no such figure.
        self.plain_seconds = self.unmeasured_seconds = 0.0
        self.threads = thread_count()
        self.postponed: list[Callable[[], None]] = []  # Each fills in something that only a report needs.

    def step(self, source: Source, statement: ast.stmt, function: str | None, caller: Step | None) -> Step:
        key, span = _homes.get(statement, (None, NOWHERE))
        if span.source is not source:
            own = origin_of(statement)
            key, span = _homes[statement] = (source, extent(own)), _header_span(source, own)
        if key not in self.steps:
            self.steps[key] = Step(span, function, caller, statement=origin_of(statement))
        if caller:
            caller.callees[self.steps[key]] = None
        return self.steps[key]

    def complete(self) -> None:
        while self.postponed:
            self.postponed.pop()()


def _header_span(source: Source, statement: ast.stmt) -> Span:
    span = Span.of(source, statement)
    blocks = getattr(statement, "body", None) or getattr(statement, "cases", None)
    if not blocks:
        return span
    header = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
    end = max([statement.lineno, *(each.end_lineno or 0 for each in header)])
    return Span(source, span.line, span.column, end, len(source.line(end).encode()))


class _Latest:
    trace: Trace | None = None


latest = _Latest()
