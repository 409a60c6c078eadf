"""Python's builtins and NumPy's functions: each is a compile-time rule, a primitive, or folded if it is pure."""

import ast
import builtins
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.calls import CallBuilder
from graphmagic.frontend.partial_eval.operators import SPECIAL_NAMES
from graphmagic.frontend.partial_eval.virtual_objects import Items, Partial, Super, held, known
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, ArrayType, is_numeric
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import primitive_for

_OPERATORS = {getattr(operator, f"__{name}__"): kind for kind, name in SPECIAL_NAMES.items()}
_ON_NUMBERS = (abs, bin, bool, complex, divmod, float, hex, int, max, min, pow, round, sum)
_PURE_BUILTINS = (*_ON_NUMBERS, chr, format, issubclass, ord, repr, slice, sorted, str)
_PURE_MODULES = ("math", "cmath", "numpy", "numpy.linalg", "numpy.fft")
# NumPy's functions that touch files, settings, their arguments or unwritten memory.
_IMPURE_WORDS = (
    *("save", "load", "file", "txt", "regex", "memmap", "buffer", "print", "err", "bufsize", "info", "show", "test"),
    *("put", "place", "copyto", "fill_diagonal", "empty", "ndarray", "iter", "apply", "vectorize", "pyfunc", "nan_to"),
)


def _is_pure(function: Any) -> bool:
    if isinstance(function, np.ufunc) or any(function is each for each in _PURE_BUILTINS):
        return True
    name = getattr(function, "__name__", "")
    return getattr(function, "__module__", None) in _PURE_MODULES and not any(word in name for word in _IMPURE_WORDS)


