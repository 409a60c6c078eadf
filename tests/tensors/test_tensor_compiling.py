"""When graphs are built, what falls back, and what the strict level and annotations make of that."""

import concurrent.futures
import gc
import importlib.util
import pathlib
import pickle
import re
import traceback
import weakref

import numpy as np
import pytest

import graphmagic as gm
from graphmagic import Tensor, nn, ops
from graphmagic.ir import operations
from graphmagic.ir.nodes import all_nodes, graphs_of


@gm.jit
def count_up(x, limit):
    size = ops.shape(x)
    while x < limit:
        x = x + 1
    return x, size


def test_a_tensor_loop_is_native_and_a_shape_is_folded(decisions):
    assert count_up(Tensor(0.0), Tensor(1000)) == (1000, ())
    found = decisions()
    assert (found["while x < limit:"], found["x = x + 1"], found["size = ops.shape(x)"]) == (
        "native",
        "native",
        "folded",
    )


def test_only_the_lines_that_ran_are_reported(decisions):
    @gm.jit
    def pick(x):
        if x > 0:
            return x * 2
        return x * 3

    pick(Tensor(-1))
    assert decisions() == {"if x > 0:": "numpy", "return x * 3": "numpy"}


def detour(x, dtype):
    y = Tensor(x.asnumpy().astype(dtype))
    z = ops.tanh(y) * 2 + y
    return z


def test_the_code_after_a_fallback_is_compiled_for_each_type(decisions):
    compiled = gm.jit(detour, "O1")
    for dtype in gm.float32, gm.float64:
        assert compiled(Tensor([1.0, 2.0]), dtype).tolist() == detour(Tensor([1.0, 2.0]), dtype).tolist()
        assert list(decisions().values())[:2] == ["python", "native"]
        first, second = gm.last_report().to_dict()["lines"][:2]
        assert (first["types"], second["types"]) == ({"y": f"{dtype}[2]"}, {"z": f"{dtype}[2]"})
        assert first["reason_id"] == "leaves-the-graph"


def test_only_pure_calls_are_folded(tmp_path):
    @gm.jit
    def noisy(x, path):
        np.save(path, np.arange(2))
        return x + np.random.rand()

    assert len({noisy(Tensor(0.0), str(tmp_path / "a")).item() for _ in range(4)}) == 4
    (tmp_path / "a.npy").unlink()
    noisy(Tensor(0.0), str(tmp_path / "a"))
    assert (tmp_path / "a.npy").exists()


calls = 0


@gm.jit
def counted(x):
    global calls
    before = x + calls
    calls += 1
    return before, x + calls


def test_a_global_that_a_fallback_changes_is_read_again():
    first = calls
    assert [counted(Tensor(0)) for _ in range(6)] == [(first + i, first + i + 1) for i in range(6)]


@gm.jit
def failing(x, n):
    if n == 0:
        raise KeyError(f"got {x.shape} and {n}")
    if n == 1:
        return x + Tensor([1, 2, 3])
    if n == 2:
        late = x
    return late[n * 4]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("n", "error", "text", "line"),
    [
        (0, KeyError, r"got \(2,\) and 0", "raise"),
        (1, ValueError, "broadcast", "return x"),
        (2, IndexError, "index 8 is out of bounds", "return late"),
        (3, UnboundLocalError, "'late'", "return late"),
    ],
)
def test_errors_are_pythons_and_only_come_from_the_branch_that_runs(n, error, text, line, strict):
    gm.set_context(jit_syntax_level=gm.STRICT if strict else gm.LAX)
    with pytest.raises(error, match=text) as caught:
        failing(Tensor([1, 2]), Tensor(n))
    own = [each for each in traceback.extract_tb(caught.tb) if each.filename == __file__]
    assert own[-1].line.startswith(line)


@pytest.mark.parametrize("how", ["environment", "context", "fullgraph", "config"])
def test_strict_refuses_a_fallback(how, monkeypatch):
    gm.jit(detour)(Tensor([1.0]), gm.float32)
    options = {"fullgraph": {"fullgraph": True}, "config": {"jit_config": gm.JitConfig(jit_syntax_level="STRICT")}}
    if how == "environment":
        monkeypatch.setenv("MS_DEV_JIT_SYNTAX_LEVEL", "0")
    gm.set_context(jit_syntax_level=gm.STRICT if how == "context" else gm.LAX)
    with pytest.raises(gm.FallbackError, match=r"x\.asnumpy\(\)"):
        gm.jit(detour, **options.get(how, {}))(Tensor([1.0]), gm.float32)


