"""How large a MindIR file may be. The writer loads what it made, so it keeps to the same limits."""

import contextlib
from typing import Any

from graphmagic.formats.mindir.schema import ModelMessage

LARGEST_FILE = 2**30
MOST_FIELDS = 1_000_000
MOST_NODES = 50_000
MOST_FUNCTIONS = 10_000
HIGHEST_RANK = 32
DEEPEST_NESTING = 48
# Calls are inlined and a loop is read until its types settle, so a node may be visited many times.
VISITS_PER_NODE = 40
SPARE_VISITS = 10_000
MOST_VISITS = 1_000_000

_VARINT, _DELIMITED, _FIXED_LENGTHS = 0, 2, {1: 8, 5: 4}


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


def excess_fields(content: bytes, message: Any = ModelMessage) -> str | None:
    """Count before parsing, since protobuf turns an empty field of two bytes into an object of a hundred."""
    count, at, ends, kinds = 0, 0, [len(content)], [message.DESCRIPTOR]

    def varint() -> int:
        nonlocal at
        number = 0
        for shift in range(0, 70, 7):
            number, at = number | (content[at] & 127) << shift, at + 1
            if content[at - 1] < 128:
                break
        return number

    with contextlib.suppress(IndexError):  # The parser reports what is damaged.
        while len(content) > MOST_FIELDS >= count and at < len(content):
            while at >= ends[-1]:
                del ends[-1], kinds[-1]
            number, wire_type = divmod(varint(), 8)
            count += 1
            length = varint() if wire_type in (_VARINT, _DELIMITED) else _FIXED_LENGTHS.get(wire_type, 0)
            field = kinds[-1].fields_by_number.get(number) if wire_type == _DELIMITED else None
            if field and field.message_type:
                ends.append(min(at + length, ends[-1]))
                kinds.append(field.message_type)
            elif wire_type != _VARINT:
                at += length
                count += length if field and field.type not in (field.TYPE_STRING, field.TYPE_BYTES) else 0
    return f"it has more than {MOST_FIELDS:,} protobuf fields" if count > MOST_FIELDS else None
