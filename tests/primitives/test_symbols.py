"""One NumPy function computes on arrays and writes nodes on Symbols."""

import numpy as np
import pytest
from graph_harness import assert_close, run, traced, types_of

from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.failures import require
from graphmagic.primitives.symbols import call
from graphmagic.transforms.value_form.replay import decompose

X = np.arange(24, dtype=np.float32).reshape(2, 12) / 7


def softmax(x):
    shifted = np.exp(x - x.max(axis=-1, keepdims=True))
    return shifted / shifted.sum(-1, keepdims=True)


def assigns(x):
    out = call(np.zeros, x.shape, dtype=x.dtype, like=x)
    out[:, ::2] = 2 - x[:, 1::2]
    return out.T @ x, x.size, x.astype(np.result_type(x, 1.0))


def joins(x):
    return np.stack([np.concatenate([x, x], axis=1).mean(0), np.tile(x.std(0), 2)])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [softmax, assigns, joins])
def test_the_graph_gives_the_same_bits(function, dynamic):
    assert_close(run(traced(function, types_of([X], dynamic)), X), function(X), 0)


def test_known_sizes_survive_functions_that_are_typed_by_example():
    assert str(traced(joins, types_of([X])).body.nodes[-1].inputs[0].type) == "float32[2, 24]"


def test_sizes_that_depend_on_the_data_stay_unknown():
    graph = traced(lambda x: (x[x > 1], np.flatnonzero(x), np.repeat(x[0], x[1].astype(int))), types_of([X]))
    assert [item.shape for item in graph.body.nodes[-1].inputs[0].type.items] == [(None,)] * 3


@pytest.mark.parametrize("function", [lambda x: bool(x[0, 0]), np.asarray, np.linalg.pinv, np.add.reduce])
def test_what_has_no_graph_form_is_refused(function):
    with pytest.raises(Unsupported):
        traced(function, types_of([X]))


def test_decompose_leaves_only_simpler_primitives():
    graph = decompose(traced(joins, types_of([X])), lambda node: True)
    assert not any(getattr(node.operation, "composite", None) for node in graph.body.walk())
    assert_close(run(graph, X), joins(X), 1e-6)


def test_require_raises_only_built_in_exceptions_and_keeps_its_text():
    with pytest.raises(KeyError, match=r"3 \{0.__class__\} \{\}"):
        require(False, 3, error="KeyError", message="{} {0.__class__} {}")
    with pytest.raises(RuntimeError):
        require(False, error="print", message="")