def annotated(tmp_path, comment, value="Tensor(x.asnumpy())", above=True):
    lines = [f"    {comment}", f"    y = {value}"] if above else [f"    y = {value}  {comment}"]
    path = tmp_path / "annotated.py"
    path.write_bytes(
        "\r\n".join(["from graphmagic import Tensor", "def f(x, kind):", *lines, "    return y\n"]).encode()
    )
    spec = importlib.util.spec_from_file_location("annotated", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


@pytest.mark.parametrize("above", [True, False])
@pytest.mark.parametrize(
    ("claim", "value", "holds"),
    [
        ("tensor_type", "Tensor(x.asnumpy())", True),
        ("tensor_type", "x.asnumpy().tolist()", False),
        ("tensor_type[float32]", "Tensor(x.asnumpy())", True),
        ("tensor_type[int32]", "Tensor(x.asnumpy())", False),
        ("tensor_type[float32]", "x * 2", True),
        ("tensor_type[int32]", "x * 2", False),
        ("tensor_type[{kind}]", "Tensor(x.asnumpy(), kind)", True),
        ("tensor_type[{kind}]", "Tensor(x.asnumpy())", False),
        ("list_[float32]", "x.asnumpy().tolist()", True),
        ("tuple_[float32]", "x.asnumpy().tolist()", False),
        ("tuple_[int32]", "x.asnumpy().shape", True),
        ("int32", "len(x.asnumpy())", True),
        ("float", "len(x.asnumpy())", False),
        ("bool_", "x.asnumpy().any()", True),
    ],
)
def test_an_annotation_is_checked_and_never_changes_a_result(tmp_path, claim, value, holds, above, described):
    function = annotated(tmp_path, f"# @jit.typing: () -> {claim}", value, above)
    arguments = Tensor([1.5]), gm.int32
    assert described(gm.jit(function)(*arguments)) == described(function(*arguments))
    from graphmagic.executor.trace import latest

    (note,) = [step.types["y"] for step in latest.trace.steps.values() if "y" in step.types]
    assert (note.origin, note.stated) == ("annotated", None if holds else claim.replace("{kind}", "int32"))


def test_a_wrong_annotation_is_an_error_under_strict(tmp_path):
    function = gm.jit(annotated(tmp_path, "# @jit.typing: () -> tensor_type[int32]", "x * 2"), fullgraph=True)
    with pytest.raises(gm.WrongAnnotation, match=r"states tensor_type\[int32\], but the value is float32\[1\]"):
        function(Tensor([1.5]), None)


@pytest.mark.parametrize(
    "text",
    [
        "",
        ": tensor_type",
        ": () -> tensor",
        ": () -> tensor_type[f32]",
        ": () -> int32[int]",
        ": () -> tensor_type[{x}]",
    ],
)
def test_a_malformed_annotation_shows_the_forms(tmp_path, text):
    with pytest.raises(gm.AnnotationError, match=r"tensor_type\[\{variable\}\]") as caught:
        gm.jit(annotated(tmp_path, f"# @jit.typing{text}"))(Tensor([1.5]), None)
    assert caught.value.lineno == 3


@pytest.mark.parametrize("comment", ["# No @jit.typing", "# @jit.typing: side_effect", "'# @jit.typing: text'"])
def test_other_comments_claim_nothing(tmp_path, comment):
    assert gm.jit(annotated(tmp_path, comment))(Tensor([1.5]), None).tolist() == [1.5]


class RowMeans(nn.Cell):
    def construct(self, x):
        return x.sum(-1) / x.shape[-1], x.shape


def test_one_graph_serves_every_declared_size(builds):
    gm.set_context(mode=gm.GRAPH_MODE)
    net = RowMeans()
    net.set_inputs(Tensor(shape=[None, None], dtype=gm.float32))
    for shape in (2, 3), (1, 5), (0, 1), (9, 1):
        means, seen = net(ops.ones(shape))
        assert (means.tolist(), seen) == ([1] * shape[0], shape)
    assert len(builds) == 1
    net.set_inputs(Tensor(shape=None, dtype=gm.float32))
    assert [net(ops.ones(shape))[1] for shape in [(2,), (3,), (1, 2, 3)]] == [(2,), (3,), (1, 2, 3)]
    assert len(builds) == 3  # One for each rank.


def test_inputs_must_fit_their_declaration(mode):
    net = RowMeans()
    net.set_inputs(Tensor(shape=[None, 3], dtype=gm.float32))
    with pytest.raises(ValueError, match=r"shape \(-1, 3\)"):
        net(ops.ones((2, 4)))
    with pytest.raises(TypeError, match="float32, but is int32"):
        net(ops.ones((2, 3), gm.int32))


def test_one_graph_serves_every_mutable_value(builds, decisions):
    @gm.jit
    def total(x, numbers, shape, scale):
        for number in numbers:
            x = x + number * scale
        return x.reshape(shape), len(numbers), numbers[-1], numbers * 2

    for numbers, shape, scale in [((1, 2), (2, 3), 1.0), ((4,), (6, 1), 2.0), ((1, 1, 5), (3, 2), 0.5)]:
        x, *rest = total(ops.zeros(6), gm.mutable(numbers, True), gm.mutable(shape), gm.mutable(scale))
        assert (x.shape, x[0, 0], rest) == (shape, sum(numbers) * scale, [len(numbers), numbers[-1], numbers * 2])
    assert len(builds) == 1 and "python" not in decisions().values()


def test_numbers_and_sizes_that_keep_changing_become_inputs(builds):
    scale = gm.jit(lambda x, factor, axis: (x * factor).sum(axis))
    for size in range(2, 20):
        assert scale(ops.ones((size, size + 1)), size, size % 2).tolist()[0] == size * (size + size % 2)
    assert len(builds) <= 6


def block_class(decorate):
    class Block(nn.Cell):
        @decorate
        def __init__(self, slope=0.1):
            super().__init__()
            self.dense, self.activation = nn.Dense(3, 3), nn.LeakyReLU(slope)

        def construct(self, x):
            return x + self.activation(self.dense(x))

    return Block


def test_equal_lazy_blocks_share_one_subgraph(builds):
    block = block_class(gm.lazy_inline)
    net, x = nn.SequentialCell([block(), block(), block(0.5), block()]), ops.randn(4, 3)
    expected = net(x).tolist()
    gm.set_context(mode=gm.GRAPH_MODE)
    assert net(x).tolist() == expected
    (built,) = builds
    assert sum(node.operation is operations.CALL for node in all_nodes(built.graph)) == 4
    assert len(graphs_of(built.graph)) == 3
    net[3].activation.alpha = 0.9
    assert net(x).tolist() != expected


def test_lazy_blocks_have_their_own_gradients():
    found = []
    for decorate in gm.lazy_inline, lambda init: init:
        gm.set_seed(1)
        block = block_class(decorate)
        net = nn.SequentialCell([block() for _ in range(3)])
        found.append(gm.grad(net, None, net.trainable_params())(ops.randn(4, 3)))
    for shared, inlined in zip(*found, strict=True):
        np.testing.assert_allclose(shared, inlined, rtol=1e-5)


def test_a_graph_keeps_no_cell_or_tensor_alive():
    gm.set_context(mode=gm.GRAPH_MODE)
    net, x = nn.SequentialCell(nn.Dense(2, 2), nn.ReLU()), ops.ones((1, 2))
    net(x)
    references = [weakref.ref(each) for each in (net, net[0].weight, x)]
    del net, x
    gc.collect()
    assert [each() for each in references] == [None] * 3


@gm.jit
def on_arrays(a):
    return a * 0.5 + 1


def test_arrays_keep_numpys_rules_and_jit_pickles():
    assert on_arrays(np.arange(2, dtype=np.int32)).dtype == np.float64
    assert on_arrays(Tensor([0, 1], gm.int32)).dtype == np.float32
    assert pickle.loads(pickle.dumps(on_arrays)) is on_arrays
    assert pickle.loads(pickle.dumps(gm.jit(detour, "O0")))(Tensor([0.0]), gm.float32).tolist() == [0]
    local = gm.jit(lambda a: a + 1)
    assert pickle.loads(pytest.importorskip("cloudpickle").dumps(local))(np.zeros(1)) == 1


def test_threads_share_a_function():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: count_up(Tensor(0), Tensor(n))[0] + on_arrays(Tensor(n)), range(60))
        assert [each.item() for each in results] == [1.5 * n + 1 for n in range(60)]


