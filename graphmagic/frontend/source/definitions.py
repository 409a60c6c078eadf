"""Finds the syntax of a user's function, and proves that it is the code that Python would run."""

import __future__

import ast
import collections
import contextlib
import functools
import inspect
import itertools
import linecache
import textwrap
import traceback
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeGuard

from graphmagic.frontend.source.origins import is_user_file, is_user_module
from graphmagic.frontend.source.syntax import at, walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.activations import Definition
from graphmagic.ir.locks import COMPILING
from graphmagic.ir.own_warnings import OwnWarnings
from graphmagic.ir.places import cell_contents
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Source

FUTURE_FLAGS = __future__.annotations.compiler_flag
MOST_FUNCTIONS_KEPT = 1024
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
LOOK_AT_THEIR_FRAME = frozenset({"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe", "breakpoint"})


_Home = tuple[str, int]  # A function's name and first line.
_File = tuple[str, tuple[str, ...]]
_received: dict[_Home, collections.deque[_File]] = collections.defaultdict(lambda: collections.deque(maxlen=8))


class Transparent:
    """A callable that only calls its `function`, so the compiler may look through it."""

    function: Any


def looked_through(callee: Any) -> object:
    """`isinstance` would ask the user's object for its `__class__`."""
    return callee.function if issubclass(type(callee), Transparent) else callee


class Prologue:
    """What a `jit` function asks before it runs the user's `code`. It is the last constant of the function's own."""

    code: CodeType


def prologue_of(code: CodeType) -> Prologue | None:
    last = code.co_consts[-1] if code.co_consts else None
    return last if isinstance(last, Prologue) else None


def is_jitted(callee: Any) -> bool:
    cls = type(callee)
    return issubclass(cls, Transparent) or (cls is FunctionType and prologue_of(callee.__code__) is not None)


def sources_to_send(first: object) -> dict[_Home, _File]:
    """Return a function's sources for a pickle. Another process has no copy of a notebook's cells."""
    functions, sources = [first] if is_user_function(first) else [], {}
    for function in functions:
        code = function.__code__
        with contextlib.suppress(Unsupported):
            source = definition_of(code).source
            sources[code.co_name, code.co_firstlineno] = source.filename, tuple(source.lines)
        names = (name for each in (code, *nested_code(code)) for name in each.co_names)
        reached = [*map(function.__globals__.get, names), *map(cell_contents, function.__closure__ or ())]
        functions += [each for each in reached if is_user_function(each) and each not in functions]
    return sources


def receive_sources(sources: dict[_Home, _File]) -> None:
    for home, file in sources.items():
        if file not in _received[home]:
            _received[home].append(file)
            _found.clear()


@functools.lru_cache(maxsize=MOST_FUNCTIONS_KEPT)
def rebound_outer_names(definition: Definition) -> list[str]:
    nodes = walk_scope(definition.body)
    return [name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names]


def is_user_function(function: object) -> TypeGuard[FunctionType]:
    if type(function) is not FunctionType:
        return False
    return is_user_file(function.__code__.co_filename) or id(function.__code__) in _generated


def module_of(value: Any) -> object:
    """Return the name of a module, or that of the module of a class or an instance, without running its code."""
    cls = type(value)
    if cls is MethodType:
        return module_of(value.__self__)
    if cls is ModuleType:
        return vars(value).get("__name__")
    return type.__dict__["__module__"].__get__(value if issubclass(cls, type) else cls)


def is_users(value: Any) -> bool:
    """Say whether a value is one of the user's functions, modules, classes or instances."""
    value = looked_through(value.__func__ if type(value) is MethodType else value)
    return is_user_function(value) or is_user_module(module_of(value))


def is_user_code(code: CodeType) -> bool:
    return is_user_file(code.co_filename) and code.co_filename != "<string>"  # That is a dataclass's method.


def is_from_signal_handler(error: BaseException) -> bool:
    """For an error out of the compiler or native code. They call none of the user's functions, but a signal does."""
    return any(is_user_code(frame.f_code) for frame, _ in traceback.walk_tb(error.__traceback__))


_generated: weakref.WeakValueDictionary[int, Definition] = weakref.WeakValueDictionary()


def register_generated(definition: Definition) -> None:
    """Make a function that was compiled from a graph known, for as long as the caller keeps its definition."""
    _generated[id(definition.code)] = definition


def is_known(code: CodeType) -> bool:
    """Say whether `definition_of` will be quick."""
    return id(code) in _generated or (code, code.co_filename) in _found


# With the lines that were searched, since a function whose source was not found may be in the file's next version.
_found: dict[tuple[CodeType, str], tuple[Definition | tuple[reasons.Reason, str], list[str]]] = {}


