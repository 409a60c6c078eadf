"""A whole graph runs as Python that the front end reads again, so each primitive must survive the round trip."""

import numpy as np
import pytest
from graph_harness import compiled, traced, types_of
from parity import describe, mismatch
from rule_cases import CASES

from graphmagic.executor.python_backend.generate import generate
from graphmagic.ir.nodes import fallbacks_in
from graphmagic.primitives.table import Primitive

# Reading back may add these, and `choose` comes back as the branch that it was made from.
PLUMBING = {"field", "tuple", "to.bool", "choose"}


def primitives_in(graph):
    names = (node.operation.name for node in graph.body.walk() if isinstance(node.operation, Primitive))
    return sorted(name for name in names if name not in PLUMBING)


# An island has Python's own code compute `math.hypot`.
@pytest.mark.parametrize("case", [each for each in CASES if each.name != "math.hypot"], ids=lambda case: case.name)
def test_a_primitive_is_read_back_as_itself(case):
    random = np.random.default_rng(0)
    arguments = [make(random) for make in case.makers]
    graph = traced(case.function, types_of(arguments))
    generated = generate(graph)
    assert mismatch(describe(case.function(*arguments)), describe(generated.function(*arguments))) is None
    again = compiled(generated.function, types_of(arguments))
    assert fallbacks_in(again) == []
    assert primitives_in(again) == primitives_in(graph)
