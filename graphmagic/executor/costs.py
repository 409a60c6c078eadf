"""The estimates from which level `auto` decides whether compiling will pay. They only ever affect speed."""

import enum
import threading
from collections.abc import Callable

from graphmagic.executor.native import linker
from graphmagic.ir.graph import Node
from graphmagic.ir.types import ArrayType
from graphmagic.passes.decisions import is_array_arithmetic, is_library_work, passes_saved, repeats
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import GETITEM, SETITEM
from graphmagic.primitives.table import Primitive

COMPILER_THREAD = "graphmagic compiler"
STARTING_LLVM = 0.2
# For a draft, from the syntax to machine code.
COMPILING_ANYTHING = 0.008
COMPILING_A_NODE = 0.00016
COMPILING_AN_ARRAY_NODE = 0.0005
COMPILING_A_VIEW_OR_COPY = 0.0013
UNNOTICED = 0.02
OPTIMISING_A_LINE = 50e-6
DRAFT_NOT_WORTH_REPLACING = 200e-6
SAVING_THAT_SKIPS_THE_DRAFT = 200  # In drafts.
NUMPY_PER_BYTE = 0.15e-9  # For each byte of an operation's largest array, page faults included.
NUMPY_PER_CALL = 1.5e-6
WORTH_LOOKING_AHEAD = 300e-6  # From a statement, at those that could share its kernel.
ENTERING_NATIVE_CODE = 10e-6
PYTHON_PER_NODE = 25e-9
LEAVING_ON_A_FAULT = 50e-6
HANDING_OVER = 15e-6  # One statement, from a native loop to Python and back.
WATCHING_A_STATEMENT = 25e-6  # At most, on its first visits.
RERUNS_EXPECTED = 3  # For each that there has been.
SHARE_SAVED = 0.85  # Of what a draft can avoid.
# Of the time that NumPy spends on elements, what a draft still takes.
KEPT_WHEN_FUSED, KEPT_IN_NUMPY_LOOPS = 0.35, 0.7
SMALLEST_SHARE = 0.15  # Of the time of some code. Saving less is not worth disturbing BLAS's threads for.
SHARE_AFTER_BUILDING = 0.75  # Of compiling, once the graph is there.


class Plan(enum.Enum):
    DRAFT = enum.auto()
    OPTIMISE = enum.auto()


class Missed:
    """The time that Python has spent on some code that could have been native, in this run of a cell and before it."""

    now = earlier = 0.0
    _epoch: object = None

    def begin(self, epoch: object) -> None:
        if epoch is not self._epoch:
            self._epoch, self.now, self.earlier = epoch, 0.0, self.earlier + self.now


def plan(saving: float, earlier_saving: float, compiling: float) -> Plan | None:
    """`saving` is expected in this run of the cell. `earlier_saving` was missed in others, so more may follow."""
    compiling = max(compiling, COMPILING_ANYTHING) + (0 if linker.is_started() else STARTING_LLVM)
    if max(saving, RERUNS_EXPECTED * earlier_saving) < compiling:
        return None
    if any(thread.name == COMPILER_THREAD for thread in threading.enumerate()):
        return None  # What is being compiled often contains this code, and LLVM does one thing at a time.
    return Plan.OPTIMISE if saving > SAVING_THAT_SKIPS_THE_DRAFT * compiling else Plan.DRAFT


def saving_in_sight(ahead: float, behind: float) -> float:
    """Code may go on for as long as it has run. It may also end at once, so a costly compilation needs more proof."""
    return SHARE_SAVED * ahead + min(SHARE_SAVED * behind, UNNOTICED + 0.2 * behind)


def compile_seconds(nodes: list[Node]) -> float:
    return COMPILING_ANYTHING + sum(map(_node_seconds, nodes))


def _node_seconds(node: Node) -> float:
    if is_array_arithmetic(node):
        return COMPILING_AN_ARRAY_NODE
    moves_array = isinstance(node.operation, Primitive) and any(
        isinstance(each.type, ArrayType) for each in node.outputs + node.inputs[2:]
    )
    return COMPILING_A_VIEW_OR_COPY if moves_array else COMPILING_A_NODE


def numpy_seconds(nodes: list[Node]) -> float:
    """The nodes must have been typed with their real sizes."""
    return NUMPY_PER_BYTE * sum(_largest_array(node) * passes_saved(node) for node in nodes)


def unavoidable(nodes: list[Node]) -> Callable[[float], float]:
    """Return a function from the time of a statement in Python to what it would take in a native loop."""
    overhead = WATCHING_A_STATEMENT + NUMPY_PER_CALL * sum(isinstance(node.operation, Primitive) for node in nodes)
    if any(map(is_library_work, nodes)):
        overhead += 3 * numpy_seconds(nodes)
        return lambda seconds: max(0.0, seconds - overhead)
    share = 0.0 if any(map(repeats, nodes)) else KEPT_IN_NUMPY_LOOPS if any(map(_is_slow, nodes)) else KEPT_WHEN_FUSED
    return lambda seconds: max(0.0, seconds - overhead) * share


def _is_slow(node: Node) -> bool:
    """Say whether a node takes about as long in a kernel: it calls one of NumPy's loops, or it selects."""
    if isinstance(node.operation, Elementwise):
        return is_array_arithmetic(node) and bool(node.operation.ufunc) and not node.operation.rules
    return node.operation in (GETITEM, SETITEM) and isinstance(node.inputs[1].type, ArrayType)


def _largest_array(node: Node) -> int:
    arrays = [value.type for value in node.inputs + node.outputs if isinstance(value.type, ArrayType)]
    return max(((array.size or 0) * array.dtype.itemsize for array in arrays), default=0)
