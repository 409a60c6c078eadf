"""Writes a comprehension as a function with a loop, so that it is watched, inlined and resumed as any function is.

    [f(x) for x in xs if x]     becomes     def <listcomp>(iterable):
                                                items = []
                                                for x in iterable:
                                                    if x:
                                                        items.append(f(x))
                                                return items

A generator expression takes in the work of the function that consumes it, such as `sum`.
"""

import ast
import dis
import math
import re
import sys
import weakref
from collections.abc import Callable, Collection
from types import BuiltinMethodType, CellType, FunctionType, TracebackType
from typing import Any

from graphmagic.frontend.source import memoising
from graphmagic.frontend.source.definitions import (
    LOOK_AT_THEIR_FRAME,
    MOST_FUNCTIONS_KEPT,
    nested_code,
    quietly_compile,
    register_generated,
)
from graphmagic.frontend.source.derived import Role, derive
from graphmagic.frontend.source.syntax import COMPREHENSIONS, HIDDEN, NEW_SCOPES, at, extent, is_temporary
from graphmagic.ir.activations import Definition
from graphmagic.ir.spans import Source

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NAMES = {
    ast.ListComp: "<listcomp>",
    ast.SetComp: "<setcomp>",
    ast.DictComp: "<dictcomp>",
    ast.GeneratorExp: "<genexpr>",
}
_SUM = ("_total = _given", "_total = _total + ELEMENT", "return _total")
_COMPENSATED_SUM = (
    "_total, _carry = _given, 0.0",
    "_total, _carry = _helper(_total, _carry, ELEMENT)",
    "return _helper(_total, _carry)",
)
_EXTREME = "_item = ELEMENT\nif _is_first or _item {} _best:\n _best, _is_first = _item, False"
_FIRST, _FOUND = "_best, _is_first = None, True", "if _is_first:\n raise _helper()\nreturn _best"
# What comes before the loop, in it, and after it. A name that starts with an underscore is hidden.
_TEMPLATES: dict[object, tuple[str, str, str]] = {
    list: ("_items = []", "_items.append(ELEMENT)", "return _items"),
    set: ("_items = EMPTY_SET", "_items.add(ELEMENT)", "return _items"),
    dict: ("_items = {}", "_key = KEY\n_items[_key] = ELEMENT", "return _items"),
    sum: _COMPENSATED_SUM if sys.version_info >= (3, 12) else _SUM,
    any: ("pass", "if ELEMENT:\n return True", "return False"),
    all: ("pass", "if not ELEMENT:\n return False", "return True"),
    min: (_FIRST, _EXTREME.format("<"), _FOUND),
    max: (_FIRST, _EXTREME.format(">"), _FOUND),
}
_BY_KEY = (
    "_item = TARGET\n_key = ELEMENT\nif _is_first or _key {} _record:\n _best, _record, _is_first = _item, _key, False"
)
_KEYED_TEMPLATES: dict[object, tuple[str, str, str]] = {
    extreme: (f"_record = None\n{_FIRST}", _BY_KEY.format(sign), _FOUND) for extreme, sign in ((min, "<"), (max, ">"))
}
ITERABLE = f"{HIDDEN}_iterable"
UNSEEN = "<unseen>"  # The name of a function that stands for C code.
_DISPLAYS = {ast.ListComp: list, ast.SetComp: set, ast.DictComp: dict}
REDUCERS, GATHERERS = (sum, any, all, min, max, set), (list, tuple, sorted)
CONSUMER_NAMES = frozenset({"join", *(each.__name__ for each in REDUCERS + GATHERERS)})

_targets: weakref.WeakKeyDictionary[ast.expr, ast.Name] = weakref.WeakKeyDictionary()
_made: dict[object, Definition | None] = {}