class BuiltinBuilder(CallBuilder):
    """The rule for a builtin `f` is the method `builtin_f`. It returns None to decline."""

    def call_library(self, function: Any, arguments: Arguments) -> Value:
        subject = self.subject
        if function is print:
            raise Unsupported(reasons.OUTPUT)
        rule = self._rule_for(function)
        if rule and self.fits(rule, arguments) and (result := rule(*arguments.positional, **arguments.named)):
            return result
        kind = next((kind for each, kind in _OPERATORS.items() if each is function), None)
        if kind and not arguments.named and len(arguments.positional) == 2 - issubclass(kind, ast.unaryop):
            return self.operate(kind(), *arguments.positional)
        problem = Unsupported(reasons.UNKNOWN_CALL, subject)
        if primitive := primitive_for(function):
            try:
                return self.call_primitive(primitive, self.plain(arguments), subject)
            except Unsupported as refusal:
                problem = refusal
        if (
            _is_pure(function)
            and "out" not in arguments.named
            and len(arguments.positional) <= getattr(function, "nin", 99)
        ):
            try:
                return self.call_now(function, arguments)
            except Unsupported as refusal:
                problem = refusal if refusal.reason is reasons.WOULD_RAISE else problem
        raise problem

    def _rule_for(self, function: Any) -> Callable[..., Value | None] | None:
        name = getattr(function, "__name__", "")
        is_builtin = function is getattr(builtins, name, None) or function in (functools.reduce, functools.partial)
        return getattr(self, f"builtin_{name}", None) if is_builtin and name != "method" else None

    def builtin_len(self, sized: Value, /) -> Value:
        return self.length(sized)

    def builtin_type(self, value: Value, /) -> Value:
        return self.by_member(lambda member: known(self._exact_class(member)), value)

    def _exact_class(self, value: Value) -> type:
        if isinstance(held(value), Items):  # It stands for a generator, a dict's view, a `map` and their kin alike.
            raise Unsupported(reasons.UNSUPPORTED_TYPE, "iterator")
        return self.class_of(value)

    def builtin_callable(self, value: Value, /) -> Value:
        return constant(any("__call__" in vars(base) for base in self.class_of(value).__mro__))

    def builtin_isinstance(self, value: Value, classes: Value, /) -> Value:
        wanted = self.evaluate(classes)
        return self.by_member(
            lambda one: constant(self.fold(functools.partial(issubclass, self._exact_class(one), wanted))), value
        )

    def builtin_getattr(self, owner: Value, name: Value, default: Value | None = None, /) -> Value:
        try:
            return self.attribute(owner, self.evaluate(name))
        except Unsupported as problem:
            if default is None or "has no attribute" not in problem.subject:
                raise
            return default

    def builtin_hasattr(self, owner: Value, name: Value, /) -> Value:
        absent = constant(None)
        return constant(self.builtin_getattr(owner, name, absent) is not absent)

    def builtin_super(self, cls: Value | None = None, owner: Value | None = None, /) -> Value | None:
        call = self.activation
        if cls is None and call.definition and call.definition.code.co_argcount:
            cls, owner = self.load_name("__class__"), self.load_name(call.definition.code.co_varnames[0])
        if cls is None or owner is None or held(cls) not in self.class_of(owner).__mro__:
            return None
        return self.make(Super(held(cls), owner))

    def builtin_partial(self, function: Value, /, *positional: Value, **named: Value) -> Value:
        return self.make(Partial(function, Arguments(list(positional), named)))

    def builtin_tuple(self, iterable: Value | None = None, /) -> Value:
        return self.collect(tuple, self.items(iterable) if iterable else [])

    def builtin_list(self, iterable: Value | None = None, /) -> Value:
        return self.collect(list, self.items(iterable) if iterable else [])

    def builtin_dict(self, source: Value | None = None, /, **named: Value) -> Value | None:
        entries = self.entries(source) if source else {}
        if entries is None and source:
            pairs = [*map(self.items, self.items(source))]
            if any(len(pair) != 2 for pair in pairs):
                raise Unsupported(reasons.WOULD_RAISE, "a dict is made of pairs")
            entries = {self.key_of(key): value for key, value in pairs}
        return self.collect_dict((entries or {}) | named)

    def builtin_range(self, *bounds: Value) -> Value:
        return self.apply("range", *map(self.index, bounds))

    def builtin_iter(self, iterable: Value, /) -> Value:
        return self.make(self.iterator(iterable))

    def builtin_enumerate(self, iterable: Value, start: Value | None = None) -> Value:
        inner = self.iterator(iterable)

        def at(index: Value) -> Value:
            return self.apply("tuple", self.apply("op.add", index, start) if start else index, inner.at(index))

        return self.make(Items(inner.length, at, inner.is_static, inner.checks))

    def _zipped(self, iterables: tuple[Value, ...], combine: Callable[[list[Value]], Value], strict: bool) -> Value:
        inners = [*map(self.iterator, iterables)]
        lengths = [inner.length for inner in inners] or [constant(0)]
        if strict and len({*map(self.evaluate, lengths)}) > 1:
            raise Unsupported(reasons.WOULD_RAISE, "the lengths differ")
        if all(isinstance(each, Constant) for each in lengths):
            length: Value = constant(min(map(held, lengths)))
        else:
            length = self.apply("builtin.min", *lengths) if lengths[1:] else lengths[0]
        is_static = any(inner.is_static for inner in inners)
        checks = tuple(check for inner in inners for check in inner.checks)
        return self.make(Items(length, lambda index: combine([inner.at(index) for inner in inners]), is_static, checks))

    def builtin_zip(self, *iterables: Value, strict: Value | None = None) -> Value:
        return self._zipped(
            iterables, lambda items: self.apply("tuple", *items), bool(strict and self.evaluate(strict))
        )

    def builtin_map(self, function: Value, first: Value, /, *others: Value) -> Value:
        return self._zipped((first, *others), lambda items: self.invoke(function, Arguments(items)), strict=False)

    def builtin_filter(self, function: Value, iterable: Value, /) -> Value:
        def passes(item: Value) -> bool:
            result = item if held(function) is None else self.invoke(function, Arguments([item]))
            return self.evaluate(self.as_bool(result))

        return self.make(self.static_items([item for item in self.items(iterable) if passes(item)]))

    def builtin_reversed(self, sequence: Value, /) -> Value | None:
        if isinstance(held(sequence), Items):
            return None
        inner = self.iterator(sequence)
        last = self.apply("op.sub", inner.length, constant(1))
        return self.make(
            Items(inner.length, lambda index: inner.at(self.apply("op.sub", last, index)), inner.is_static)
        )

    def builtin_reduce(self, function: Value, iterable: Value, initial: Value | None = None, /) -> Value:
        items = ([initial] if initial else []) + self.items(iterable)
        if not items:
            raise Unsupported(reasons.WOULD_RAISE, "there is nothing to reduce")
        return functools.reduce(lambda total, item: self.invoke(function, Arguments([total, item])), items)

    def builtin_sum(self, iterable: Value, /, start: Value | None = None) -> Value | None:
        if isinstance(iterable.type, ArrayType) and iterable.type.ndim == 1 and start is None:
            return None
        items = self.items(iterable)
        if all(isinstance(each, Constant) and is_numeric(each.type) for each in [*items, start or constant(0)]):
            return constant(self.fold(lambda: sum(map(held, items), held(start) if start else 0)))
        return functools.reduce(functools.partial(self.operate, ast.Add()), items, start or constant(0))

    def _extreme(self, beats: ast.cmpop, values: tuple[Value, ...]) -> Value | None:
        if len(values) == 1 and isinstance(values[0].type, ArrayType):
            return None
        items = self.items(values[0]) if len(values) == 1 else list(values)
        if not items:
            raise Unsupported(reasons.WOULD_RAISE, "the sequence is empty")

        def better(best: Value, challenger: Value) -> Value:
            return self.either(self.as_bool(self.operate(beats, challenger, best)), lambda: challenger, lambda: best)

        return functools.reduce(better, items)

    def builtin_min(self, *values: Value) -> Value | None:
        return self._extreme(ast.Lt(), values)

    def builtin_max(self, *values: Value) -> Value | None:
        return self._extreme(ast.Gt(), values)

    def _truths(self, iterable: Value) -> list[Callable[[], Value]]:
        return [functools.partial(self.as_bool, item) for item in self.items(iterable)]

    def builtin_all(self, iterable: Value, /) -> Value:
        return self.all_of(self._truths(iterable))

    def builtin_any(self, iterable: Value, /) -> Value:
        return self.negation(self.all_of(self._truths(iterable), wanted=False))

    def builtin_bool(self, value: Value, /) -> Value:
        return value if value.type == BOOL else self.as_bool(value)

    @staticmethod
    def fits(rule: Callable[..., Any], arguments: Arguments) -> bool:
        try:
            inspect.signature(rule).bind(*arguments.positional, **arguments.named)
        except TypeError:
            return False
        return True
