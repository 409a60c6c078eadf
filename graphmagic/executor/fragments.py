"""Compiles instrumented code for functions, and for pieces of a cell or a function that are run on their own."""

import ast
import enum
from types import CodeType
from typing import Any

from graphmagic.executor.instrumenter import Instrumenter
from graphmagic.frontend.definitions import FUTURE_FLAGS, Definition, nested_code, quietly_compile, requalified
from graphmagic.frontend.syntax import at, walk_scope

FRAME = "__graphmagic__"
OPENER = "__graphmagic_open__"
_WRAPPER = "__graphmagic_scope__"


class Jump(enum.IntEnum):
    """How a piece of code ended."""

    BREAK = 0
    NEXT = 1
    CONTINUE = 2
    RETURN = 3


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
    """The code takes the frame, and returns it if the user's code does not return. Its variables are cells."""
    finish = ast.Return(ast.Name(FRAME, ast.Load()))
    return _compile_function(definition, _arguments([ast.arg(FRAME)]), [*body, finish], variable_names(definition))


def compile_twin(body: list[ast.stmt], definition: Definition) -> CodeType:
    """The twin keeps its variables in cells, so that native code and fragments can reach them."""
    names = [ast.Name(name, ast.Load()) for name in variable_names(definition)]
    cells = ast.Lambda(_arguments([]), ast.Tuple([*names], ast.Load()))
    opening = ast.withitem(ast.Call(ast.Name(OPENER, ast.Load()), [cells], []), ast.Name(FRAME, ast.Store()))
    spec = definition.arguments

    def bare(each: ast.arg | None) -> Any:
        return each and ast.arg(each.arg)

    positional_only, positional, keyword_only = (
        [*map(bare, each)] for each in (spec.posonlyargs, spec.args, spec.kwonlyargs)
    )
    arguments = ast.arguments(
        positional_only, positional, bare(spec.vararg), keyword_only, [None] * len(keyword_only), bare(spec.kwarg), []
    )
    # A variable that is only annotated, or only assigned in unreachable code, must still be local.
    locals_ = [ast.Name(name, ast.Del()) for name in variable_names(definition) if name in definition.local_names]
    declare = [ast.If(ast.Constant(False), [ast.Delete([*locals_])], [])] if locals_ else []
    return _compile_function(
        definition, arguments, [*declare, ast.With([opening], body)], [OPENER, *definition.code.co_freevars]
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
    wrapper = at(definition.syntax, _function(_WRAPPER, _arguments([ast.arg(name) for name in outer]), [function]))
    module = quietly_compile(ast.Module([wrapper], []), original.co_filename, "exec", original.co_flags & FUTURE_FLAGS)
    code = next(each for each in nested_code(module) if each.co_name == function.name)
    return requalified(code, code.co_qualname, original.co_qualname).replace(co_name=original.co_name)
