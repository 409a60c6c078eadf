"""The `jit` decorator."""

import functools
from collections.abc import Callable
from typing import Any

from graphmagic.executor.functions import CompiledFunction
from graphmagic.executor.options import Options


def jit(fn: Callable[..., Any] | None = None, jit_level: str = "auto") -> Any:
    if fn is None:
        return functools.partial(jit, jit_level=jit_level)
    return CompiledFunction(fn, Options(jit_level))
