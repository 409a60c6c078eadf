"""The `jit` decorator, for functions on Tensors and on plain NumPy arrays."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from graphmagic import report
from graphmagic.executor.functions import Gate, call_once
from graphmagic.executor.options import Options
from graphmagic.frontend.source.definitions import Transparent, prologue_of, receive_sources, sources_to_send
from graphmagic.ir.activations import parameters_of
from graphmagic.tensors import context
from graphmagic.tensors.calling import compiler_for, key_of, run_in_graph
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.context import JitConfig
from graphmagic.tensors.detection import PLAIN, holds_tensors, mentions_tensors
from graphmagic.tensors.intrinsics import Intrinsic, intrinsic
from graphmagic.tensors.signatures import check_inputs, dynamic_axes
from graphmagic.tensors.tensor import Tensor

Signature = tuple[Any, ...] | None


class _Graphs:
    """Compiles a callable as one graph."""

    def __init__(self, config: JitConfig, signature: Signature) -> None:
        self.config, self.signature, self.axes = config, signature, dynamic_axes(signature or ())
        self.compilers: dict[int, Any] = {}  # By the number of arguments.

    def run(
        self, callee: object, arguments: tuple[Any, ...], keywords: dict[str, Any], is_explained: bool = False
    ) -> Any:
        __tracebackhide__ = True
        if not (keywords or self.signature or is_explained):
            if (count := len(arguments)) not in self.compilers:
                self.compilers[count] = compiler_for(key_of(callee), count, (), self.config, ())
            return self.compilers[count].run((callee, *arguments), False)
        axes = self.axes
        if self.signature:
            is_method = len(arguments) == len(self.signature) + 1 and isinstance(arguments[0], Cell)
            check_inputs(self.signature, arguments[is_method:])
            axes = (frozenset(), *axes) if is_method else axes
        return run_in_graph(callee, arguments, keywords, self.config, axes, is_explained)


def _array_options(config: JitConfig, keeps_graph: bool = False) -> Options:
    return Options(config.jit_level or "auto", config.jit_syntax_level == context.STRICT, keeps_graph)


class JitGate(Gate):
    """Compiles a call as one graph if it works on Tensors, and else as a cell is."""

    def __init__(self, function: FunctionType, config: JitConfig, signature: Signature) -> None:
        super().__init__(function, _array_options(config))
        self.graphs = _Graphs(config, signature)
        self._mentions_tensors: bool | None = None

    def takes_tensors(self, values: tuple[object, ...]) -> bool:
        if self._mentions_tensors is None:
            function = self.function()
            self._mentions_tensors = function is not None and mentions_tensors(function)
        return self._mentions_tensors or any(type(each) not in PLAIN and holds_tensors(each) for each in values)

    def dispatch(self, *values: object) -> Any:
        __tracebackhide__ = True
        function = self.function()
        if function is None:
            return self
        arguments, keywords = (values, {}) if len(values) == self.code.co_argcount else self.call_of(values)
        if not (values and type(values[0]) is Tensor) and not self.takes_tensors((*arguments, *keywords.values())):
            return super().dispatch(*values)
        if function.__defaults__ or function.__kwdefaults__:
            arguments, keywords = _without_defaults(function, arguments, keywords)
        return self.graphs.run(function, arguments, keywords)

    def __reduce__(self) -> Any:
        function = self.function()
        return _restore_gate, (function, self.graphs.config, self.graphs.signature, sources_to_send(function))


def _restore_gate(function: FunctionType, config: JitConfig, signature: Signature, sources: Any) -> JitGate:
    receive_sources(sources)
    return JitGate(function, config, signature)


def _without_defaults(
    function: FunctionType, arguments: tuple[object, ...], keywords: dict[str, object]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A default is no input of the graph, and `input_signature` does not count it."""
    defaults, named = list(function.__defaults__ or ()), function.__kwdefaults__ or {}
    if len(arguments) == function.__code__.co_argcount:
        while defaults and arguments and arguments[-1] is defaults.pop():
            arguments = arguments[:-1]
    return arguments, {name: value for name, value in keywords.items() if name not in named or named[name] is not value}


def gate_of(function: object) -> JitGate | None:
    gate = prologue_of(function.__code__) if type(function) is FunctionType else None
    return gate if isinstance(gate, JitGate) else None


def _found_under_name(thing: object) -> Any:
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", "")
    return functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module or "")
    )


