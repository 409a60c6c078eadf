import textwrap

import pytest

from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Region, Value
from graphmagic.ir.printer import format_graph
from graphmagic.ir.types import BOOL, FLOAT, INT
from graphmagic.ir.verifier import MalformedGraph, verify
from graphmagic.primitives.inference import constant
from graphmagic.primitives.writer import GraphWriter


def test_printed_graph_has_types_regions_and_fallbacks(notebook):
    notebook.plain("a = np.ones((30, 3), np.float32)")
    trace = notebook.run("for i in range(2):\n    b = a[i] * 0.5\nrng.permuted(b)", "O0", keeps_graph=True)
    assert format_graph(trace.graph) == textwrap.dedent(
        """\
        graph cell:
          # line 1: for i in range(2):
          %0: type = load range
          for range(0, 2), 0
            body(%1: int):
              store %1, i
              # line 2: b = a[i] * 0.5
              %2: float32[30, 3] = load a
              %3: int = load i
              %4: float32[3] = getitem %2, %3
              %5: float32[3] = multiply %4, 0.5
              store %5, b
          # line 3: rng.permuted(b)
          %6: Generator = load rng
          %7: float32[3] = load b
          %8: any = python %6, %7, [unknown-call] `rng.permuted(b)`"""
    )


def use_outside_its_region(writer):
    with writer.inside(Region()) as region:
        inner = writer.apply("op.neg", writer.graph.body.parameters[0])
    writer.emit(operations.IF, [constant(True)], None, [region, Region()])
    writer.apply("op.neg", inner)


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (lambda writer: writer.apply("op.neg", Value(FLOAT)), "not defined there"),
        (use_outside_its_region, "not defined there"),
        (lambda writer: writer.emit(operations.BREAK), "outside a loop"),
        (lambda writer: writer.emit(operations.IF, [constant(1)], None, [Region(), Region()]), "not a bool"),
        (lambda writer: [writer.emit(operations.RETURN), writer.emit(operations.RETURN)], "does not end"),
    ],
)
def test_verifier_refuses(write, problem):
    graph = Graph("broken", Region([Value(INT), Value(BOOL)]))
    write(GraphWriter(graph))
    with pytest.raises(MalformedGraph, match=problem):
        verify(graph)
