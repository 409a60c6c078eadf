"""The estimates from which level `auto` decides whether compiling will pay. They only ever affect speed."""

import enum
import threading

from graphmagic.executor.native import linker
from graphmagic.ir.graph import Node
from graphmagic.ir.types import ArrayType
from graphmagic.passes.decisions import is_array_arithmetic
from graphmagic.primitives.table import Primitive

COMPILER_THREAD = "graphmagic compiler"
STARTING_LLVM = 0.2
# For a draft, from the syntax to machine code.
COMPILING_ANYTHING = 0.008
COMPILING_A_NODE = 0.00016
COMPILING_AN_ARRAY_NODE = 0.0005
COMPILING_A_VIEW_OR_COPY = 0.0013
COMPILING_A_STATEMENT = 0.002  # Before its graph is known.
UNNOTICED = 0.02
OPTIMISING_A_LINE = 50e-6
DRAFT_NOT_WORTH_REPLACING = 200e-6
SAVING_THAT_SKIPS_THE_DRAFT = 200  # In drafts.
NUMPY_PER_BYTE = 0.15e-9  # For each byte of an operation's largest array, page faults included.
NUMPY_PER_CALL = 2e-6
ENTERING_NATIVE_CODE = 10e-6
PYTHON_PER_NODE = 25e-9
LEAVING_ON_A_FAULT = 50e-6
HANDING_OVER = 15e-6  # One statement, from a native loop to Python and back.
WATCHING_A_STATEMENT = 25e-6  # At most, on its first visits.
SHARE_SAVED = 0.7


class Plan(enum.Enum):
    DRAFT = enum.auto()
    OPTIMISE = enum.auto()
    BACKGROUND = enum.auto()  # Optimise while Python goes on.


class Missed:
    """The time that Python has spent on some code that could have been native, in this run of a cell and before it."""

    now = earlier = 0.0
    _epoch: object = None

    def add(self, epoch: object, seconds: float) -> None:
        if epoch is not self._epoch:
            self._epoch, self.now, self.earlier = epoch, 0.0, self.earlier + self.now
        self.now += seconds


def plan(saving: float, earlier_saving: float, compiling: float) -> Plan | None:
    """`saving` is expected in this run of the cell. `earlier_saving` was missed in others, so more may follow."""
    compiling = max(compiling, COMPILING_ANYTHING) + (0 if linker.is_started() else STARTING_LLVM)
    if max(saving, 4 * earlier_saving) < compiling:
        return None
    if any(thread.name == COMPILER_THREAD for thread in threading.enumerate()):
        return None  # What is being compiled often contains this code, and LLVM does one thing at a time.
    if saving > SAVING_THAT_SKIPS_THE_DRAFT * compiling:
        return Plan.OPTIMISE
    return Plan.DRAFT if max(saving, earlier_saving) >= compiling else Plan.BACKGROUND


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
    return NUMPY_PER_BYTE * sum(_largest_array(node) for node in nodes if is_array_arithmetic(node))


def most_saved(nodes: list[Node]) -> float:
    calls = sum(isinstance(node.operation, Primitive) for node in nodes)
    return WATCHING_A_STATEMENT + NUMPY_PER_CALL * calls + 4 * numpy_seconds(nodes)


def _largest_array(node: Node) -> int:
    arrays = [value.type for value in node.inputs + node.outputs if isinstance(value.type, ArrayType)]
    return max(((array.size or 0) * array.dtype.itemsize for array in arrays), default=0)
