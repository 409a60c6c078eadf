import numpy as np
import pytest

import graphmagic as gm
from graphmagic.tensors import context
from graphmagic.tensors.calling import compiler_for


@pytest.fixture(autouse=True)
def fresh_context(monkeypatch):
    before = dict(context.settings)
    monkeypatch.delenv(context.SYNTAX_VARIABLE, raising=False)
    compiler_for.cache_clear()
    gm.set_seed(0)
    yield
    context.settings.clear()
    context.settings.update(before)


@pytest.fixture(params=["GRAPH_MODE", "PYNATIVE_MODE"])
def mode(request):
    gm.set_context(mode=getattr(gm, request.param))


def _described(value):
    if isinstance(value, gm.Tensor | np.ndarray | np.generic):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, repr(array.tolist())
    if isinstance(value, dict):
        return {key: _described(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return isinstance(value, tuple), [*map(_described, value)]
    return value if isinstance(value, np.dtype) else (type(value), value)


@pytest.fixture
def described():
    """A form of a result that compares equal only if types, dtypes, shapes and values all do."""
    return _described


@pytest.fixture
def decisions():
    """The decision for each line of the last run, by the line's text."""

    def read():
        report = gm.last_report().to_dict()
        lines = report["lines"] + [line for function in report["functions"] for line in function["lines"]]
        return {line["source"].partition("  #")[0].strip(): line["decision"] for line in lines}

    return read


@pytest.fixture
def builds(monkeypatch):
    """The graphs that have been built."""
    from graphmagic.tensors.compiling import Compiler

    built, build = [], Compiler._build
    monkeypatch.setattr(Compiler, "_build", lambda *arguments: built.append(build(*arguments)) or built[-1])
    return built