def add_to_sum(total: Any, carry: Any, *items: Any) -> Any:
    """From Python 3.12, `sum` carries the rounding error of floats. With no item, return the result.

    The carry is None once `sum` has given that up for good.
    """
    cls = type(total)
    if not items:
        if cls is complex and carry is not None:
            return complex(add_to_sum(total.real, carry.real), add_to_sum(total.imag, carry.imag))
        return total + carry if carry and math.isfinite(carry) else total
    (item,) = items
    if carry is not None and cls is float and (type(item) is float or (SUM_CARRIES_ALL and isinstance(item, int))):
        new = total + (item := float(item))
        return new, carry + ((total - new) + item if abs(total) >= abs(item) else (item - new) + total)
    if carry is not None and cls is complex and (type(item) is complex or isinstance(item, int | float)):
        real = add_to_sum(total.real, carry.real, float(item.real))
        imag = add_to_sum(total.imag, carry.imag, item.imag) if type(item) is complex else (total.imag, carry.imag)
        return complex(real[0], imag[0]), complex(real[1], imag[1])
    is_word = isinstance(item, int) and -(2**63) <= item < 2**63
    if carry is not None and cls is float and is_word:
        return total + float(item), carry
    new = add_to_sum(total, carry) + item
    is_whole = cls is int and is_word and type(item) in (int, bool) and -(2**63) <= new < 2**63
    is_later = (cls is int and type(new) is float) or (SUM_CARRIES_ALL and cls in (int, float) and type(new) is complex)
    return new, 0.0 if carry is not None and (is_whole or is_later) else None


SUM_CARRIES_ALL = sys.version_info >= (3, 14)  # Also the errors of ints among floats, and of complex numbers.
HELPERS: dict[object, Callable[..., object]] = {min: lambda: min(()), max: lambda: max(())}
HELPERS |= {sum: add_to_sum} if _TEMPLATES[sum] is _COMPENSATED_SUM else {}


def consumed_generator(call: ast.Call) -> ast.GeneratorExp | None:
    """Return the generator expression in a call that is spelt like one that takes all its items at once."""
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    is_spelt_so = name in CONSUMER_NAMES and len(call.args) == 1 and (name == "sorted" or not call.keywords)
    return call.args[0] if is_spelt_so and isinstance(call.args[0], ast.GeneratorExp) else None


def keyed_search(call: ast.Call) -> ast.GeneratorExp | None:
    """Return the generator of the keys in a call that is spelt like `min(items, key=...)`."""
    match call:
        case ast.Call(ast.Name("min" | "max"), [items], [ast.keyword("key", key)]) if type(items) is not ast.Starred:
            pass
        case _:
            return None
    match key:
        case ast.Lambda(ast.arguments([], [ast.arg(name)], None, [], [], None, []), element):
            stands_for = "<lambda>"
        case ast.Name() | ast.Attribute(ast.Name()) if not is_temporary(getattr(key, "value", key).id):  # type: ignore[union-attr]
            name, stands_for = f"{HIDDEN}_each", UNSEEN
            element = at(key, ast.Call(key, [ast.Name(name, ast.Load())], []))
        case _:
            return None
    target = _targets.setdefault(key, at(key, ast.Name(name, ast.Store())))
    node = at(call, ast.GeneratorExp(element, [ast.comprehension(target, items, [], 0)]))
    node.stands_for = stands_for  # type: ignore[attr-defined]
    return node


def unconsumed_generators(code: list[ast.stmt]) -> set[ast.expr]:
    """Return the generator expressions and the lambdas that may outlive the statement that makes them."""
    nodes = [node for statement in code for node in ast.walk(statement)]
    consumed = {consumed_generator(node) for node in nodes if isinstance(node, ast.Call)}
    return {node for node in nodes if isinstance(node, ast.GeneratorExp | ast.Lambda) and node not in consumed}


def recipe_for(node: Comprehension, consumer: Any) -> object:
    """Return the built-in function whose work the loop does, or None. After `list`, the consumer is still called."""
    if not isinstance(node, ast.GeneratorExp):
        return _DISPLAYS[type(node)]
    if hasattr(node, "stands_for"):
        return consumer if consumer is min or consumer is max else None
    if any(consumer is each for each in REDUCERS):
        return consumer
    is_join = type(consumer) is BuiltinMethodType and type(consumer.__self__) is str and consumer.__name__ == "join"
    return list if is_join or any(consumer is each for each in GATHERERS) else None


