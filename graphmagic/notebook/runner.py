"""Runs a notebook's cells in this process, and shows their output and reports in the terminal."""

import contextlib
import os
import re
import sys
from time import perf_counter
from typing import Any, TextIO

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from rich.console import Console
from rich.markdown import Markdown
from rich.rule import Rule
from rich.syntax import Syntax
from rich.text import Text
from traitlets.config import Config

from graphmagic.notebook.extension import load_ipython_extension, session_of
from graphmagic.notebook.flags import Flags
from graphmagic.notebook.kernelspec import NAME
from graphmagic.notebook.reading import Cell, Notebook
from graphmagic.report import Report
from graphmagic.report.page import Section, html_page

_REPORT = "application/x-graphmagic-report"
_USES_MAGIC = re.compile(r"^\s*(%%graphjit\b|%graphjit\s+on\b)", re.MULTILINE)
_HEADING = re.compile(r"^#+ +(.+)", re.MULTILINE)


class _Tee:
    """A stream that also keeps what is written to it."""

    def __init__(self, stream: TextIO, kept: list[str]) -> None:
        self._stream, self._kept = stream, kept

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._kept.append(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Publisher(DisplayPublisher):
    def publish(self, data: dict[str, object], *_: object, **__: object) -> None:  # type: ignore[override]
        self.shell.runner.show(data)  # type: ignore[union-attr]

    def clear_output(self, wait: bool = False) -> None:
        """What a terminal has shown stays."""


class _ValueHook(DisplayHook):
    def write_output_prompt(self) -> None:
        """The cell's heading already has its number."""

    def write_format_data(self, format_dict: dict[str, object], md_dict: object = None) -> None:
        self.shell.runner.show(format_dict)  # type: ignore[union-attr]


class _Shell(InteractiveShell):
    runner: "Runner"

    def enable_gui(self, gui: str | None = None) -> None:
        """Lets `%matplotlib` work. No window waits for a person here, so no event loop is needed."""

    def ask_exit(self) -> None:
        raise SystemExit


class Runner:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.console = Console(file=sys.stdout, force_jupyter=False, markup=False, highlight=False, emoji=False)
        self._has_colour = self.console.color_system is not None and not self.console.no_color
        self._sections: list[Section] = []
        self._output: list[str] = []
        self._reports: list[str] = []
        # A notebook that never asks for the compiler was given to this command in order to have it.
        self._compiles_all = notebook.kernel_name == NAME or not any(
            cell.is_code and _USES_MAGIC.search(cell.source) for cell in notebook.cells
        )

    def run(self) -> int:
        """Run as Jupyter would, in the notebook's folder, up to the first error. Return the exit status."""
        os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
        with (
            contextlib.chdir(self.notebook.path.absolute().parent),
            contextlib.redirect_stdout(_Tee(sys.stdout, self._output)),  # type: ignore[type-var]
            contextlib.redirect_stderr(_Tee(sys.stderr, self._output)),  # type: ignore[type-var]
        ):
            sys.path.insert(0, os.getcwd())
            return self._run_cells(self._start_shell())

    def page(self) -> str:
        return html_page(self.notebook.path.name, self._sections)

    def show(self, data: dict[str, Any]) -> None:
        if _REPORT in data:
            self._reports.append(data[_REPORT])
            print(data["text/plain"], file=self.console.file, flush=True)
        elif "text/plain" in data:
            print(data["text/plain"], flush=True)

    def _start_shell(self) -> InteractiveShell:
        shell = _Shell.instance(
            config=Config(HistoryManager=Config(enabled=False)),
            display_pub_class=_Publisher,
            displayhook_class=_ValueHook,
            colors="neutral" if self._has_colour else "nocolor",
        )
        shell.runner = self
        shell.display_formatter.mimebundle_formatter.for_type(Report, self._format_report)  # type: ignore[union-attr]
        load_ipython_extension(shell)
        session = session_of(shell)
        session.automatic, session.folds_reports = Flags() if self._compiles_all else None, False
        return shell

    def _format_report(self, report: Report, **_: object) -> dict[str, str]:
        text = report.to_text(width=self.console.width, colour=self._has_colour)
        return {"text/plain": text.rstrip("\n"), _REPORT: report.to_html()}

    def _run_cells(self, shell: InteractiveShell) -> int:
        started, number, topic = perf_counter(), 0, ""
        total = sum(cell.is_code for cell in self.notebook.cells)
        for cell in self.notebook.cells:
            if not cell.is_code:
                self.console.print("", Markdown(cell.source, hyperlinks=False))
                topic = ["", *_HEADING.findall(cell.source)][-1] or topic
                continue
            number += 1
            self._announce(cell, f"Cell {number} of {total}")
            error = self._run_cell(shell, cell, f"Cell {number}: {topic}" if topic else f"Cell {number}")
            topic = ""
            is_interrupt = isinstance(error, KeyboardInterrupt)
            if error is not None and (is_interrupt or not cell.may_raise):
                print(f"graphmagic: stopped by {type(error).__name__} in cell {number} of {total}", file=sys.stderr)
                return 130 if is_interrupt else 1
        self.console.print(f"\nRan {total} {'cell' if total == 1 else 'cells'} in {perf_counter() - started:.1f} s.")
        return 0

    def _announce(self, cell: Cell, progress: str) -> None:
        self.console.print("", Rule(Text(progress, "bold"), align="left", style="dim"))
        source = cell.source.strip("\n")
        if source.startswith("%%graphjit") and not cell.may_raise and "--quiet" not in source:
            source = source.partition("\n")[0]  # The report lists the rest.
        self.console.print(Syntax(source, "python", theme="ansi_dark", background_color="default", word_wrap=True))

    def _run_cell(self, shell: InteractiveShell, cell: Cell, heading: str) -> BaseException | None:
        self._output.clear()
        self._reports.clear()
        result = shell.run_cell(cell.source, store_history=True)
        sys.stdout.flush()
        self._sections.append(Section(heading, cell.source, "".join(self._output), "".join(self._reports)))
        return result.error_before_exec if result.error_before_exec is not None else result.error_in_exec
