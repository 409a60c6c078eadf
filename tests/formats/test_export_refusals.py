import os
import random
import runpy

import numpy as np
import pytest
from export_cases import X, branches, counted_loop, with_missing_operations
from export_nets import Counter, Recursion, floats

import graphmagic
from graphmagic import ExportError, Tensor, export
from graphmagic.formats.mindir import limits

FORMATS = ["MINDIR", "ONNX"]


def refused_lines(folder, file_format, net, *inputs):
    with pytest.raises(ExportError) as caught:
        export(net, *inputs, file_name=folder / "new" / "net", file_format=file_format)
    assert not list(folder.iterdir())
    lines = [span.source.line(span.line).strip() for span, _ in caught.value.problems]
    assert all(line in str(caught.value) for line in lines)
    return list(dict.fromkeys(lines)), str(caught.value)


def with_everything_wrong(x):
    print(x)
    y = np.nextafter(x, 2 * x)
    if x.sum() > 100:
        raise ValueError("too large")
    return y + random.random()


@pytest.mark.parametrize("file_format", FORMATS)
def test_fallbacks_and_missing_operations_are_listed_together(tmp_path, file_format, capsys):
    lines, message = refused_lines(tmp_path, file_format, with_everything_wrong, X)
    assert lines == [
        "print(x)",
        "y = np.nextafter(x, 2 * x)",
        'raise ValueError("too large")',
        "return y + random.random()",
    ]
    assert "no operation for `nextafter`" in message
    assert not capsys.readouterr().out


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_line_with_a_missing_operation_is_listed(tmp_path, file_format):
    lines, _ = refused_lines(tmp_path, file_format, with_missing_operations, X, graphmagic.mutable(2))
    assert lines == ["assert x.sum() < 100", "y = np.spacing(x) + 1", "y = np.nextafter(y, x)", "return y[::step]"]


def test_what_only_onnx_lacks(tmp_path):
    def doubled(z):
        return z * 2

    lines, message = refused_lines(tmp_path, "ONNX", Recursion(), floats(1), Tensor(2))
    assert lines == ["return x * power(x, n - 1)"]
    assert "no recursion" in message
    assert "cannot change the Parameter total" in refused_lines(tmp_path, "ONNX", Counter(), floats(1, 2))[1]
    assert "no Mul for complex128" in refused_lines(tmp_path, "ONNX", doubled, np.ones(2, complex))[1]


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_function_must_leave_its_input_alone_and_give_a_result(tmp_path, file_format):
    def clearing(x):
        x[0] = 0
        return x

    def silent(x):
        x + 1

    assert refused_lines(tmp_path, file_format, clearing, X.copy())[0] == ["x[0] = 0"]
    assert "result" in refused_lines(tmp_path, file_format, silent, X)[1]


def test_a_tuple_of_any_length_is_not_taken_for_a_tensor(tmp_path):
    def doubled(items):
        return (items + items)[0]

    items = graphmagic.mutable((floats(1), floats(2)), dynamic_len=True)
    assert refused_lines(tmp_path, "MINDIR", doubled, items)[0] == ["return (items + items)[0]"]


def test_what_would_not_load_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DEEPEST_NESTING", 1)
    assert "nest more than 1 deep" in refused_lines(tmp_path, "MINDIR", branches, X, X)[1]


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="MINDIR or ONNX, not 'AIR'"):
        export(counted_loop, X, file_name=tmp_path / "net", file_format="AIR")
    with pytest.raises(ValueError, match="names no file"):
        export(counted_loop, X, file_name=f"{tmp_path}{os.sep}")
    with pytest.raises(TypeError, match="a Cell or a function"):
        export(X, file_name=tmp_path / "net")
    with pytest.raises(TypeError, match="'y'"):
        export(branches, X, file_name=tmp_path / "net")
    with pytest.raises(ValueError, match="'z', which is not an array among the inputs: x"):
        export(counted_loop, X, file_name=tmp_path / "net", dynamic_axes={"z": [0]})
    with pytest.raises(ValueError, match="axis 2 is out of bounds"):
        export(counted_loop, X, file_name=tmp_path / "net", dynamic_axes={"x": [2]})
    with pytest.raises(TypeError, match="mixes inputs and constants"):
        export(lambda pair: pair[0] * pair[1], (X, 2), file_name=tmp_path / "net")
    with pytest.raises(TypeError, match="what `load` gives"):
        graphmagic.nn.GraphCell("net.mindir")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, file_format, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    export(counted_loop, X, file_name=tmp_path / "net", file_format=file_format)
    (path,) = tmp_path.iterdir()
    earlier = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        export(branches, X, X, file_name=tmp_path / "net", file_format=file_format)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == earlier


def test_replacing_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.mindir", tmp_path / "link.mindir"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    export(counted_loop, X, file_name=link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert "1 inputs" in repr(graphmagic.load(real))


@pytest.mark.parametrize(("file_format", "branches"), [("ONNX", 34), ("MINDIR", 60)])
def test_a_long_chain_of_elif_is_refused(tmp_path, file_format, branches):
    tests = "".join(f"    {'el' * bool(n)}if x[0] < {n}:\n        x = x + {n}\n" for n in range(branches))
    (tmp_path / "chain.py").write_text(f"def chain(x):\n{tests}    return x\n")
    with pytest.raises(graphmagic.ExportError, match="nest"):
        chain = runpy.run_path(tmp_path / "chain.py")["chain"]
        graphmagic.export(chain, np.ones(1), file_name=tmp_path / "net", file_format=file_format)


@pytest.mark.parametrize("file_format", ["ONNX", "MINDIR"])
def test_a_parameter_of_2_gib_is_refused(tmp_path, file_format):
    weight = graphmagic.Parameter(0.0)
    weight._data = np.broadcast_to(np.float32(0), 2**29)
    with pytest.raises(graphmagic.ExportError, match=r"2 GiB|too large"):
        graphmagic.export(
            lambda x: x * weight, graphmagic.Tensor(1.0), file_name=tmp_path / "n", file_format=file_format
        )


def with_library_calls_on_constants(x):
    across, _ = np.meshgrid([1.0, 2.0, 3.0], np.arange(2.0))
    spread = np.cov([1.0, 3.0], [2.0, 5.0]).sum() + np.corrcoef([1.0, 3.0], [2.0, 5.0])[0, 1]
    counts = np.histogram(np.arange(9.0), np.arange(3.0))[0]
    return (
        x * across + np.unique(np.arange(4) % 2).sum() + spread + counts.sum() + np.linalg.cholesky(4 * np.eye(2))[0, 0]
    )


def test_what_no_format_has_is_not_refused_on_constants(tmp_path):
    x = Tensor(np.ones(3))
    export(with_library_calls_on_constants, x, file_name=tmp_path / "net", file_format="MINDIR")
    loaded = graphmagic.nn.GraphCell(graphmagic.load(tmp_path / "net.mindir"))
    np.testing.assert_allclose(loaded(x).asnumpy(), with_library_calls_on_constants(np.ones(3)))
