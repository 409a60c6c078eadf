"""`install()` makes `import mindspore` resolve to graphmagic."""

import importlib
import importlib.abc
import importlib.machinery
import opcode
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

__all__ = ["install"]

# Each module of MindSpore, and the module in which its names are looked up.
_TOP, _OPS, _NN = "graphmagic", "graphmagic.ops", "graphmagic.nn"
_MODULES = {
    "": _TOP,
    "common": _TOP,
    "common.api": _TOP,
    "common.dtype": _TOP,
    "common.initializer": "graphmagic.initializers",
    "common.jit_config": _TOP,
    "common.parameter": _TOP,
    "common.tensor": _TOP,
    "context": _TOP,
    "dtype": _TOP,
    "nn": _NN,
    "nn.cell": _NN,
    "nn.grad": _NN,
    "nn.layer": _NN,
    "nn.loss": _NN,
    "nn.optim": _NN,
    "numpy": "graphmagic.numpy",
    "ops": _OPS,
    "ops.function": _OPS,
    "ops.function.grad": _OPS,
    "ops.function.grad.grad_func": _OPS,
    "ops.composite": _OPS,
    "ops.functional": _OPS,
    "ops.operations": _OPS,
    "train": _TOP,
    "train.serialization": _TOP,
}


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = self.__name__.partition(".")[2]
        if f"{path}.{name}".lstrip(".") in _MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        home = importlib.import_module(_MODULES[path])
        if name == "__all__" or name in home.__all__:
            return getattr(home, name)
        if name.startswith("__"):
            raise AttributeError(name)
        problem = f"graphmagic does not implement {self.__name__}.{name}"
        # `from module import name` would replace an AttributeError's text with its own.
        caller = sys._getframe(1)
        is_import = opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
        raise ImportError(problem) if is_import else AttributeError(problem)

    def __dir__(self) -> list[str]:
        return sorted(self.__all__)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        package, _, rest = name.partition(".")
        if package != "mindspore":
            return None
        if rest not in _MODULES:
            raise ModuleNotFoundError(f"graphmagic does not implement {name}", name=name)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Alias(spec.name, "graphmagic, under MindSpore's name.")

    def exec_module(self, module: ModuleType) -> None:
        """An alias has nothing of its own."""


def install() -> None:
    """Make `import mindspore` and its submodules give graphmagic's names, for the rest of the process."""
    if "mindspore" in sys.modules and not isinstance(sys.modules["mindspore"], _Alias):
        raise RuntimeError("the real mindspore is already imported; call install() first, in a new process")
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
