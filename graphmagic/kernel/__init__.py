"""The "Python (graphmagic)" kernel: ipykernel, with every cell compiled."""

from typing import Any

from ipykernel.ipkernel import IPythonKernel

from graphmagic.notebook.extension import load_ipython_extension, session_of
from graphmagic.notebook.flags import Flags


class GraphKernel(IPythonKernel):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        # Not through the extension manager, which would answer a notebook's own `%load_ext` with a notice.
        load_ipython_extension(self.shell)
        session_of(self.shell).automatic = Flags()

    @property
    def banner(self) -> str:  # type: ignore[override]
        return f"{super().banner}graphmagic compiles every cell. Type '%graphjit?' for help.\n"
