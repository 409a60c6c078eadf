"""MindSpore's checkpoint files: named arrays as protobuf messages, and then a checksum of them."""

import functools
import itertools
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from graphmagic.formats.errors import FormatError, quoted
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.schema import TENSOR_CODES
from graphmagic.formats.protobuf import message_classes

VERSION = 1  # In a field that MindSpore skips. It comes first, and tells that a checksum must follow.
LARGEST_FILE = 2**31 - 1  # Protobuf's limit.
_LARGEST_PIECE = 2**29  # MindSpore's. A larger array takes several entries of one name.
_CHECKSUM_MARK, _CHECKSUM_BYTES = b"crc_num", 10
_TEXT, _TEXT_ENCODING = "str", "utf-32-le"
_Checkpoint = message_classes(
    "checkpoint",
    {
        "Checkpoint": "1 *Entry value; 15 int64 graphmagic_format",
        "Entry": "1 string tag; 2 Tensor tensor",
        "Tensor": "1 *int64 dims; 2 string tensor_type; 3 bytes tensor_content",
    },
)["Checkpoint"]
_NAMES = {dtype: dtype.name.capitalize().replace("Ui", "UI") for dtype in TENSOR_CODES}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}

Contents = dict[str, np.ndarray | str]


def write_checkpoint(contents: Contents) -> bytes:
    if (size := sum(np.asarray(each).nbytes + len(name) + 300 for name, each in contents.items())) > LARGEST_FILE:
        raise ValueError(f"the checkpoint would take about {size:,} bytes, and the limit is {LARGEST_FILE:,}")
    pieces = [_Checkpoint(graphmagic_format=VERSION).SerializeToString()]
    for name, value in contents.items():
        if isinstance(value, str):
            data, fields = value.encode(_TEXT_ENCODING), {"dims": [0], "tensor_type": _TEXT}
        else:
            data = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
            fields = {"dims": list(value.shape), "tensor_type": _NAMES[value.dtype]}
        for start in range(0, len(data) or 1, _LARGEST_PIECE):
            tensor = fields | {"tensor_content": data[start : start + _LARGEST_PIECE]}
            pieces.append(_Checkpoint(value=[{"tag": name, "tensor": tensor}]).SerializeToString())
    checksum = functools.reduce(lambda so_far, piece: zlib.crc32(piece, so_far), pieces, 0)
    return b"".join([*pieces, _CHECKSUM_MARK, checksum.to_bytes(_CHECKSUM_BYTES)])


def read_checkpoint(path: Path) -> Contents:
    """Raises `FormatError`. Nothing in the file is ever run."""
    if (size := path.stat().st_size) > LARGEST_FILE + 100:
        raise FormatError(f"it takes {size:,} bytes, and the limit is {LARGEST_FILE:,}")
    if not path.is_file() or not size:
        raise FormatError("the file is empty" if path.is_file() else "it is not a regular file")
    content, has_checksum = _without_checksum(path.read_bytes())
    if excess := limits.excess_fields(content, _Checkpoint):
        raise FormatError(f"the file is too large: {excess}")
    try:
        message = _Checkpoint.FromString(content)
    except DecodeError:
        raise FormatError("the file is truncated, damaged, encrypted or no checkpoint") from None
    if message.graphmagic_format > VERSION:
        raise FormatError(f"it is in format {message.graphmagic_format}, and this release reads up to {VERSION}")
    if not has_checksum and (message.graphmagic_format or not message.value):
        raise FormatError("the file is truncated, damaged or no checkpoint")
    contents: Contents = {}
    for name, entries in itertools.groupby(message.value, lambda entry: entry.tag):
        if not isinstance(name, str) or name in contents:
            raise FormatError(f"the file is damaged: the name {quoted(name)} is repeated or is not text")
        contents[name] = _value(name, [entry.tensor for entry in entries])
    return contents


def _without_checksum(content: bytes) -> tuple[bytes, bool]:
    end = len(content) - len(_CHECKSUM_MARK) - _CHECKSUM_BYTES
    if end < 0 or not content.startswith(_CHECKSUM_MARK, end):
        return content, False
    if zlib.crc32(body := content[:end]) != int.from_bytes(content[-_CHECKSUM_BYTES:]):
        raise FormatError("the file is damaged: its checksum does not match")
    return body, True


def _value(name: str, pieces: list[Any]) -> np.ndarray | str:
    kind, shape, data = pieces[0].tensor_type, tuple(pieces[0].dims), b"".join(each.tensor_content for each in pieces)
    if kind != _TEXT and kind not in _DTYPES:
        raise FormatError(f"{quoted(name)} has the type {quoted(kind)}, which graphmagic does not have")
    try:
        if kind == _TEXT:
            return data.decode(_TEXT_ENCODING).rstrip("\0")
        dtype = _DTYPES[kind]
        elements = np.frombuffer(data, np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<")).astype(dtype)
        if min(shape, default=0) >= 0:
            return elements.reshape(() if shape == (0,) and data else shape)  # Older files have that for a number.
    except ValueError:
        pass
    raise FormatError(f"the file is damaged: {quoted(name)} of shape {shape[:8]} has {len(data):,} bytes")
