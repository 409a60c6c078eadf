"""Seeded random flow graphs through the MindIR reader, and random keys through both writers."""

import random

import numpy as np
import onnxruntime
import pytest
from export_checks import assert_close, axes_for, reloaded
from mindir_by_hand import model, saved

import graphmagic
from graphmagic import Tensor
from graphmagic.executor.python_backend.generate import generate
from graphmagic.ir.types import ArrayType
from graphmagic.ir.verifier import verify_value_form


def random_blocks(chance):
    """Each block adds to x and goes on to one of two others. Going back stops at a large x, so all of them end."""
    count = chance.randint(2, 7)
    blocks = []
    for place in range(count):
        anywhere, onward = chance.randrange(count + 1), chance.randint(place + 1, count)
        blocks.append((chance.randint(1, 9), chance.choice([2, 3, 5]), anywhere, onward, chance.random() < 0.5))
    return blocks


def walk(blocks, x):
    place, total = 0, x
    while place < len(blocks):
        step, modulus, anywhere, onward, _ = blocks[place]
        x, total = x + step, (total * 3 + x) % 1009
        place = anywhere if x % modulus and x < 90 else onward
    return total


def as_functions(blocks):
    yield "main", ["x"], [("r", "@b0", "x", "x")]
    for place, (step, modulus, anywhere, onward, is_negated) in enumerate(blocks):
        nodes = [("step", step), ("modulus", modulus), ("top", 90), ("zero", 0), ("three", 3), ("prime", 1009)]
        nodes += [("y", "Add", "x", "step"), ("t1", "Mul", "total", "three"), ("t2", "Add", "t1", "x")]
        nodes += [("t", "FloorMod", "t2", "prime"), ("rest", "FloorMod", "y", "modulus"), ("low", "Less", "y", "top")]
        nodes += [("odd", "NotEqual", "rest", "zero"), ("yes", "LogicalAnd", "odd", "low"), ("no", "LogicalNot", "yes")]
        nodes += [("a", "Partial", f"b{anywhere}", "y", "t"), ("b", "Partial", f"b{onward}", "y", "t")]
        nodes += [("s", "Switch", *(("no", "b", "a") if is_negated else ("yes", "a", "b"))), ("r", "@s")]
        yield f"b{place}", ["x", "total"], nodes
    yield f"b{len(blocks)}", ["x", "total"], [("r", "Identity", "total")]


@pytest.mark.parametrize("seed", range(60))
def test_any_flow_of_tail_calls(tmp_path, seed):
    blocks = random_blocks(random.Random(seed))
    graph = graphmagic.load(saved(tmp_path, model(*as_functions(blocks)))).graph_for((ArrayType(np.dtype("f4"), (1,)),))
    verify_value_form(graph)
    function = generate(graph).function
    assert [function(np.float32([x]))[0] for x in range(12)] == [walk(blocks, x) for x in range(12)]


def random_key(chance):
    def bound():
        return chance.choice([None, chance.randint(-6, 6)])

    makers = [
        lambda: chance.randint(-3, 2),
        lambda: slice(bound(), bound(), chance.choice([None, 2, -1, -2])),
        lambda: slice(None),
        lambda: chance.sample([0, 1, -1], 2),
    ]
    items = [chance.choice(makers)() for _ in range(chance.randint(1, 3))]
    for extra in None, ...:
        if chance.random() < 0.3:
            items.insert(chance.randint(0, len(items)), extra)
    return tuple(items)


@pytest.mark.parametrize("seed", range(40))
def test_any_key(tmp_path, seed):
    key, x = random_key(random.Random(seed)), np.arange(60.0).reshape(3, 4, 5)

    def read_and_write(x):
        changed = x.copy()
        changed[key] = -x[key]
        return x[key], changed

    axes = axes_for("dynamic" if seed % 2 else "static", [x])
    assert_close(reloaded(tmp_path, read_and_write, x, dynamic_axes=axes)(Tensor(x)), read_and_write(x))
    graphmagic.export(read_and_write, x, file_name=tmp_path / "net", file_format="ONNX", dynamic_axes=axes)
    assert_close(onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x}), read_and_write(x))
