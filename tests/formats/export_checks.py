"""What the tests of export share."""

from pathlib import Path

import numpy as np

import graphmagic
from graphmagic import Tensor, nn

FIXTURES = Path(__file__).parent / "fixtures"


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [result.asnumpy() if isinstance(result, Tensor) else np.asarray(result)]


def assert_close(result, expected):
    """The same dtypes and shapes, and the same values within float32 rounding."""
    pairs = list(zip(leaves(result), leaves(expected), strict=True))
    assert pairs
    for place, (actual, wanted) in enumerate(pairs):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), f"result {place}"
        np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=2e-6, err_msg=f"result {place}")


def recorded(path):
    """Return the inputs and the results that are kept beside a file."""
    with np.load(path.with_suffix(".npz")) as arrays:
        return [[arrays[key] for key in arrays if key.startswith(start)] for start in ("in", "out")]


def cell_of(path):
    return nn.GraphCell(graphmagic.load(path))


def reloaded(folder, net, *inputs, **options):
    graphmagic.export(net, *inputs, file_name=folder / "net", file_format="MINDIR", **options)
    return cell_of(folder / "net.mindir")


def axes_for(sizes, arrays):
    return {place: range(array.ndim) for place, array in enumerate(arrays) if sizes == "dynamic"}