def test_jit_as_a_method_and_explain():
    class Net(nn.Cell):
        @gm.jit
        def construct(self, x):
            return x * 2

    assert Net()(Tensor(2)) == 4
    for callee, arguments in (RowMeans(), [ops.ones(2)]), (detour, [ops.ones(2), gm.float32]), (Net(), [Tensor(1)]):
        assert "numpy" in [line["decision"] for line in gm.explain(callee, *arguments).to_dict()["lines"]]


def test_a_function_without_source_runs_in_python():
    assert gm.jit(eval("lambda x: x + 1"))(Tensor(1)) == 2
    with pytest.raises(gm.FallbackError, match="no-source"):
        gm.jit(eval("lambda x: x + 1"), fullgraph=True)(Tensor(1))


def test_a_cell_of_an_installed_package_is_compiled(tmp_path, monkeypatch, decisions):
    (folder := tmp_path / "site-packages").mkdir()
    lines = ["from graphmagic import nn, ops", "def helper(x):", "    return ops.exp(x)", "class Net(nn.Cell):"]
    (folder / "installed_net.py").write_text(
        "\n".join([*lines, "    def construct(self, x):", "        return helper(x)\n"])
    )
    monkeypatch.syspath_prepend(folder)
    gm.set_context(mode=gm.GRAPH_MODE, jit_syntax_level=gm.STRICT)
    assert importlib.import_module("installed_net").Net()(Tensor(0.0)) == 1
    assert decisions()["return ops.exp(x)"] == "numpy"