def free_names(node: Comprehension, outer: Collection[str]) -> list[str]:
    """Return the variables of the function around it that it may read."""
    own = {name.id for each in node.generators for name in ast.walk(each.target) if isinstance(name, ast.Name)}
    return sorted({each.id for each in ast.walk(node) if isinstance(each, ast.Name) and each.id in outer} - own)


def loop_function(
    node: Comprehension, recipe: object, source: Source, statement: ast.stmt, outer: Definition | None
) -> Definition | None:
    """It takes the first iterable, paired with any helper. The report shows it as the `statement` that it is in."""
    key = node.generators[0].target, recipe, source, source.filename  # A part of a split statement has a copy of it.
    return _once(key, lambda: _write(node, recipe, source, statement, outer) if _can_be_moved(node) else None)


def _once(key: object, write: Callable[[], Definition | None]) -> Definition | None:
    if key not in _made:
        if len(_made) >= MOST_FUNCTIONS_KEPT:
            del _made[next(iter(_made))]
        _made[key] = write()
    return _made[key]


def _can_be_moved(node: Comprehension) -> bool:
    barred = ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom, *NEW_SCOPES
    names = {"super", *LOOK_AT_THEIR_FRAME}
    return not any(
        isinstance(each, barred) or getattr(each, "is_async", 0) or getattr(each, "id", None) in names
        for each in ast.walk(node)
    )


class _Filler(ast.NodeTransformer):
    def __init__(self, node: ast.expr, parts: dict[str, ast.expr | None]) -> None:
        self.node, self.parts = node, parts

    def statements(self, text: str) -> list[ast.stmt]:
        tree = quietly_compile(text, "<graphmagic>", "exec", ast.PyCF_ONLY_AST)
        for each in ast.walk(tree):
            ast.copy_location(each, self.node)
        return self.visit(tree).body

    def visit_Name(self, name: ast.Name) -> ast.expr:
        return self.parts.get(name.id) or at(name, ast.Name(HIDDEN + name.id, name.ctx))


def _write(
    node: Comprehension, recipe: object, source: Source, origin: ast.stmt, outer: Definition | None
) -> Definition:
    parts = {"KEY": getattr(node, "key", None), "ELEMENT": node.value if isinstance(node, ast.DictComp) else node.elt}
    parts |= {"EMPTY_SET": at(node, ast.Set([])), "_given": at(node, ast.Constant(0))}
    parts["TARGET"] = at(node, ast.Name(getattr(node.generators[0].target, "id", ""), ast.Load()))
    templates = _KEYED_TEMPLATES if hasattr(node, "stands_for") else _TEMPLATES
    before, body, after = map(_Filler(node, parts).statements, templates[recipe])
    for index, clause in reversed(list(enumerate(node.generators))):
        for test in reversed(clause.ifs):
            body = [at(test, ast.If(test, body, []))]
        iterable = clause.iter if index else at(node, ast.Name(ITERABLE, ast.Load()))
        body = [at(node, ast.For(clause.target, iterable, body, []))]
        body[0].col_offset += index  # A loop's cursor is named by its position.
    free = free_names(node, {*outer.local_names, *outer.code.co_freevars} if outer else ())
    name = getattr(node, "stands_for", None) or _NAMES[type(node)]
    start = _Filler(node, {}).statements("_iterable, _helper = _iterable") if recipe in HELPERS else []
    return _define(name, ["_iterable"], free, [*start, *before, *body, *after], node, source, origin)


