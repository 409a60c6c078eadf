"""The catalogue of everything that keeps code from being compiled, each with a sentence and a hint."""

from dataclasses import dataclass
from typing import Literal

from graphmagic.ir.spans import Span

CATALOGUE: dict[str, "Reason"] = {}


@dataclass(frozen=True)
class Reason:
    """`{subject}` in the sentence and the hint stands for what the user wrote.

    `decision` is where the code runs as a result. `--strict` refuses a "python" reason unless it is `allowed`.
    """

    id: str
    decision: Literal["python", "numpy"]
    sentence: str
    hint: str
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
        return self.reason.hint.format(subject=self.subject)


class Unsupported(Exception):
    """Raised inside the compiler when it must leave something to Python or NumPy."""

    def __init__(self, reason: Reason, subject: object = "") -> None:
        super().__init__(reason.sentence.format(subject=subject))
        self.reason = reason
        self.subject = str(subject)

    def at(self, span: Span) -> Fallback:
        return Fallback(self.reason, span, self.subject)


IMPORT = Reason("import", "python", "Python runs imports.", "Nothing to change.", allowed=True)
DEFINITION = Reason(
    "definition",
    "python",
    "Python defines `{subject}`.",
    "Nothing to change: a function is compiled where it is called.",
    allowed=True,
)
OUTPUT = Reason("output", "python", "Python writes output.", "In a hot loop, print less often.", allowed=True)
RAISE = Reason("raise", "python", "Python raises exceptions.", "Nothing to change.", allowed=True)
BLOCK = Reason(
    "block",
    "python",
    "Python runs the {subject} statement itself.",
    "Nothing to change: the code inside it is still compiled.",
    allowed=True,
)
UNKNOWN_CALL = Reason(
    "unknown-call",
    "python",
    "`{subject}` has no graph form.",
    "The code around it is still compiled. If it is slow in a loop, call it once on a whole array.",
)
UNSUPPORTED_ARGUMENT = Reason(
    "unsupported-argument",
    "python",
    "The graph form of `{subject}` does not take these arguments.",
    "Give options such as `axis` and `dtype` as constants, and leave out `out`, `where` and `order`.",
)
UNSUPPORTED_TYPE = Reason(
    "unsupported-type",
    "python",
    "Values of type {subject} are left to Python.",
    "Numbers and plain NumPy arrays are compiled. `np.asarray` makes one from a list or a pandas column.",
)
UNSUPPORTED_SYNTAX = Reason(
    "unsupported-syntax",
    "python",
    "Python runs {subject}.",
    "If it is slow, write it as a `for` loop over an array, or as whole-array operations.",
)
ATTRIBUTE = Reason(
    "attribute",
    "python",
    "`{subject}` may run code of its own.",
    "In a hot loop, keep the value in a plain variable.",
)
UNBOUND_NAME = Reason(
    "unbound-name",
    "python",
    "`{subject}` had no value when this was compiled.",
    "Assign it before this line.",
)
WOULD_RAISE = Reason(
    "would-raise",
    "python",
    "With these types it raises or warns: {subject}",
    "Check the types and shapes of the operands.",
)
NO_SOURCE = Reason(
    "no-source",
    "python",
    "The source of `{subject}` cannot be found, or has changed since it was defined.",
    "Define it again in a cell, or reload its module.",
)
NOT_INLINED = Reason(
    "not-inlined",
    "python",
    "Python makes this call, because the function {subject}.",
    "Move the numerical work into a plain function with named parameters.",
)
LIMIT = Reason("limit", "python", "The code is past a limit: {subject}.", "Split it into smaller cells or functions.")
COMPILER_BUG = Reason(
    "compiler-bug",
    "python",
    "The compiler failed here, so Python ran the code: {subject}",
    "The result is not affected. Please report it, with this cell.",
)

NO_KERNEL = Reason(
    "no-kernel",
    "numpy",
    "NumPy runs `{subject}` itself.",
    "Nothing to change: the operations around it are still fused.",
)
NO_NATIVE_TYPE = Reason(
    "no-native-type",
    "numpy",
    "Native code does not hold values of type {subject}.",
    "Use bool, integers of up to 64 bits, float32, float64 or their complex forms.",
)
MEMORY_ORDER = Reason(
    "memory-order",
    "numpy",
    "The operands lie in memory in an order that only NumPy reproduces exactly.",
    "`np.ascontiguousarray` gives an operand the usual order.",
)
NEEDS_PYTHON = Reason(
    "needs-python",
    "numpy",
    "Native code cannot run {subject}.",
    "Move the hot part into a loop or a function of its own.",
)
NOT_EXACT = Reason(
    "not-exact",
    "numpy",
    "Native code cannot promise NumPy's bits for {subject}.",
    "Put it on a line of its own, so that the rest is fused.",
)
SEVERAL_EFFECTS = Reason(
    "several-effects",
    "numpy",
    "The statement changes an array and then goes on computing.",
    "Give each assignment a statement of its own.",
)
NOTHING_TO_FUSE = Reason(
    "nothing-to-fuse", "numpy", "There is no loop or array arithmetic here to speed up.", "Nothing to change."
)
NOT_WORTH_COMPILING = Reason(
    "not-worth-compiling",
    "numpy",
    "Compiling was expected to cost more time than it would save.",
    "`--level O2` compiles it anyway.",
)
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
MEASURED_SLOWER = Reason(
    "measured-slower",
    "numpy",
    "Native code was dropped, because it took longer than {subject}.",
    "Nothing to change: it is tried again as the run goes on.",
)
LEVEL_O0 = Reason("level-O0", "numpy", "Level O0 runs every node on NumPy.", "Leave out `--level O0`.")
NATIVE_CODE_OFF = Reason(
    "native-code-off", "numpy", "Native code is off, because {subject}.", "Nothing in the cell can change that."
)
SMALL_STACK = Reason(
    "small-stack",
    "numpy",
    "This thread has too little stack left for native code.",
    "Start it after a larger `threading.stack_size`.",
)
MAPPED_TWICE = Reason(
    "mapped-twice",
    "numpy",
    "It writes whole arrays among two memory maps, which could be one file.",
    "Copy one of them with `np.array`.",
)
TOO_MANY_VERSIONS = Reason(
    "too-many-versions",
    "numpy",
    "It was compiled for {subject} sets of types already.",
    "Convert the inputs to one dtype and layout.",
)
SIDE_EXIT = Reason(
    "side-exit",
    "numpy",
    "Native code handed this back, because {subject}.",
    "The result is not affected. If a warning is expected, `np.errstate` silences it and keeps the code native.",
)

LEAVES_THE_GRAPH = Reason(
    "leaves-the-graph",
    "python",
    "`{subject}` hands a tensor's memory to Python.",
    "Use tensor operators, which stay in the graph. The code after this line is still compiled.",
)
AFTER_FALLBACK = Reason(
    "after-fallback",
    "python",
    "`{subject}` depends on an earlier fallback, so its type is only known when it runs.",
    "Give the fallback a statement of its own: the next statement is compiled for the types that arrive.",
)
NOT_CONSTANT = Reason(
    "not-constant",
    "python",
    "{subject} must be known at compile time.",
    "Use a Python number or a tuple that does not depend on a tensor's values.",
)
PYTHON_OBJECT = Reason(
    "python-object",
    "python",
    "Python makes this {subject}, because a fallback uses it or it changes in a branch or a loop.",
    "Build it in straight-line code, or in a loop of fixed length.",
)
