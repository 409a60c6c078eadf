"""The ways to run a marked cell. Each engine imports its library only when it is loaded."""

import ast
import contextlib
import importlib.util
import inspect
import itertools
import tempfile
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

PYTHRAN_FLAGS = ["-O2", "-march=native", "-DUSE_XSIMD"]


class Refusal(Exception):
    """The engine does not compile this source."""


class Engine:
    """Plain NumPy, and the base of the other engines."""

    title = "NumPy"
    library = "numpy"
    is_peer = False
    is_slow = False  # To compile, so that it only runs on request.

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


class Unchanged(Peer):
    """A compiler that gets the workload's own source, with the marked cell as the body of a function."""

    entry: Callable[..., Any] | None = None

    def cell_function(self) -> ast.Module:
        names, tree = self.shell.user_ns, ast.parse(self.workload.cell)
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self.inputs = [
            name for name in sorted(used & names.keys()) if not isinstance(names[name], ModuleType | FunctionType)
        ]
        # Whatever the cell leaves behind is returned too, or the compiler could skip computing it.
        kept = [ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)]
        module = ast.parse(f"def cell({', '.join(self.inputs)}): return {', '.join([self.workload.result, *kept])},")
        module.body[0].body[:0] = tree.body  # type: ignore[attr-defined]
        return module

    def defined_cell(self) -> Callable[..., Any]:
        exec(ast.unparse(self.cell_function()), self.shell.user_ns, scope := {})
        return scope["cell"]

    def arguments(self) -> list[Any]:
        return [self.shell.user_ns[name] for name in self.inputs]


class UnchangedNumba(Unchanged):
    """`njit` on each of the workload's functions, and on the marked cell unless it only calls one of them."""

    title = "Numba"
    library = "numba"

    def load(self) -> None:
        self.numba = importlib.import_module("numba")
        self.compiled: dict[str, Any] = {}

    def prepare(self) -> Callable[[], Any]:
        names = self.shell.user_ns
        if self.entry is None:
            functions = (node.name for node in ast.parse(self.workload.setup).body if isinstance(node, ast.FunctionDef))
            self.compiled = {name: self.numba.njit(names[name]) for name in functions}
            match ast.parse(self.workload.cell).body:
                case [ast.Assign(value=ast.Call(func=ast.Name(called)))] if called in self.compiled:
                    self.entry = self.defined_cell()
                case _:
                    self.entry = self.numba.njit(self.defined_cell())
        names.update(self.compiled)  # The plain cell has just defined them again.
        return partial(self.call, partial(self.entry, *self.arguments()))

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


class Pythran(Unchanged):
    """The workload's functions and the marked cell as one module, which is built in the first run."""

    title = "Pythran"
    library = "pythran"
    is_slow = True

    def load(self) -> None:
        self.pythran = importlib.import_module("pythran")

    def prepare(self) -> Callable[[], Any]:
        if self.entry is None:
            self.module = self.cell_function()
        return partial(self.call, self.arguments())

    def call(self, arguments: list[Any]) -> Any:
        self.entry = self.entry or self.build(arguments)
        return self.entry(*arguments)[0]

    def build(self, arguments: list[Any]) -> Callable[..., Any]:
        setup = ast.parse(self.workload.setup).body
        functions = itertools.dropwhile(lambda node: not isinstance(node, ast.FunctionDef), reversed(setup))
        imports = [node for node in setup if isinstance(node, ast.Import | ast.ImportFrom)]
        source = ast.unparse(ast.Module([*([*functions][::-1] or imports), *self.module.body], []))
        export = f"# pythran export cell({', '.join(map(_pythran_type, arguments))})\n"
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
            try:
                built = self.pythran.compile_pythrancode(
                    "workload", export + source, output_file=f"{folder}/workload.so", extra_compile_args=PYTHRAN_FLAGS
                )
            except Exception as error:  # It has no one class for what it or the C++ compiler does not take.
                raise Refusal(f"{type(error).__name__}: {error}") from error
            specification = importlib.util.spec_from_file_location("workload", built)
            assert specification
            return importlib.util.module_from_spec(specification).cell


def _pythran_type(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]"
    return type(value).__name__


class TorchCompile(Unchanged):
    """It traces NumPy code, and unrolls every loop that it does not leave to Python."""

    title = "torch.compile"
    library = "torch"
    is_slow = True

    def load(self) -> None:
        self.torch = importlib.import_module("torch")

    def prepare(self) -> Callable[[], Any]:
        self.entry = self.entry or self.torch.compile(self.defined_cell())
        call = partial(self.entry, *self.arguments())
        return lambda: call()[0]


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
    "pythran": Pythran,
    "torch": TorchCompile,
}
