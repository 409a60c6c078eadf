"""Compiles instrumented code for functions, and for pieces of a cell or a function that are run on their own."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from graphmagic.executor.instrumenting.instrumenter import Instrumenter, rewritten
from graphmagic.frontend.source.comprehensions import ITERABLE
from graphmagic.frontend.source.definitions import FUTURE_FLAGS, Prologue, nested_code, quietly_compile, requalified
from graphmagic.frontend.source.syntax import RESULT, Jump, at, walk_scope
from graphmagic.ir.activations import Definition, parameters_of

FRAME = "__graphmagic__"
OPENER = "__graphmagic_open__"
_WRAPPER = "__graphmagic_scope__"
_STAND_IN, _GATE = "__graphmagic_for_", "<the gate of graphmagic>"


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def variable_names(definition: Definition) -> list[str]:
    """Return a function's local and free variables, in the order of a closure that holds them all."""
    return sorted(name for name in {*definition.local_names, *definition.code.co_freevars} if name.isidentifier())


def fragment_body(instrumenter: Instrumenter, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Wrap statements in a loop of one step, which a `break` or a `continue` for an outer loop can end."""

    def ended(jump: Jump) -> ast.stmt:
        return ast.Assign(
            [ast.Subscript(instrumenter.frame("jumps"), ast.Constant(-1), ast.Store())], ast.Constant(int(jump))
        )

    body = [*statements, ended(Jump.NEXT), ast.Break()]
    once = ast.For(
        instrumenter.frame("unused", ast.Store()),
        ast.Tuple([ast.Constant(None)], ast.Load()),
        body,
        [ended(Jump.CONTINUE)],
    )
    return [at(statements[0], once)]


def compile_cell_fragment(body: list[ast.stmt], filename: str, flags: int) -> CodeType:
    return quietly_compile(ast.Module(body, []), filename, "exec", flags & FUTURE_FLAGS)


def compile_function_fragment(body: list[ast.stmt], definition: Definition) -> CodeType:
    """The code returns the frame if the user's code does not return. Its variables are cells.

    A traceback names a function's parameters, so it has stand-ins for them, and gives those the same names.
    """
    spec, names = _bare(definition.arguments, lambda name: f"{_STAND_IN}{name}"), definition.parameters
    unbind = [ast.Delete([ast.Name(f"{_STAND_IN}{name}", ast.Del()) for name in names])] if names else []
    finish = ast.Return(ast.Name(FRAME, ast.Load()))
    code = _compile_function(definition, spec, [*unbind, *body, finish], [FRAME, *variable_names(definition)])
    return _as_shown(code.replace(co_varnames=tuple(name.removeprefix(_STAND_IN) for name in code.co_varnames)))


def _as_shown(code: CodeType) -> CodeType:
    """Python calls the parameter of a comprehension `.0`."""
    if ITERABLE not in code.co_varnames:
        return code
    plain, cells, free = (
        tuple(".0" if name == ITERABLE else name for name in names)
        for names in (code.co_varnames, code.co_cellvars, code.co_freevars)
    )
    return code.replace(co_varnames=plain, co_cellvars=cells, co_freevars=free)


def call_fragment(
    code: CodeType, globals_: dict[str, object], cells: dict[str, CellType], frame: object
) -> FunctionType:
    closure = tuple(
        [CellType(frame) if name == FRAME else cells[ITERABLE if name == ".0" else name] for name in code.co_freevars]
    )
    function = FunctionType(code, globals_, None, (None,) * code.co_argcount, closure)
    if code.co_kwonlyargcount:
        function.__kwdefaults__ = dict.fromkeys(code.co_varnames)
    return function


def compile_twin(body: list[ast.stmt], definition: Definition) -> CodeType:
    """The twin keeps its variables in cells, so that native code and fragments can reach them."""
    names = [ast.Name(name, ast.Load()) for name in variable_names(definition)]
    cells = ast.Lambda(_arguments([]), ast.Tuple([*names], ast.Load()))
    opening = ast.withitem(ast.Call(ast.Name(OPENER, ast.Load()), [cells], []), ast.Name(FRAME, ast.Store()))
    whole = _parsed(f"if {FRAME}.run_whole(): return {FRAME}.take({RESULT!r})", definition.body[0])
    statements = [*_declared(definition), ast.With([opening], [*whole, *body])]
    outer = [OPENER, *definition.code.co_freevars]
    return _as_shown(_compile_function(definition, _bare(definition.arguments), statements, outer))


def with_prologue(definition: Definition, gate: Prologue) -> CodeType:
    """Return the user's own code, after a question to the gate. A call that the gate declines adds no frame."""
    values = "".join(f"{name}, " for name in definition.parameters)
    text = f"""
try:
    {FRAME} = {_GATE!r}.enter({values})
except:
    {_GATE!r}.trim()
    raise
if {FRAME} is not {_GATE!r}:
    return {FRAME}
del {FRAME}"""
    first = next((each for each in definition.body if not is_docstring(each)), definition.body[0])
    body = [*_declared(definition), *_parsed(text, first), *rewritten(definition.body, _without_declaration)]
    code = _compile_function(definition, _bare(definition.arguments), body, list(definition.code.co_freevars))
    constants = [gate if type(each) is str and each == _GATE else each for each in code.co_consts]
    return code.replace(co_consts=(*constants, gate), co_flags=definition.code.co_flags)


def _without_declaration(node: ast.AST) -> ast.AST:
    return at(node, ast.Pass()) if isinstance(node, ast.Global | ast.Nonlocal) else node


@functools.lru_cache(maxsize=256)
def binder_for(code: CodeType) -> CodeType:
    """Return the code of a function with the same parameters, which returns their values."""
    names = [f"value{index}" for index in range(len(parameters_of(code)))]
    binder = eval(f"lambda {', '.join(names)}: ({''.join(f'{name}, ' for name in names)})").__code__
    kinds = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    counts = {f"co_{kind}argcount": getattr(code, f"co_{kind}argcount") for kind in ("", "posonly", "kwonly")}
    return binder.replace(co_varnames=parameters_of(code), co_flags=binder.co_flags | kinds, **counts)


def _parsed(text: str, place: ast.stmt) -> list[ast.stmt]:
    """Return statements that all stand at the start of one of the user's."""
    statements = quietly_compile(text, "<graphmagic>", "exec", ast.PyCF_ONLY_AST).body
    nodes: list[Any] = [node for statement in statements for node in ast.walk(statement) if node._attributes]
    for node in nodes:
        node.lineno = node.end_lineno = place.lineno
        node.col_offset = node.end_col_offset = place.col_offset
    return statements


def _declared(definition: Definition) -> list[ast.stmt]:
    """A variable that is only annotated, or only assigned in unreachable code, must still be local, in its order."""
    code = definition.code
    names = [ast.Name(name, ast.Del()) for name in code.co_varnames + code.co_cellvars if name.isidentifier()]
    return [at(definition.body[0], ast.If(ast.Constant(False), [ast.Delete([*names])], []))] if names else []


def _bare(spec: ast.arguments, rename: Callable[[str], str] = str) -> ast.arguments:
    """Return the parameters without their defaults and annotations."""

    def bare(each: ast.arg | None) -> Any:
        return each and ast.arg(rename(each.arg))

    positional_only, positional, keyword_only = (
        [*map(bare, each)] for each in (spec.posonlyargs, spec.args, spec.kwonlyargs)
    )
    return ast.arguments(
        positional_only, positional, bare(spec.vararg), keyword_only, [None] * len(keyword_only), bare(spec.kwarg), []
    )


def _arguments(positional: list[ast.arg]) -> ast.arguments:
    return ast.arguments([], positional, None, [], [], None, [])


def _function(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    function = ast.parse("def function(): pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.name, function.args, function.body = name, arguments, body
    return function


def _compile_function(
    definition: Definition, arguments: ast.arguments, body: list[ast.stmt], outer: list[str]
) -> CodeType:
    original = definition.code
    declared = sorted(
        {name for node in walk_scope(definition.body) if isinstance(node, ast.Global) for name in node.names}
    )
    declarations = [kind(names) for kind, names in ((ast.Global, declared), (ast.Nonlocal, outer)) if names]
    function = at(definition.syntax, _function(f"{_WRAPPER}function", arguments, [*declarations, *body]))
    # Its first line is that of its first decorator. This code only runs as a constant of the wrapper.
    decorators = getattr(definition.syntax, "decorator_list", [])[:1]
    function.decorator_list = [at(each, ast.Constant(None)) for each in decorators]
    wrapper = at(definition.syntax, _function(_WRAPPER, _arguments([ast.arg(name) for name in outer]), [function]))
    module = quietly_compile(ast.Module([wrapper], []), original.co_filename, "exec", original.co_flags & FUTURE_FLAGS)
    code = next(each for each in nested_code(module) if each.co_name == function.name)
    return requalified(code, code.co_qualname, original.co_qualname).replace(co_name=original.co_name)
