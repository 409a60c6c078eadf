"""The `jit` decorator, for functions on Tensors and on plain NumPy arrays."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from graphmagic import report
from graphmagic.executor.functions import CompiledFunction
from graphmagic.executor.options import Options
from graphmagic.frontend.definitions import Transparent
from graphmagic.tensors import context
from graphmagic.tensors.calling import compiler_for, key_of, run_in_graph
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.context import JitConfig
from graphmagic.tensors.detection import PLAIN, holds_tensors, mentions_tensors
from graphmagic.tensors.signatures import check_inputs, dynamic_axes
from graphmagic.tensors.tensor import Tensor


class Jitted(Transparent):
    """A function that is compiled when it is called: as one graph if it works on Tensors, and else as a cell is."""

    def __init__(self, function: Any, config: JitConfig, signature: tuple[Any, ...] | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self._config, self._signature = function, config, signature
        self._axes = dynamic_axes(signature or ())
        self._compilers: dict[int, Any] = {}  # By the number of arguments.
        self._on_arrays: CompiledFunction | None = None
        self._is_for_tensors: bool | None = None if isinstance(function, FunctionType) else True

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if not (arguments and type(arguments[0]) is Tensor) and not self._takes_tensors(arguments, keywords):
            return (self._on_arrays or self._compile_for_arrays())(*arguments, **keywords)
        if keywords or self._signature:
            return self._run(arguments, keywords, is_explained=False)
        count = len(arguments)
        if count not in self._compilers:
            self._compilers[count] = compiler_for(key_of(self.function), count, (), self._config, ())
        return self._compilers[count].run((self.function, *arguments), False)

    def _takes_tensors(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        if self._is_for_tensors is None:
            self._is_for_tensors = mentions_tensors(self.function)
        for value in (*arguments, *keywords.values()) if keywords else arguments:
            if type(value) not in PLAIN and holds_tensors(value):
                return True
        return self._is_for_tensors

    def _run(self, arguments: tuple[Any, ...], keywords: dict[str, Any], is_explained: bool) -> Any:
        __tracebackhide__ = True
        axes = self._axes
        if self._signature:
            is_method = len(arguments) == len(self._signature) + 1 and isinstance(arguments[0], Cell)
            check_inputs(self._signature, arguments[is_method:])
            axes = (frozenset(), *axes) if is_method else axes
        return run_in_graph(self.function, arguments, keywords, self._config, axes, is_explained)

    def _array_options(self, keeps_graph: bool = False) -> Options:
        return Options(self._config.jit_level or "auto", self._config.jit_syntax_level == context.STRICT, keeps_graph)

    def _compile_for_arrays(self) -> CompiledFunction:
        self._on_arrays = CompiledFunction(self.function, self._array_options())
        return self._on_arrays

    def _run_explained(self, /, *arguments: Any, **keywords: Any) -> Any:
        if self._takes_tensors(arguments, keywords):
            return self._run(arguments, keywords, is_explained=True)
        return CompiledFunction(self.function, self._array_options(keeps_graph=True))(*arguments, **keywords)

    def __reduce__(self) -> Any:
        module, name = vars(self).get("__module__"), vars(self).get("__qualname__", "")
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module or "")
        )
        if found is self and module != "__main__":
            return name
        function = self._findable if found is self else self.function
        return Jitted, (function, self._config, self._signature), self.sources_to_send()

    @functools.cached_property
    def _findable(self) -> FunctionType:
        """This object took the function's name. pickle finds this copy through it, and cloudpickle sends its code."""
        function = self.function
        copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, f"{function.__qualname__}._findable"
        return copy

    def __repr__(self) -> str:
        return f"jit({self.function!r})"


def jit(
    fn: Callable[..., Any] | None = None,
    jit_level: str = "",
    *,
    jit_config: JitConfig | None = None,
    fullgraph: bool = False,
    input_signature: Any = None,
) -> Any:
    """Compile a function when it is called. Use it as `@jit` or as `@jit(jit_level="O2")`.

    `jit_level` is "auto", "O0", "O1" or "O2". `fullgraph` makes a fallback to Python an error.
    `input_signature` declares the inputs, as `Cell.set_inputs` does.
    """
    given = jit_config or context.DEFAULT_CONFIG
    if not isinstance(given, JitConfig):
        raise TypeError(f"jit_config must be a JitConfig, not {type(given).__name__}")
    config = JitConfig(
        jit_level or given.jit_level, jit_syntax_level=context.STRICT if fullgraph else given.jit_syntax_level
    )
    if fn is None:
        return functools.partial(jit, jit_config=config, input_signature=input_signature)
    if not callable(fn) or isinstance(fn, type):
        raise TypeError(f"jit takes a function or a Cell, not {type(fn).__name__}")
    if isinstance(fn, MethodType):
        return MethodType(jit(fn.__func__, jit_config=config, input_signature=input_signature), fn.__self__)
    signature = (
        (input_signature,) if isinstance(input_signature, Tensor) else input_signature and tuple(input_signature)
    )
    return Jitted(fn.function if isinstance(fn, Jitted) else fn, config, signature)


ms_function = jit


def explain(fn: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> report.Report:
    """Run a function or a Cell once through the compiler, and return the report of that run."""
    if isinstance(fn, MethodType):
        arguments = (fn.__self__, *arguments)
        fn = fn.__func__
    if isinstance(fn, FunctionType) and (jitted := jit(fn))._takes_tensors(arguments, keywords):
        fn = jitted
    return report.explain(fn, *arguments, **keywords)