def cached_call(call: ast.expr, count: int, *, is_bare: bool, source: Source, statement: ast.stmt) -> Definition:
    """Return the function for one call through `functools.cache`. If its key `is_bare`, that is its only argument."""

    def write() -> Definition:
        names, fields = [f"_argument{index}" for index in range(count)], memoising.offsets()
        assert fields
        parts = {
            "KEY": names[0] if is_bare else f"({''.join(name + ',' for name in names)})",
            "ARGUMENTS": ",".join(names),
        }
        text = re.sub(
            "KEY|ARGUMENTS|HITS|MISSES",
            lambda word: parts.get(word[0]) or str(getattr(fields, word[0].lower())),
            memoising.TEMPLATE,
        )
        parameters = ["_wrapper", "_cache", "_function", "_count", *names]
        return _define(UNSEEN, parameters, [], _Filler(call, {}).statements(text), call, source, statement)

    return _once((extent(call), count, is_bare, source, source.filename), write)  # type: ignore[return-value]


def mapping_loop(source: Source, statement: ast.stmt) -> Definition:
    """Return the function that calls another for each item, as pandas' `apply` does."""

    def write() -> Definition:
        node = at(statement, ast.Constant(None))
        text = "_items = []\nfor _item in _iterable:\n _items.append(_function(_item, *_arguments))\nreturn _items"
        parameters = ["_iterable", "_function", "_arguments"]
        return _define(UNSEEN, parameters, [], _Filler(node, {}).statements(text), node, source, statement)

    return _once((statement, source, source.filename), write)  # type: ignore[return-value]


def _define(
    name: str,
    parameters: list[str],
    free: list[str],
    body: list[ast.stmt],
    node: ast.expr,
    source: Source,
    origin: ast.stmt,
) -> Definition:
    text = f"def scope({', '.join(free)}):\n def {HIDDEN}({', '.join(HIDDEN + each for each in parameters)}): pass"
    module = quietly_compile(text, "<graphmagic>", "exec", ast.PyCF_ONLY_AST)
    for each in ast.walk(module):
        ast.copy_location(each, node)
    function = module.body[0].body[0]
    function.body = body
    for each in ast.walk(function):
        if isinstance(each, ast.stmt):
            derive(each, origin, Role.LOOP)
    code = next(
        each for each in nested_code(quietly_compile(module, source.filename, "exec", 0)) if each.co_name == HIDDEN
    )
    definition = Definition(code.replace(co_name=name, co_qualname=name), source, function.args, body, function, True)
    register_generated(definition)
    return definition


def is_unseen(entry: TracebackType) -> bool:
    """Say whether an entry of a traceback is in one of these functions, where Python would have no frame."""
    code = entry.tb_frame.f_code
    if (
        not any(name.startswith(HIDDEN + "_") for name in code.co_varnames + code.co_cellvars + code.co_freevars)
        or code.co_name[0] != "<"
    ):
        return False
    if code.co_name not in (_NAMES[ast.GeneratorExp], "<lambda>"):
        return code.co_name == UNSEEN or sys.version_info >= (3, 12)
    extents = [(line, column, end_line, end_column) for line, end_line, column, end_column in code.co_positions()]
    made = {extent(each.syntax) for each in _made.values() if each and each.code.co_filename == code.co_filename}
    # Of the comprehensions in the code, the one that starts first is the function itself.
    is_whole = extents[entry.tb_lasti // 2] == min(made.intersection(extents), default=None)
    return is_whole and (code.co_name == "<lambda>" or dis.opname[code.co_code[entry.tb_lasti]] != "FOR_ITER")


def as_function(definition: Definition, globals_: dict[str, Any], cells: dict[str, CellType]) -> FunctionType:
    return FunctionType(
        definition.code, globals_, None, None, tuple(cells[each] for each in definition.code.co_freevars)
    )


def call_as_written(definition: Definition, call: Callable[[], object]) -> object:
    """A generator turns StopIteration into another error."""
    try:
        return call()
    except StopIteration as error:
        if definition.name != _NAMES[ast.GeneratorExp]:
            raise
        raise RuntimeError("generator raised StopIteration") from error


def is_nested(node: Comprehension) -> bool:
    return len(node.generators) > 1 or any(
        isinstance(each, COMPREHENSIONS) for each in ast.walk(node) if each is not node
    )
