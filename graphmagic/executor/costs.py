"""The estimates from which level `auto` decides whether compiling will pay. They only ever affect speed."""

from graphmagic.executor.native import linker
from graphmagic.ir.graph import Node
from graphmagic.ir.types import ArrayType
from graphmagic.passes.decisions import is_array_arithmetic

STARTING_LLVM = 0.06
COMPILING_ANYTHING = 0.012
COMPILING_A_NODE = 0.0001
COMPILING_AN_ARRAY_NODE = 0.002
NUMPY_PER_BYTE = 0.2e-9  # For each byte of an operation's largest array, page faults included.
ENTERING_NATIVE_CODE = 12e-6
SHARE_SAVED = 0.7


def compile_seconds(nodes: list[Node]) -> float:
    per_node = sum(COMPILING_AN_ARRAY_NODE if is_array_arithmetic(node) else COMPILING_A_NODE for node in nodes)
    return least_compile_seconds() + per_node


def least_compile_seconds() -> float:
    return COMPILING_ANYTHING + (0 if linker.is_started() else STARTING_LLVM)


def numpy_seconds(nodes: list[Node]) -> float:
    """The nodes must have been typed with their real sizes."""
    return NUMPY_PER_BYTE * sum(_largest_array(node) for node in nodes if is_array_arithmetic(node))


def _largest_array(node: Node) -> int:
    arrays = [value.type for value in node.inputs + node.outputs if isinstance(value.type, ArrayType)]
    return max(((array.size or 0) * array.dtype.itemsize for array in arrays), default=0)
