"""The `%%graphjit` and `%graphjit` magics."""

from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class

from graphmagic.notebook.flags import parse_flags
from graphmagic.notebook.session import Session


@magics_class
class GraphMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.session = Session(shell)

    @line_cell_magic
    def graphjit(self, line: str, cell: str | None = None) -> object:
        """Compile a cell to native kernels, with the same answer to the last bit, and report on each line.

        Usage, on the first line of a cell::

          %%graphjit [--level auto|O0|O1|O2] [--strict] [--quiet] [--graph] [--ir] [--check]

          --level   auto (the default) compiles where that pays. O0 only calls NumPy.
                    O1 compiles at once, for one thread. O2 does so for all cores.
          --strict  Raise an error instead of falling back to Python.
          --quiet   Show no report.
          --graph   Draw the cell's graph.
          --ir      Print the cell's graph.
          --check   Also run each kernel's work on NumPy, and compare the bits and the times.

        Usage, on a line of its own::

          %graphjit on [flags]   Compile every cell from now on.
          %graphjit off          Compile only the cells that start with %%graphjit.
          %graphjit report       Show the last report again.
          %graphjit clear        Forget compiled code, also that on disk.
        """
        __tracebackhide__ = True
        if cell is not None:
            return self.session.run_magic(line, cell)
        match line.partition("#")[0].split():
            case ["on", *flags]:
                self.session.automatic = parse_flags(" ".join(flags))
            case ["off"]:
                self.session.automatic = None
            case ["report"]:
                self.session.show_last()
            case ["clear"]:
                _forget_compiled_code()
            case _:
                raise UsageError("%graphjit takes on, off, report or clear. To compile one cell, write %%graphjit")
        return None


def _forget_compiled_code() -> None:
    from graphmagic.executor.cells import forget_cells
    from graphmagic.executor.sites.table import program_of
    from graphmagic.native.linking import disk_cache

    forget_cells()
    program_of.cache_clear()
    disk_cache.clear()


def session_of(shell: Any) -> Session:
    return shell.magics_manager.registry[GraphMagics.__name__].session


def load_ipython_extension(shell: Any) -> None:
    if GraphMagics.__name__ not in shell.magics_manager.registry:
        shell.register_magics(GraphMagics(shell))
        session_of(shell).attach()


def unload_ipython_extension(shell: Any) -> None:
    if GraphMagics.__name__ in shell.magics_manager.registry:
        session_of(shell).detach()
        del shell.magics_manager.registry[GraphMagics.__name__]
        for magics in shell.magics_manager.magics.values():
            magics.pop("graphjit", None)
