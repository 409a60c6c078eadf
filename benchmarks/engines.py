"""The ways to run a marked cell. Each engine imports its library only when it is loaded."""

import ast
import importlib
import inspect
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from IPython.core.interactiveshell import InteractiveShell

from benchmarks.catalogue import Workload
from benchmarks.parity import disagreement


class Refusal(Exception):
    """The engine does not compile this source."""


class Engine:
    """Plain NumPy, and the base of the other engines."""

    title = "NumPy"
    library = "numpy"
    is_peer = False

    def __init__(self, shell: InteractiveShell, workload: Workload, flags: str) -> None:
        self.shell, self.workload, self.flags = shell, workload, flags

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return True

    def load(self) -> None:
        """Import the engine, once, before any cell runs."""

    def prepare(self) -> Callable[[], Any]:
        """Return the call to time, after the plain cell has run. A peer's call returns the workload's result."""
        return partial(self.run_cell, self.workload.cell)

    def compile_seconds(self, first: float, warm: float) -> float | None:
        return None

    def after_first_run(self) -> None:
        """Note anything that later runs would overwrite."""

    def check_result(self, result: Any) -> str | None:
        """Say what is wrong with the result of a peer's call, or return None."""
        return None

    def run_cell(self, code: str) -> None:
        self.shell.run_cell(code).raise_error()


class Graphmagic(Engine):
    title = library = "graphmagic"

    def load(self) -> None:
        self.shell.run_line_magic("load_ext", "graphmagic")

    def prepare(self) -> Callable[[], Any]:
        return partial(self.run_cell, f"%%graphjit --quiet {self.flags}\n{self.workload.cell}")

    def after_first_run(self) -> None:
        self.first_report = importlib.import_module("graphmagic").last_report().to_dict()

    def compile_seconds(self, first: float, warm: float) -> float:
        return self.first_report["compile_seconds"]


class Peer(Engine):
    is_peer = True

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        return workload.can_gain

    def compile_seconds(self, first: float, warm: float) -> float | None:
        return max(first - warm, 0.0)

    def check_result(self, result: Any) -> str | None:
        self.run_cell(self.workload.setup)
        self.run_cell(self.workload.cell)
        return disagreement(self.shell.ev(self.workload.result), result)

    def bind(self, function: Callable[..., Any], convert: Callable[[Any], Any] = lambda value: value) -> partial[Any]:
        return partial(
            function, *(convert(self.shell.user_ns[name]) for name in inspect.signature(function).parameters)
        )


class UnchangedNumba(Peer):
    """`njit` on each of the workload's functions, and on the marked cell unless it only calls one of them."""

    title = "Numba"
    library = "numba"

    def load(self) -> None:
        self.numba = importlib.import_module("numba")
        self.compiled: dict[str, Any] = {}
        self.entry: Callable[..., Any] | None = None

    def prepare(self) -> Callable[[], Any]:
        names = self.shell.user_ns
        if self.entry is None:
            functions = (node.name for node in ast.parse(self.workload.setup).body if isinstance(node, ast.FunctionDef))
            self.compiled = {name: self.numba.njit(names[name]) for name in functions}
            self.entry = self.cell_as_function()
        names.update(self.compiled)  # The plain cell has just defined them again.
        return partial(self.call, self.bind(self.entry))

    def call(self, entry: Callable[[], Any]) -> Any:
        try:
            return entry()[0]
        except Exception as error:
            # Some unsupported sources trip an assertion inside Numba, so the place tells a refusal, not the type.
            if not any(frame.name == "_compile_for_args" for frame in traceback.extract_tb(error.__traceback__)):
                raise
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            causes = [line for line in lines if not line.startswith(("Failed in", "File ", "- Resolution"))]
            raise Refusal(" ".join(causes[:2]) or f"{type(error).__name__} while compiling") from error

    def cell_as_function(self) -> Callable[..., Any]:
        names, tree = self.shell.user_ns, ast.parse(self.workload.cell)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        inputs = [
            name for name in sorted(used & names.keys()) if not isinstance(names[name], ModuleType | FunctionType)
        ]
        # Whatever the cell leaves behind is returned too, or the compiler could skip computing it.
        kept = [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
        module = ast.parse(f"def _cell({', '.join(inputs)}): return {', '.join([self.workload.result, *kept])},")
        module.body[0].body[:0] = tree.body  # type: ignore[attr-defined]
        exec(ast.unparse(module), names)
        match tree.body:
            case [ast.Assign(value=ast.Call(func=ast.Name(called)))] if called in self.compiled:
                return names["_cell"]
        return self.numba.njit(names["_cell"])


class Port(Peer):
    """A function in `ports/` that stands in for the marked cell."""

    module: str

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        # Read, not imported: the process that plans a run needs none of the peers.
        source = (Path(__file__).parent / "ports" / f"{cls.module}.py").read_text(encoding="utf-8")
        return f"\ndef {workload.name}(" in source

    def load(self) -> None:
        self.port = getattr(importlib.import_module(f"benchmarks.ports.{self.module}"), self.workload.name)

    def prepare(self) -> Callable[[], Any]:
        return self.bind(self.port)


class RewrittenNumba(Port):
    title = "Numba rewritten"
    library = "numba"
    module = "numba_by_hand"


class Numexpr(Port):
    title = library = "numexpr"
    module = "numexpr_by_hand"

    def compile_seconds(self, first: float, warm: float) -> None:
        return None


class Jax(Port):
    title = "JAX"
    library = "jax"
    module = "jax_by_hand"

    def prepare(self) -> Callable[[], Any]:
        import jax

        def to_device(value: Any) -> Any:
            return jax.device_put(value).block_until_ready() if isinstance(value, np.ndarray) else value

        call = self.bind(self.port, to_device)
        return lambda: jax.block_until_ready(call())


ENGINES: dict[str, type[Engine]] = {
    "numpy": Engine,
    "graphmagic": Graphmagic,
    "numba": UnchangedNumba,
    "numba-rewritten": RewrittenNumba,
    "numexpr": Numexpr,
    "jax": Jax,
}
