import ast
import builtins
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

from graphmagic.frontend.islands.builder import IslandBuilder, built
from graphmagic.frontend.islands.variables import Context
from graphmagic.ir.activations import cursor_names
from graphmagic.ir.nodes import Store
from graphmagic.ir.observed import Sizes
from graphmagic.ir.places import MISSING
from graphmagic.ir.spans import Source
from graphmagic.passes.cleanup import remove_dead_stores
from graphmagic.passes.decisions import decision_without_native_code, needs_python
from graphmagic.passes.independence import independent_axes
from graphmagic.primitives.table import Primitive


def twice(x):
    doubled = x * 2
    return doubled


def island_of(text):
    (statement,) = code = ast.parse(text := textwrap.dedent(text)).body
    names = {"np": np, "a": np.ones((20, 30)), "b": np.ones((20, 30)), "v": np.ones(20), "s": 0.0, "twice": twice}
    names |= vars(builtins) | dict(zip(cursor_names(statement), (range(20), 0), strict=True))
    scope = SimpleNamespace(globals=names, cells={}, read=lambda name: names.get(name, MISSING))
    write = IslandBuilder.add_running_loop if isinstance(statement, ast.For) else lambda each: each.add_statement(0)
    return built(Context(Source("<cell>", text.split("\n")), scope), code, Sizes.SMALL, write).finish()


@pytest.mark.parametrize(
    ("body", "axes"),
    [
        ("a[i] = b[i - 1] * 2", {"a": 0}),
        ("a[:, i] += v", {"a": 1}),
        ("t = b[i] + 1; t[0] = 0; a[i] = t; v[i] = t.sum()", {"a": 0, "v": 0}),
        ("a[i] = a[i - 1]", None),
        ("a[i] = a[:, i].sum()", None),
        ("s += 1; v[i] = s", None),
        ("i += 1; v[i] = 0", None),
        ("v[i] = 0; break", None),
    ],
)
def test_steps_are_independent_only_if_each_keeps_to_its_index(body, axes):
    found = independent_axes(island_of(f"for i in range(20): {body}"))
    assert (found and {variable.name: axis for variable, axis in found.items()}) == axes


@pytest.mark.parametrize(
    ("call", "steps"),
    [
        ("np.diff(v)", ["getitem", "getitem", "subtract"]),
        ("np.std(v)", ["mean", "subtract", "multiply", "mean", "sqrt"]),
        ("np.add(a, b, out=a)", ["add", "update"]),
        ("np.diff(v, n=2)", ["diff"]),
    ],
)
def test_a_function_is_spelt_out_only_where_numpy_takes_the_same_steps(call, steps):
    nodes = island_of(f"r = {call}").graph.body.walk()
    assert [node.operation.name for node in nodes if isinstance(node.operation, Primitive)] == steps


def test_the_variables_of_a_formula_are_never_stored():
    graph = island_of("r = twice(a)").graph

    def stored():
        return [node.variable.name for node in graph.body.walk() if isinstance(node, Store)]

    assert stored() == ["x", "doubled", "r"]
    remove_dead_stores(graph)
    assert stored() == ["r"]


@pytest.mark.parametrize(
    ("text", "decision", "is_handed_over"),
    [("r = 2 * 3", "folded", False), ("r = a + 1", "numpy", False), ("r = repr(a)", "python", True)],
)
def test_a_statements_graph_says_where_it_runs(text, decision, is_handed_over):
    (statement,) = island_of(text).statements
    assert decision_without_native_code(statement) == decision
    assert needs_python(statement) is is_handed_over
