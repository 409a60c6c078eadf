"""How large a MindIR file may be. The writer keeps to the same limits, so what is exported also loads."""

from typing import Any

LARGEST_FILE = 2**30
MOST_NODES = 200_000
MOST_FUNCTIONS = 10_000
HIGHEST_RANK = 32
DEEPEST_NESTING = 48
# Calls are inlined and a loop is read until its types settle, so a node may be visited many times.
VISITS_PER_NODE = 40
SPARE_VISITS = 10_000


def excess(message: Any) -> str | None:
    """Say which limit a model is past, if any."""
    if len(message.functions) > MOST_FUNCTIONS:
        return f"it has {len(message.functions):,} functions, and the limit is {MOST_FUNCTIONS:,}"
    functions = [message.graph, *message.functions]
    nodes = len(message.primitives) + sum(len(each.node) + len(each.input) + len(each.parameter) for each in functions)
    if nodes > MOST_NODES:
        return f"it has {nodes:,} nodes, and the limit is {MOST_NODES:,}"
    return None


def excess_size(size: int) -> str | None:
    return f"it takes {size:,} bytes, and the limit is {LARGEST_FILE:,}" if size > LARGEST_FILE else None