def definition_of(code: CodeType) -> Definition:
    """Raises `Unsupported` for a function that only Python can run."""
    if (generated := _generated.get(id(code))) is not None:
        return generated
    code = prologue.code if (prologue := prologue_of(code)) else code
    key = code, code.co_filename
    found, searched = _found.get(key, (None, []))
    if not isinstance(found, Definition):
        linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename)
        if found is None or lines != searched:
            found = _find(code, lines)
            if len(_found) >= MOST_FUNCTIONS_KEPT:
                _found.pop(next(iter(_found)), None)
            _found[key] = found, lines
    if isinstance(found, tuple):
        raise Unsupported(*found)
    return found


def _find(code: CodeType, lines: list[str]) -> Definition | tuple[reasons.Reason, str]:
    if code.co_flags & _SUSPENDS:
        return reasons.NOT_INLINED, "is a generator or a coroutine"
    if LOOK_AT_THEIR_FRAME & set(code.co_names):
        return reasons.NOT_INLINED, "looks at its own frame"
    own = code.co_filename, tuple(lines)
    files = itertools.chain([own], _received.get((code.co_name, code.co_firstlineno), ()), _respelt(code, own))
    return next(filter(None, (_find_in(code, *_parse(*file)) for file in files)), (reasons.NO_SOURCE, code.co_name))


def _respelt(code: CodeType, file: _File) -> Iterator[_File]:
    """`%autoreload` compiles an edited function on its own, from the text that `ast.unparse` gives."""
    tree = _parse(*file)[1] if code.co_firstlineno <= 2 and not code.co_freevars else None
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            text, (owner, _, _) = ast.unparse(node), code.co_qualname.rpartition(".")
            if owner.isidentifier():
                text = f"class {owner}:\n{textwrap.indent(text, '    ')}"
            yield file[0], tuple(text.splitlines(keepends=True))


def _find_in(code: CodeType, source: Source, tree: ast.Module | None) -> Definition | tuple[reasons.Reason, str] | None:
    for statement in tree.body if tree else []:
        for syntax in _candidates(statement, code):
            if tree and any(_compiles_to(unit, syntax, code) for unit in ([statement], tree.body)):
                body: list[ast.stmt] = (
                    syntax.body if isinstance(syntax.body, list) else [at(syntax.body, ast.Return(syntax.body))]
                )
                if "." in code.co_qualname and _has_private_names(syntax):
                    return reasons.NOT_INLINED, "uses a class's private names"
                return Definition(code, source, syntax.args, body, syntax)
    return None


@functools.lru_cache(maxsize=64)
def _parse(filename: str, lines: tuple[str, ...]) -> tuple[Source, ast.Module | None]:
    source = Source(filename, list(lines))
    try:
        return source, quietly_compile("".join(lines), filename, "exec", ast.PyCF_ONLY_AST)
    except SyntaxError:
        return source, None


def quietly_compile(syntax: Any, filename: str, mode: str, flags: int, on_warning: str = "ignore") -> Any:
    """Compile the user's code once more. Python has already warned about it."""
    with COMPILING, OwnWarnings(on_warning):  # Python 3.11 can fail when two threads build syntax trees at once.
        return compile(syntax, filename, mode, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _candidates(statement: ast.stmt, code: CodeType) -> Iterator[ast.FunctionDef | ast.Lambda]:
    if _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
        for node in ast.walk(statement):
            if isinstance(node, ast.FunctionDef | ast.Lambda) and _is_home_of(node, code):
                yield node


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", []))])


def _is_home_of(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if _first_line(node) != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if isinstance(node, ast.FunctionDef):
        return True
    # Several lambdas can share a line. The code belongs to the one whose body it spans.
    spans = [(line, column, end_line, end) for line, end_line, column, end in code.co_positions() if end]
    body = node.body
    return bool(spans) and (body.lineno, body.col_offset) == min(span[:2] for span in spans)


def _compiles_to(unit: list[ast.stmt], syntax: ast.AST, code: CodeType) -> bool:
    # IPython compiles a cell a statement at a time, and `import` compiles a whole file. The bytecode can differ.
    try:
        module = quietly_compile(ast.Module(unit, []), code.co_filename, "exec", code.co_flags & FUTURE_FLAGS)
    except SyntaxError:
        return False
    return any(each == code for each in nested_code(module))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from nested_code(each)


def _has_private_names(syntax: ast.AST) -> bool:
    names = (getattr(node, field, None) for node in ast.walk(syntax) for field in ("id", "attr", "arg"))
    return any(isinstance(name, str) and name.startswith("__") and not name.endswith("__") for name in names)


def in_file(code: CodeType, filename: str) -> CodeType:
    constants = tuple(in_file(each, filename) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_filename=filename, co_consts=constants)


def requalified(item: object, old: str, new: str) -> Any:
    """Give nested functions and classes the qualified names that they have in the user's function."""
    if isinstance(item, CodeType):
        constants = tuple(requalified(each, old, new) for each in item.co_consts)
        return item.replace(co_qualname=requalified(item.co_qualname, old, new), co_consts=constants)
    return new + item.removeprefix(old) if isinstance(item, str) and item.startswith(old) else item
