"""The catalogue of everything that keeps code from being compiled, each with a sentence."""

from dataclasses import dataclass
from typing import Literal

from graphmagic.ir.spans import Span

CATALOGUE: dict[str, "Reason"] = {}


@dataclass(frozen=True)
class Reason:
    """`{subject}` in the sentence stands for what the user wrote. A `hint` always helps: see `report.hints` for others.

    `decision` is where the code runs as a result. `--strict` refuses a "python" reason unless it is `allowed`.
    """

    id: str
    decision: Literal["python", "numpy"]
    sentence: str
    hint: str = ""
    allowed: bool = False

    def __post_init__(self) -> None:
        CATALOGUE[self.id] = self


@dataclass(frozen=True)
class Fallback:
    """A reason, as it applies to one piece of source."""

    reason: Reason
    span: Span
    subject: str = ""

    @property
    def message(self) -> str:
        return self.reason.sentence.format(subject=self.subject)

    @property
    def hint(self) -> str:
        return self.reason.hint


class Unsupported(Exception):
    """Raised inside the compiler when it must leave something to Python or NumPy."""

    def __init__(self, reason: Reason, subject: object = "") -> None:
        super().__init__(reason.sentence.format(subject=subject))
        self.reason = reason
        self.subject = str(subject)

    def at(self, span: Span) -> Fallback:
        return Fallback(self.reason, span, self.subject)

    def anew(self) -> "Unsupported":
        """Keep and raise a copy. An error held by a frame of its own traceback keeps every caller's locals."""
        return Unsupported(self.reason, self.subject)


IMPORT = Reason("import", "python", "Python runs imports.", allowed=True)
DEFINITION = Reason("definition", "python", "Python defines `{subject}`.", allowed=True)
OUTPUT = Reason("output", "python", "Python writes output.", allowed=True)
RAISE = Reason("raise", "python", "Python raises exceptions.", allowed=True)
BLOCK = Reason("block", "python", "Python runs the {subject} statement itself.", allowed=True)
UNKNOWN_CALL = Reason("unknown-call", "python", "`{subject}` has no graph form.")
UNSUPPORTED_ARGUMENT = Reason(
    "unsupported-argument", "python", "The graph form of `{subject}` does not take these arguments."
)
UNSUPPORTED_TYPE = Reason("unsupported-type", "python", "Values of type {subject} are left to Python.")
UNSUPPORTED_SYNTAX = Reason("unsupported-syntax", "python", "Python runs {subject}.")
ATTRIBUTE = Reason("attribute", "python", "`{subject}` may run code of its own.")
UNBOUND_NAME = Reason("unbound-name", "python", "`{subject}` had no value when this was compiled.")
WOULD_RAISE = Reason("would-raise", "python", "With these types it raises or warns: {subject}")
NO_SOURCE = Reason(
    "no-source",
    "python",
    "The source of `{subject}` cannot be found, or has changed since it was defined.",
)
NOT_INLINED = Reason("not-inlined", "python", "Python makes this call, because the function {subject}.")
LIMIT = Reason("limit", "python", "The code is past a limit: {subject}.")
UNWATCHED = Reason("unwatched", "python", "Python ran `{subject}` as it is written.")
COMPILER_BUG = Reason(
    "compiler-bug",
    "python",
    "The compiler failed here, so Python ran the code, with the same result. Please report it: {subject}",
)

NO_KERNEL = Reason("no-kernel", "numpy", "NumPy runs `{subject}` itself.")
NO_NATIVE_TYPE = Reason("no-native-type", "numpy", "Native code does not hold values of type {subject}.")
MEMORY_ORDER = Reason(
    "memory-order",
    "numpy",
    "The operands lie in memory in an order that only NumPy reproduces exactly.",
    "`np.ascontiguousarray` gives an operand the usual order.",
)
NEEDS_PYTHON = Reason("needs-python", "numpy", "Native code cannot run {subject}.")
NOT_EXACT = Reason("not-exact", "numpy", "Native code cannot promise NumPy's bits for {subject}.")
SEVERAL_EFFECTS = Reason(
    "several-effects",
    "numpy",
    "The statement changes an array and then goes on computing.",
    "Give each assignment a statement of its own.",
)
NOTHING_TO_FUSE = Reason("nothing-to-fuse", "numpy", "There is nothing here that native code would speed up.")
LIBRARY_WORK = Reason(
    "library-work", "numpy", "The time is in BLAS or in NumPy's own routines, which native code only calls."
)
NOT_WORTH_COMPILING = Reason(
    "not-worth-compiling", "numpy", "Compiling was expected to cost more time than it would save."
)
COMPILED_LATE = Reason(
    "compiled-late",
    "numpy",
    "It ran as plain Python until compiling was sure to pay.",
    "`--level O2` compiles at once.",
)
PARTLY_NATIVE = Reason("partly-native", "numpy", "Native code did only a part of its work, and Python the rest.")
NOT_EXAMINED = Reason(
    "not-examined",
    "numpy",
    "It was too quick to be worth looking at, so it ran as plain Python.",
    "`%%graphjit` on the cell looks at every line.",
)
OBSERVED = Reason(
    "observed",
    "numpy",
    "A tracer or a profiler was on, which must see the plain code.",
    "Run it without the tracer or the profiler.",
)
MEASURED_SLOWER = Reason("measured-slower", "numpy", "Native code was dropped, because it took longer than {subject}.")
LEVEL_O0 = Reason("level-O0", "numpy", "Level O0 runs every node on NumPy.", "Leave out `--level O0`.")
NATIVE_CODE_OFF = Reason("native-code-off", "numpy", "Native code is off, because {subject}.")
SMALL_STACK = Reason("small-stack", "numpy", "This thread has too little stack left for native code.")
MAPPED_TWICE = Reason(
    "mapped-twice",
    "numpy",
    "It writes whole arrays among two memory maps, which could be one file.",
    "Copy one of them with `np.array`.",
)
TOO_MANY_VERSIONS = Reason("too-many-versions", "numpy", "It was compiled for {subject} sets of types already.")
SIDE_EXIT = Reason("side-exit", "numpy", "Native code handed this back to Python, because {subject}.")

LEAVES_THE_GRAPH = Reason(
    "leaves-the-graph",
    "python",
    "`{subject}` hands a tensor's memory to Python.",
    "Use tensor operators, which stay in the graph.",
)
AFTER_FALLBACK = Reason(
    "after-fallback",
    "python",
    "`{subject}` depends on an earlier fallback, so its type is only known when it runs.",
)
NOT_CONSTANT = Reason("not-constant", "python", "{subject} must be known at compile time.")
PYTHON_OBJECT = Reason(
    "python-object",
    "python",
    "Python makes this {subject}, because a fallback uses it or it changes in a branch or a loop.",
)
