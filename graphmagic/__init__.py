"""Run NumPy code on fused native kernels, with the same answer to the last bit."""

import importlib
from typing import Any

# Imported on first use, so that `%load_ext graphmagic` stays quick.
_HOMES = {
    "graphmagic.notebook.extension": ("load_ipython_extension", "unload_ipython_extension"),
    "graphmagic.report": ("last_report",),
    "graphmagic.executor.options": ("FallbackError",),
    "graphmagic.tensors.jit": ("jit",),
}
_SUBMODULES = ("compat", "nn", "ops")

__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(home), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