class Jitted(Transparent):
    """What `jit` gives where it cannot give a function. Pickles of format 1 name this class for all that it gave."""

    function: Any

    def __new__(cls, function: object = None, *settings: object) -> "Jitted":
        return super().__new__(_JittedFunction if type(function) is FunctionType else cls)

    def __init__(self, function: Any, config: JitConfig, signature: Signature) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self._signature, self._graphs = function, signature, _Graphs(config, signature)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        return self._graphs.run(self.function, arguments, keywords)

    def _run_explained(self, /, *arguments: object, **keywords: object) -> Any:
        return self._graphs.run(self.function, arguments, keywords, is_explained=True)

    def __reduce__(self) -> Any:
        if _found_under_name(self) is self and "__qualname__" in vars(self):
            return self.__qualname__  # type: ignore[attr-defined]
        return Jitted, (self.function, self._graphs.config, self._signature), sources_to_send(self.function)

    def __setstate__(self, sources: Any) -> None:
        receive_sources(sources)

    def __repr__(self) -> str:
        return f"jit({self.function!r})"


def _shared_with_the_function(name: str) -> property:
    return property(lambda self: getattr(self.function, name), lambda self, value: setattr(self.function, name, value))


class _JittedFunction(Jitted):
    """Stands for a function that has no source, or whose name still belongs to the plain one.

    pickle would not find a real function of that name. To `inspect` and other tools this is a function all the same.
    """

    __slots__ = ("_count", "_gate", "_gated", "_graphs")
    __class__ = property(lambda self: FunctionType)  # type: ignore[assignment]
    __defaults__, __kwdefaults__ = map(_shared_with_the_function, ("__defaults__", "__kwdefaults__"))

    def __init__(self, function: FunctionType, config: JitConfig, signature: Signature) -> None:
        super().__init__(function, config, signature)
        self._findable = function
        self._open()

    def _open(self) -> None:
        code = self.function.__code__
        self._gate = JitGate(self.function, self._graphs.config, self._signature)
        self._gated: FunctionType | None = None
        self._count = code.co_argcount if len(parameters_of(code)) == code.co_argcount else -1

    def __getattr__(self, name: str) -> Any:
        if name != "__code__":
            return getattr(vars(self).get("function"), name)
        self._gated = self._gated or self._gate.gated()  # Whoever rebuilds a function from its code gets a `jit` one.
        return (self._gated or self.function).__code__

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        function, gate = self.function, self._gate
        if function.__code__ is not gate.code:  # It has been reloaded.
            self._open()
            gate = self._gate
        values = (
            arguments
            if len(arguments) == self._count and not keywords
            else gate.values_of(function, arguments, keywords)
        )
        result = gate if values is None else gate.enter(*values)
        return function(*arguments, **keywords) if result is gate else result

    def _run_explained(self, /, *arguments: object, **keywords: object) -> Any:
        if self._gate.takes_tensors((*arguments, *keywords.values())):
            return super()._run_explained(*arguments, **keywords)
        return call_once(self.function, _array_options(self._graphs.config, keeps_graph=True), *arguments, **keywords)


def _compiled(fn: Any, config: JitConfig, signature: Signature) -> Any:
    is_free = type(fn) is FunctionType and _found_under_name(fn) is not fn
    gated = JitGate(fn, config, signature).gated() if is_free else None
    if gated is None:
        return Jitted(fn, config, signature)
    vars(gated).update(function=fn, _signature=signature, _findable=fn)  # Pickles of format 1 look for the last.
    return gated


def _undecorated(fn: Any) -> Any:
    gate = gate_of(fn)
    return gate.function() if gate else fn.function if issubclass(type(fn), Jitted) else fn


@intrinsic(Intrinsic.JIT)
def jit(
    fn: Callable[..., object] | None = None,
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
    return _compiled(_undecorated(fn), config, signature)


ms_function = jit


def explain(fn: Callable[..., object], /, *arguments: object, **keywords: object) -> report.Report:
    """Run a function or a Cell once through the compiler, and return the report of that run."""
    if isinstance(fn, MethodType):
        arguments = (fn.__self__, *arguments)
        fn = fn.__func__
    if gate := gate_of(fn):
        fn = Jitted(gate.function(), gate.graphs.config, gate.graphs.signature)
    elif type(fn) is FunctionType and JitGate(fn, context.DEFAULT_CONFIG, None).takes_tensors(
        (*arguments, *keywords.values())
    ):
        fn = Jitted(fn, context.DEFAULT_CONFIG, None)
    return report.explain(fn, *arguments, **keywords)
