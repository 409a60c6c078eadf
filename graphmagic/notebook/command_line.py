"""The `graphmagic` command."""

import argparse
import io
import os
import sys
from pathlib import Path
from typing import NoReturn


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "run":
            return _run(options.notebook, options.html)
        return _install_kernel(options.prefix)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphmagic",
        description="Run NumPy notebook cells on fused native kernels, with the same answer to the last bit.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a notebook and print its reports",
        description="Run a notebook and print its reports. If it has no %%graphjit cell, every cell is compiled.",
    )
    run.add_argument("notebook", type=Path, metavar="NOTEBOOK", help="an .ipynb file, which is not changed")
    run.add_argument("--html", type=Path, metavar="FILE", help="also write a page with the reports")
    install = commands.add_parser("install-kernel", help='register the "Python (graphmagic)" kernel with Jupyter')
    place = install.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="for every Jupyter that you start (the default)")
    place.add_argument(
        "--sys-prefix", action="store_const", dest="prefix", const=sys.prefix, help="for this environment's Jupyter"
    )
    place.add_argument("--prefix", metavar="P", help="for the Jupyter of the environment in folder P")
    return parser


def _run(path: Path, page: Path | None) -> int:
    from graphmagic.notebook.reading import NotebookError, read_notebook

    try:
        notebook = read_notebook(path)
    except NotebookError as error:
        _refuse(str(error))
    if page is not None:
        page = page.absolute()
        if page.suffix.lower() == ".ipynb" or (page.exists() and page.samefile(path)):
            _refuse(f"--html would write a web page over the notebook {page}")
        page.open("a").close()  # Fail before the run, not after it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")

    from graphmagic.notebook.runner import Runner

    runner = Runner(notebook)
    status = runner.run()
    if page is not None:
        page.write_text(runner.page(), encoding="utf-8", errors="replace")
        print(f"Wrote {page}")
    return status


def _install_kernel(prefix: str | None) -> int:
    from graphmagic.notebook.kernelspec import install_kernel

    print(f'Installed the "Python (graphmagic)" kernel in {install_kernel(prefix)}')
    return 0


def _refuse(message: str) -> NoReturn:
    print(f"graphmagic: {message}", file=sys.stderr)
    raise SystemExit(2)
