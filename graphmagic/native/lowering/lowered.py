"""What lowering an island gives: its code, and all that its callers must know about that."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from graphmagic.fusion.planner import Kernel
from graphmagic.ir.graph import Graph, Variable
from graphmagic.ir.nodes import Statement
from graphmagic.ir.types import Type
from graphmagic.machine.function import Module
from graphmagic.native.emitting.storage import SharedVariables
from graphmagic.native.linking.linker import Needs, needs_of
from graphmagic.native.lowering.call_outs import Outside
from graphmagic.native.lowering.exits import Exit
from graphmagic.native.lowering.transactions import Findings
from graphmagic.native.runtime import launcher, stack

ENTRY = "island"


@dataclass
class Lowered:
    """The native function is `island(entry, mask, threads, depth, most_steps, inputs, outputs, helpers, poll, views)`.

    `inputs` has two items for each of `variables`: its value, and the tag of its type, or 0 if native code does not
    get it. From FIRST_OUTPUT on, `outputs` gets the same two items for each variable that changed.
    """

    module: Module = field(default_factory=Module)
    findings: Findings = field(default_factory=Findings)
    helpers: list[object] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    members: dict[Variable, dict[int, Type]] = field(default_factory=dict)
    # For each entry, the types that it takes for each variable, by tag. Tag 0 is there if any value will do.
    entries: list[dict[Variable, dict[int, Type]]] = field(default_factory=list)
    entry_after: dict[Statement | None, int] = field(default_factory=dict)
    conditions: set[Callable[[], bool]] = field(default_factory=set)
    independent_axes: dict[Variable, int] | None = None  # Then its shares run without the interpreter's lock.
    kernels: int = 0
    kernel_ir: list[Kernel] = field(default_factory=list)
    calls_python: bool = False
    writes_early: bool = False  # Before the last check, which is only safe if warnings do not raise.
    assigns_arrays: bool = False  # As opposed to numbers. It then relies on addresses to tell which arrays overlap.
    function_names: dict[Graph, str] = field(default_factory=dict)  # Of the recursive functions.
    shared: SharedVariables = field(default_factory=SharedVariables)
    owns_objects: bool = False
    outside: Outside | None = None  # If it calls any Python code.

    @property
    def key(self) -> int:
        """What its code writes beside its marks."""
        return id(self.helpers)

    @property
    def is_scalar(self) -> bool:
        """Then nothing in it can be slower than Python, but for entering and leaving it."""
        return not self.kernels and not self.calls_python and not self.outside

    @property
    def stack_for_calls(self) -> int:
        """The most that it needs below its own frame, or below a recursive one that has passed its test."""
        frames = {name: function.frame_bytes for name, function in self.module.functions.items() if name != ENTRY}
        recursive = [frames.pop(name) for name in self.function_names.values()]
        launches = Needs.KERNEL_STACK in needs_of_all(self.module.declarations)
        return (
            2 * max(recursive, default=0)
            + max(frames.values(), default=0)
            + launches * launcher.STACK_BYTES
            + stack.FOR_CALLS
        )

    def skip_optimising(self) -> None:
        """For an island whose time is all in its kernels. The code around them then compiles several times faster."""
        self.module.functions[ENTRY].hints = "noinline optnone"

    def slot_of(self, variable: Variable) -> int:
        if variable not in self.variables:
            self.variables.append(variable)
        return 2 * self.variables.index(variable)


def needs_of_all(symbols: Iterable[str]) -> Needs:
    return functools.reduce(operator.or_, map(needs_of, symbols), Needs.NOTHING)
