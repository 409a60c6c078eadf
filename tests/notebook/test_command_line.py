import json
import signal
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_raw_cell

from graphmagic.notebook.command_line import main
from graphmagic.notebook.reading import read_notebook

SLOW_LOOP = "total = 0\nfor i in range(3_000_000):\n    total += i * i % 7"


def test_run_shows_progress_output_and_reports(command, notebook_of, tmp_path):
    (folder := tmp_path / "mes données").mkdir()
    (folder / "helper.py").write_text("NAME = '[bold]</td><script>é'", encoding="utf-8")
    notebook = notebook_of(
        new_markdown_cell("# A <loop>"),
        "%load_ext graphmagic\nimport helper\nprint(helper.NAME)\nlen(open('helper.py', 'rb').read())",
        f"%%graphjit --level O2\n{SLOW_LOOP}",
        new_raw_cell("not Python"),
        new_code_cell("raise SystemError", metadata={"tags": ["skip-execution"]}),
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
        "%matplotlib inline\nimport asyncio, matplotlib.pyplot as plt\nplt.plot([await asyncio.sleep(0, total)]);",
        "print(total)",
    )
    nbformat.write(notebook, folder / "Loop.IPYNB")
    saved = (folder / "Loop.IPYNB").read_bytes()
    done = command("run", folder / "Loop.IPYNB", "--html", "page.html")
    assert (done.returncode, done.stderr) == (0, "")
    rest = done.stdout
    for text in (
        *("Cell 1 of 5", "[bold]</td><script>é\n30\n", "Cell 2 of 5", "native", "total += i * i % 7"),
        *("ZeroDivisionError", "<Figure", "Cell 5 of 5", "5999999", "Ran 5 cells"),
    ):
        rest = rest[rest.index(text) :]
    assert "\x1b" not in done.stdout
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("&lt;script&gt;é", "A &lt;loop&gt;", "native", "5999999"))
    assert "<script" not in page
    assert (folder / "Loop.IPYNB").read_bytes() == saved


def test_a_notebook_without_the_magic_is_compiled_whole_up_to_its_first_error(command, notebook_of, tmp_path):
    nbformat.write(notebook_of(SLOW_LOOP, "[][total]", "print('too ' + 'far')"), tmp_path / "plain.ipynb")
    done = command("run", "plain.ipynb", "--html", "page.html")
    assert (done.returncode, done.stderr) == (1, "graphmagic: stopped by IndexError in cell 2 of 3\n")
    assert any("native" in line and "total += i" in line for line in done.stdout.splitlines())
    assert "too far" not in done.stdout
    assert "IndexError" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_run(notebook_of, tmp_path):
    endless = "print('under ' + 'way', flush=True)\nx = 0.5\nwhile x < 2:\n    x = 3.9 * x * (1 - x)"
    nbformat.write(notebook_of(endless, "print('too ' + 'far')"), tmp_path / "endless.ipynb")
    arguments = [sys.executable, "-m", "graphmagic", "run", tmp_path / "endless.ipynb"]
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  A background job would ignore it.
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, encoding="utf-8", preexec_fn=listen) as process:
        try:
            next(line for line in process.stdout if "under way" in line)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
        assert "too far" not in process.stdout.read()


V4 = {
    "nbformat": 4,
    "nbformat_minor": 0,
    "metadata": {},
    "cells": [{"cell_type": "code", "metadata": {}, "source": ["é = 1\n", "é"], "outputs": [], "execution_count": 1}],
}
OLD_CELL = {"cell_type": "code", "language": "python", "input": "é = 1\né", "outputs": []}
V3 = {"nbformat": 3, "nbformat_minor": 0, "metadata": {"name": ""}, "worksheets": [{"cells": [OLD_CELL]}]}
TEXT = json.dumps(V4, indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").replace("\\n", "\\r\\n").encode(),
        json.dumps({**V4, "nbformat_minor": 99}).encode(),
        json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": "é = 1\né"}]}).encode(),
        json.dumps(V3).encode(),
        json.dumps({**V3, "nbformat": 2}).encode(),
    ],
    ids=["utf-8", "bom", "utf-16", "crlf", "newer minor", "bare", "version 3", "version 2"],
)
def test_ways_that_a_notebook_is_saved(tmp_path, content):
    (tmp_path / "saved.ipynb").write_bytes(content)
    assert [cell.source for cell in read_notebook(tmp_path / "saved.ipynb").cells] == ["é = 1\né"]


def test_an_old_notebook_from_windows_is_run_and_compiled(command, tmp_path):
    typed = "\r\n%%graphjit --level O2\r\ngröße = 0\r\nfor 步 in range(5):  # шаг\r\n\tgröße += 步 * 2\r\n"
    cells = [{**OLD_CELL, "input": each} for each in ("%load_ext graphmagic", typed, "print(größe * 1001)")]
    text = json.dumps({**V3, "worksheets": [{"cells": cells}]}, indent=1, ensure_ascii=False)
    (tmp_path / "old.ipynb").write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = command("run", "old.ipynb")
    assert (done.returncode, done.stderr) == (0, "")
    assert "20020" in done.stdout
    assert any("native" in line and "größe += 步 * 2" in line for line in done.stdout.splitlines())


def _refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as raised:
        main(["run", *map(str, arguments)])
    out, err = capsys.readouterr()
    assert (raised.value.code, out, err.count("\n")) == (2, "", 1)
    return err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b"import numpy as np\n", "not valid JSON"),
        (b"\x89PNG\r\n\xff\xfe", "not valid"),
        (TEXT[:-20].encode(), "not valid JSON"),
        (TEXT.encode("latin-1"), "UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1, 2]", "no list of cells"),
        (b'{"name": "package"}', "no list of cells"),
        (b'{"cells": []}', '"nbformat"'),
        (b'{"nbformat": 5, "cells": []}', "nbformat 5"),
        (b'{"nbformat": 4, "metadata": {}, "cells": [3]}', "damaged"),
        (b'{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}}]}', "damaged"),
        (json.dumps({**V4, "metadata": {"kernelspec": {"language": "R"}}}).encode(), "written in R"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_run(capsys, tmp_path, content, cause):
    (tmp_path / "bad.ipynb").write_bytes(content)
    message = _refusal(capsys, tmp_path / "bad.ipynb")
    assert "bad.ipynb" in message
    assert cause in message


def test_paths_that_cannot_be_used(capsys, tmp_path):
    notebook = tmp_path / "good.json"
    notebook.write_text(TEXT, encoding="utf-8")
    assert "cannot read" in _refusal(capsys, tmp_path / "missing.ipynb")
    assert "cannot read" in _refusal(capsys, tmp_path)
    assert "page.html" in _refusal(capsys, notebook, "--html", tmp_path / "missing" / "page.html")
    assert "over the notebook" in _refusal(capsys, notebook, "--html", notebook)
    assert "over the notebook" in _refusal(capsys, notebook, "--html", tmp_path / "other.ipynb")
    assert notebook.read_text(encoding="utf-8") == TEXT
