"""Run NumPy code on fused native kernels, with the same answer to the last bit."""

import importlib
from typing import Any

from graphmagic.requirements import unmet_requirement

# Imported on first use, so that `%load_ext graphmagic` stays quick.
_HOMES = {
    "notebook.extension": "load_ipython_extension unload_ipython_extension",
    "report": "last_report",
    "executor.options": "FallbackError",
    "frontend.source.annotations": "AnnotationError WrongAnnotation",
    "transforms.value_form.errors": "TransformError",
    "formats.errors": "FormatError ExportError",
    "tensors.jit": "jit ms_function explain",
    "tensors.tensor": "Tensor tensor",
    "tensors.parameter": "Parameter ParameterTuple",
    "tensors.mutable": "mutable",
    "tensors.cell": "lazy_inline",
    "tensors.context": "set_context get_context JitConfig GRAPH_MODE PYNATIVE_MODE STRICT COMPATIBLE LAX",
    "tensors.transforming": "grad value_and_grad get_grad jvp vjp linearize jacfwd jacrev custom_vjp vmap",
    "tensors.sampling": "set_seed",
    "tensors.initializers": "initializer",
    "tensors.checkpoints": "save_checkpoint load_checkpoint load_param_into_net",
    "tensors.exporting": "export",
    "tensors.loading": "load",
    "tensors.dtypes": "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
    " complex64 complex128",
}
_NAMES = {name: home for home, names in _HOMES.items() for name in names.split()}
_SUBMODULES = ("compat", "initializers", "nn", "ops")  # Not `numpy`, which `import *` must not hide.

__all__ = [*_NAMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    needs_numpy = name in __all__ and not name.endswith("_ipython_extension")
    if needs_numpy and (problem := unmet_requirement()):
        raise ImportError(problem)
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_NAMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