def test_strict_refuses_try():
    def careful(x):
        try:
            return x + 1
        except TypeError:
            return x

    with pytest.raises(gm.FallbackError, match="try"):
        gm.jit(careful, fullgraph=True)(Tensor(1))


@pytest.mark.parametrize("level", ["auto", "O0", "O2"])
def test_calls_that_are_not_recorded_give_the_same_values(level):
    looped, plain = gm.jit(count_up.function, level), gm.jit(lambda x: x * 2 if x > 0 else x, level)
    for n in range(-20, 60):
        assert (looped(Tensor(0), Tensor(n))[0], plain(Tensor(n))) == (max(n, 0), max(n, 2 * n))


def test_the_manual_lists_every_public_name():
    pages = (pathlib.Path(__file__).parents[2] / "docs").glob("tensor*.md")
    manual = {word for page in pages for word in re.findall(r"\w+", page.read_text("utf-8"))}
    own = [name for name, home in gm._NAMES.items() if home.startswith("tensors")]
    methods = [name for cls in (Tensor, gm.Parameter, nn.Cell) for name in vars(cls) if not name.startswith("_")]
    assert {*own, *nn.__all__, *ops.__all__, *methods} - manual == set()


def test_a_warm_native_loop_still_warns_and_raises():
    @gm.jit
    def grow(x, table, steps):
        for i in range(steps):
            x = x * table[i]
        return x

    table = Tensor([2.0, 3.0, 1e38])
    assert [grow(Tensor(1.0), table, Tensor(2)) for _ in range(3)] == [6] * 3
    with pytest.warns(RuntimeWarning, match="overflow") as caught:
        assert grow(Tensor(1.0), table, Tensor(3)) == np.inf
    assert len(caught) == 1
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        grow(Tensor(0.0), table, Tensor(4))
    assert grow(Tensor(2.0), table, Tensor(2)) == 12


def test_a_jit_cell_pickles():
    net = nn.Dense(2, 1)
    assert pickle.loads(pickle.dumps(gm.jit(net)))(ops.ones(2)) == net(ops.ones(2))
