"""Makes nodes of the kernel IR, with no code generator behind them."""

import numpy as np

from graphmagic.fusion.nodes import Argument, Buffer, LoopCall, Map, Slice, View, Window
from graphmagic.fusion.planner import Kernel, connected_groups

FLOAT, WORD = np.dtype(float), np.dtype(np.int64)


def size(known=None):
    return Argument(WORD, known)


ROWS, COLUMNS, ONE = size(), size(), size(1)
MATRIX = [ROWS, COLUMNS]


def view(shape=MATRIX, buffer=None, is_dense=True):
    return View(FLOAT, shape, buffer or Buffer(), size(), [size() for _ in shape], is_dense)


def same_elements(other):
    return View(FLOAT, other.shape, other.buffer, other.start, other.strides, other.is_dense)


def mapped(operation, *operands, shape=MATRIX, **fields):
    return Map(FLOAT, shape, operation=operation, operands=list(operands), **fields)


def called(ufunc, operand):
    details = {"operation": ufunc.__name__, "ufunc": ufunc, "dtypes": (FLOAT, FLOAT), "faults": True}
    return LoopCall(FLOAT, operand.shape, operands=[operand], **details)


def window(base, shape):
    return Window(FLOAT, shape, operands=[Slice(FLOAT, shape, base, size(), [size() for _ in shape])])


def planned(root, output=None, **options):
    (group,) = connected_groups([root])
    return Kernel(group, {root: output or view(root.shape)}, **options)
