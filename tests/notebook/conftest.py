import atexit
import builtins
import dataclasses
import re
import subprocess
import sys

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import graphmagic
from graphmagic.notebook.kernelspec import install_kernel

COLOURS = re.compile(r"\x1b\[[0-9;]*m")


@pytest.fixture(scope="module", autouse=True)
def private_jupyter(tmp_path_factory):
    """Register the kernel in a scratch folder, and keep the user's own settings out."""
    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(home / "share" / "jupyter"))
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
            (home / name).mkdir()
            patch.setenv(name, str(home / name))
        for name in ("MPLBACKEND", "FORCE_COLOR", "NO_COLOR"):
            patch.delenv(name, raising=False)
        patch.setenv("COLUMNS", "120")
        install_kernel(str(home))
        yield home


@dataclasses.dataclass
class Ran:
    result: object
    out: str
    err: str
    shown: list

    @property
    def error(self):
        return self.result.error_before_exec or self.result.error_in_exec


class Shell:
    def __init__(self, ipython):
        self.ipython, self.names = ipython, ipython.user_ns

    def __call__(self, code, **options):
        captured = capture_output(display=True)
        with captured as output:
            sys.displayhook = captured.save_display_hook  # Values go through IPython's own hook, which honours `;`.
            result = self.ipython.run_cell(code, store_history=True, **options)
        shown = [each.data for each in output.outputs]
        return Ran(result, COLOURS.sub("", output.stdout), COLOURS.sub("", output.stderr), shown)

    @property
    def decisions(self):
        return {line["line"]: line["decision"] for line in graphmagic.last_report().to_dict()["lines"]}


@pytest.fixture
def shell(monkeypatch):
    """A new IPython in this process, with the extension loaded and an array `a`."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(InteractiveShell, "_instance", None)
    shell = Shell(InteractiveShell.instance(config=Config(HistoryManager=Config(enabled=False))))
    atexit.unregister(shell.ipython.atexit_operations)  # Each would collect all garbage, and delay the exit.
    shell("%load_ext graphmagic")
    shell("import numpy as np\na = np.arange(50_000.0)")
    yield shell
    assert not [name for name in vars(builtins) if name.startswith("__graphmagic")], "a cell was left running"


@pytest.fixture
def command(tmp_path):
    def run(*arguments, **options):
        return subprocess.run(
            [sys.executable, "-m", "graphmagic", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
            **options,
        )

    return run


@pytest.fixture(scope="session")
def notebook_of():
    def make(*cells, kernel="python3"):
        cells = [nbformat.v4.new_code_cell(each) if isinstance(each, str) else each for each in cells]
        spec = {"name": kernel, "display_name": kernel, "language": "python"}
        return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec})

    return make
