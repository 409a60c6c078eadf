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
COMPILING_ANYTHING = 0.03
COMPILING_A_NODE = 0.0003
COMPILING_AN_ARRAY_NODE = 0.003
COMPILING_A_VIEW_OR_COPY = 0.003
SHARE_BEFORE_LLVM = 0.15  # Of compiling. It is Python code, so it cannot be done in the background.
UNNOTICED = 0.012
NUMPY_PER_BYTE = 0.2e-9  # For each byte of an operation's largest array, page faults included.
ENTERING_NATIVE_CODE = 10e-6
PYTHON_PER_NODE = 25e-9
LEAVING_ON_A_FAULT = 50e-6
HANDING_OVER = 15e-6  # One statement, from a native loop to Python and back.
WATCHING_A_STATEMENT = 25e-6  # At most, on its first visits.
SHARE_SAVED = 0.7


class Plan(enum.Enum):
    WAIT = enum.auto()
    BACKGROUND = enum.auto()  # Python goes on meanwhile.


def plan(saving: float, compiling: float) -> Plan | None:
    """A cell that is run once is often run again, so even a small saving is worth a delay that nobody notices."""
    compiling = max(compiling, COMPILING_ANYTHING) + (0 if linker.is_started() else STARTING_LLVM)
    if saving < 0.25 * compiling:
        return None
    if any(thread.name == COMPILER_THREAD for thread in threading.enumerate()):
        return None  # What is being compiled often contains this code, and LLVM does one thing at a time.
    if saving > 1.5 * compiling:
        return Plan.WAIT
    is_unnoticed = SHARE_BEFORE_LLVM * compiling < UNNOTICED + 0.1 * saving
    return Plan.BACKGROUND if is_unnoticed or saving > 0.6 * compiling else None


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


def _largest_array(node: Node) -> int:
    arrays = [value.type for value in node.inputs + node.outputs if isinstance(value.type, ArrayType)]
    return max(((array.size or 0) * array.dtype.itemsize for array in arrays), default=0)
