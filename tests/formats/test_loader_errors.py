import pickle

import numpy as np
import pytest
from export_checks import FIXTURES, cell_of
from mindir_by_hand import model, saved

from graphmagic import FormatError, Tensor, load
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.schema import OWN_VERSION, OWN_VERSION_KEY, ModelMessage
from graphmagic.ir.printer import format_graph
from graphmagic.ir.types import ArrayType

PERCEPTRON = (FIXTURES / "mindspore" / "perceptron.mindir").read_bytes()
ONE = Tensor(np.ones(1, np.float32))


def refusal(folder, content):
    path = folder / "net.mindir"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    with pytest.raises(FormatError, match=r"cannot load 'net\.mindir'") as caught:
        load(path)
    return str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"x,y\r\n1,2\r\n", "not MindIR"),
        (pickle.dumps([1]), "a pickle"),
        (b"\x08\x08\x12\x0agraphmagic", "an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ((FIXTURES / "mindspore" / "loop.npz").read_bytes(), "a zip archive"),
    ],
    ids=["empty", "text", "pickle", "onnx", "lfs", "zip"],
)
def test_a_foreign_file_is_named(tmp_path, content, cause):
    assert cause in refusal(tmp_path, content)


def test_every_truncation_is_refused(tmp_path):
    for length in [*range(3, len(PERCEPTRON), 13), *range(len(PERCEPTRON) - 60, len(PERCEPTRON))]:
        assert "truncated" in refusal(tmp_path, PERCEPTRON[:length])


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    newer = ModelMessage.FromString(PERCEPTRON)
    newer.mind_ir_version = 4
    assert "too new: it is MindIR version 4" in refusal(tmp_path, newer)
    newer = ModelMessage.FromString(PERCEPTRON)
    newer.user_info.add(key=OWN_VERSION_KEY, value=str(OWN_VERSION + 1))
    assert "Upgrade graphmagic" in refusal(tmp_path, newer)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with open(tmp_path / "big.mindir", "wb") as file:
        file.truncate(limits.LARGEST_FILE + 1)
    with pytest.raises(FormatError, match="too large: it takes 1,073,741,825 bytes"):
        load(tmp_path / "big.mindir")


def test_too_many_nodes_or_functions_are_refused(tmp_path):
    empty_node, empty_function = b"\x3a\x02\x0a\x00", b"\x42\x00"
    assert "nodes, and the limit is" in refusal(tmp_path, PERCEPTRON + empty_node * limits.MOST_NODES)
    assert "functions, and the limit is" in refusal(tmp_path, PERCEPTRON + empty_function * (limits.MOST_FUNCTIONS + 1))


def test_fields_are_counted_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_FIELDS", 1000)
    message = ModelMessage.FromString(PERCEPTRON)
    assert len(load(saved(tmp_path, message)).weights) == 4
    message.graph.node[0].attribute[0].values.add().ints.extend(range(1000))
    assert "more than 1,000 protobuf fields" in refusal(tmp_path, message)
    assert "truncated" in refusal(tmp_path, PERCEPTRON[:3000])


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.mindir"):
        load(tmp_path / "absent.mindir")
    with pytest.raises(FormatError, match="not a regular file"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weight: weight.dims.append(10**9), "has 128 bytes"),
        (lambda weight: weight.dims.extend([1] * 40), "42 axes"),
        (lambda weight: setattr(weight, "data_type", 16), "bfloat16"),
        (lambda weight: setattr(weight, "external_data", b"\x0a\x05other"), "in other files"),
        (lambda weight: setattr(weight, "compression_type", 3), "compressed"),
        (lambda weight: setattr(weight, "ref_key", "first.bias"), "two parameters have one name"),
    ],
)
def test_a_bad_parameter_is_named(tmp_path, change, cause):
    message = ModelMessage.FromString(PERCEPTRON)
    change(message.graph.parameter[0])
    assert cause in refusal(tmp_path, message)


def test_all_unknown_operators_are_listed(tmp_path):
    message = model(("main", ["x"], [("a", "PyExecute", "x"), ("b", "Custom", "a")]))
    assert "does not have: 'Custom', 'PyExecute'" in refusal(tmp_path, message)


def test_no_name_from_the_file_reaches_the_graph(tmp_path):
    name = "x); print('ran') #\n\x1b[31m"
    path = saved(tmp_path, model((name + "main", [name], [(name + "1", "Neg", name)])))
    assert cell_of(path)(ONE).asnumpy() == -1
    assert "ran" not in format_graph(load(path).graph_for((ArrayType(np.dtype("float32"), (1,)),)))
    assert "\x1b" not in refusal(tmp_path, model(("main", ["x"], [("y", "Neg", name)])))


def doubling_calls():
    return [(f"f{n}", ["x"], [("a", f"@f{n + 1}", "x"), ("b", f"@f{n + 1}", "a")]) for n in range(40)]


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([*doubling_calls(), ("f40", ["x"], [("y", "Neg", "x")])], "too many nodes"),
        ([("main", ["t0"], [(f"t{n + 1}", "MakeTuple", f"t{n}", f"t{n}") for n in range(60)])], "too many nodes"),
        ([("main", ["t0"], [(f"t{n + 1}", "MakeTuple", f"t{n}") for n in range(5000)])], "nest too deeply"),
        ([("main", ["x"], [("n0", 3), *((f"n{n + 1}", "ScalarMul", f"n{n}", f"n{n}") for n in range(60))])], "64 bits"),
        ([("main", ["x"], [("a", 0), ("n", 10**12), ("y", "Split", "x", "a", "n")])], "too many nodes"),
        ([("main", ["x"], [("y", "@main", "x")])], "never returns"),
        ([("main", ["x"], [("y", "@main", "x"), ("z", "Neg", "y")])], "never returns"),
        ([("main", ["x"], [("y", "Neg", "z"), ("z", "Neg", "y")])], "'z' is used where it is not defined"),
        ([("main", ["x"], [("y", "@x", "x")])], "not a function"),
        ([("main", ["x"], [("s", (2, 2)), ("y", "Reshape", "x", "s")])], "Reshape cannot take (float32[1], tuple)"),
    ],
    ids=["calls", "wide", "deep", "squares", "split", "spins", "recurses", "cycle", "tensor", "shape"],
)
def test_a_small_file_cannot_make_much_work(tmp_path, functions, cause):
    assert cause in refusal(tmp_path, model(*functions))


def test_a_large_array_is_not_made_while_loading(tmp_path):
    nodes = [("a", 0), ("b", 10**12), ("c", 1), ("range", "Range", "a", "b", "c"), ("n", (10**12,))]
    nodes += [("tiled", "Tile", "x", "n"), ("both", "MakeTuple", "range", "tiled")]
    graph = load(saved(tmp_path, model(("main", ["x"], nodes)))).graph_for((ArrayType(np.dtype("float32"), (1,)),))
    assert str(graph.body.nodes[-1].inputs[0].type) == "tuple[int64[1000000000000], float32[1000000000000]]"


def test_wrong_inputs_are_named():
    cell = cell_of(FIXTURES / "mindspore" / "perceptron.mindir")
    with pytest.raises(TypeError, match="takes 1 inputs, not 2"):
        cell(ONE, ONE)
    with pytest.raises(TypeError, match="input 0 of the loaded graph must be a Tensor of dtype float32, not float64"):
        cell(Tensor(np.ones((5, 4))))
    with pytest.raises(ValueError, match=r"MatMul cannot take \(float32\[5, 3\]"):
        cell(Tensor(np.ones((5, 3), np.float32)))
