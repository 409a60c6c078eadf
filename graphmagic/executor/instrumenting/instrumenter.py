"""Rewrites the user's statements so that each first asks the frame whether native code has done its work.

    y = a * b + c      becomes      if frame.enter(3):
                                        y = a * b + c

What Python runs is always the user's own syntax, at its own position, so tracebacks, warnings and NumPy's reuse of
temporaries are as they would be without the compiler. The user's tree is never changed.
"""

import ast
import copy
import functools
from collections.abc import Callable, Collection
from typing import Any, Protocol

import numpy as np

from graphmagic.executor.instrumenting.claims import claimed_name
from graphmagic.executor.tuning.kinds import reads_of
from graphmagic.frontend.islands.splitting import is_kept
from graphmagic.frontend.source.comprehensions import Comprehension, consumed_generator, keyed_search
from graphmagic.frontend.source.derived import Role, derive
from graphmagic.frontend.source.method_lookup import OWNER, looked_up_early
from graphmagic.frontend.source.syntax import (
    COMPREHENSIONS,
    HIDDEN,
    NEW_SCOPES,
    RESULT,
    as_update,
    assignment,
    at,
    contains,
    extent,
    is_temporary,
    may_be_iterator,
    suspends,
)

DEEPEST_LOOP = 4  # Each takes three of the twenty blocks that Python can nest. Native code compiles deeper ones too.
_LEFT_ALONE = (*NEW_SCOPES, ast.Constant, ast.expr_context, ast.operator)


class Sites(Protocol):
    def statement_site(self, block: list[ast.stmt], index: int) -> int: ...

    def expression_site(self, owner: ast.stmt, expression: ast.expr) -> int: ...

    def has_claim(self, statement: ast.stmt) -> bool: ...

    def loop_site(self, loop: ast.For | ast.While) -> int: ...

    def comprehension_site(self, owner: ast.stmt, comprehension: Comprehension) -> int: ...


def rewritten(node: Any, change: Callable[[Any], object]) -> Any:
    """Apply `change` from the leaves up, copying only what it changes. Nested scopes are left alone."""
    cls: type = type(node)
    if cls is list:
        items = [rewritten(item, change) for item in node]
        return node if items == node else items
    if (fields := _fields_to_rewrite(cls)) is None:
        return node
    original = node
    if isinstance(node, COMPREHENSIONS):  # Only what it runs over belongs to this scope.
        node = _running_over(node, rewritten(node.generators[0].iter, change))
    for name in fields:
        if (old := getattr(original, name, None)) and (new := rewritten(old, change)) is not old:
            node = copy.copy(original) if node is original else node
            setattr(node, name, new)
    return change(node)


def _running_over(node: Comprehension, iterable: ast.expr) -> Comprehension:
    first = node.generators[0]
    if iterable is first.iter:
        return node
    changed = copy.copy(node)
    changed.generators = [ast.comprehension(first.target, iterable, first.ifs, first.is_async), *node.generators[1:]]
    return changed


@functools.cache
def _fields_to_rewrite(cls: type) -> tuple[str, ...] | None:
    if issubclass(cls, COMPREHENSIONS):
        return ()
    if not issubclass(cls, ast.AST) or issubclass(cls, _LEFT_ALONE):
        return None
    return tuple(name for name in cls._fields if name not in ("id", "attr", "ctx", "op"))


def _is_formula(node: object) -> bool:
    """Say quickly that there is nothing to rewrite in a statement, as in most of a long stencil."""
    if isinstance(node, list):
        return all(map(_is_formula, node))
    return isinstance(node, ast.Assign | ast.AugAssign) and reads_of(node).is_formula


def _may_be_mapping(call: ast.Call) -> bool:
    is_spelt_so = getattr(call.func, "attr", None) in ("apply", "map") and len(call.args) == 1
    has_usual_options = all(each.arg in ("axis", "args") for each in call.keywords)
    return is_spelt_so and has_usual_options and isinstance(call.args[0], ast.Name | ast.Lambda | ast.Attribute)


_APPENDING = """
if True:
    {text} = {name}
    {more} = ...
    {name} = None
    try:
        {update}
        {more} = None  # Python 3.13 would join the store with a load that came next, and then copy after all.
    finally:
        {name} = {text}
        del {text}, {more}
"""


def _appended_in_place(node: ast.stmt, name: str) -> ast.stmt:
    """Python only appends to a string without copying it in a plain local variable, and ours are cells."""
    text, more, update = f"{HIDDEN}_text", f"{HIDDEN}_more", as_update(node)
    assert update
    addition = f"{text} += {more}" if update is node else f"{text} = {text} + {more}"
    changed: Any = ast.parse(_APPENDING.format(text=text, more=more, name=name, update=addition)).body[0]
    for each in ast.walk(changed):
        ast.copy_location(each, node)
    changed.body[1].value = update.value
    return changed


class Instrumenter:
    """`first_argument` is the function's, for `super()`, or None in a cell. `texts` are locals that may be strings."""

    def __init__(
        self,
        sites: Sites,
        frame: str,
        *,
        in_function: bool,
        first_argument: str | None = None,
        texts: Collection[str] = (),
    ) -> None:
        self.sites, self.frame_name = sites, frame
        self.in_function, self.first_argument = in_function, first_argument
        self.loop_depth, self.texts = 0, texts
        self._owner: ast.stmt = ast.Pass()  # The statement whose expressions are being rewritten.

    def frame(self, name: str, context: ast.expr_context | None = None) -> ast.Attribute:
        return ast.Attribute(ast.Name(self.frame_name, ast.Load()), name, context or ast.Load())

    def ask(self, method: str, *arguments: Any) -> ast.Call:
        return ast.Call(
            self.frame(method), [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments], []
        )

    def plain(self, node: object) -> Any:
        """Return code that runs as the user wrote it, but can read the compiler's temporaries."""
        return node if not self.texts and _is_formula(node) else rewritten(node, self._make_plain)

    def _make_plain(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if is_temporary(name) and not is_kept(name):
                return at(node, self.ask("take", name))
            case ast.Name(id=name) if is_temporary(name):
                return at(node, ast.Subscript(self.frame("temporaries"), ast.Constant(name), node.ctx))
            case ast.Attribute(owner, attribute) if method := looked_up_early(attribute):
                found = ast.Attribute(self.ask("take", OWNER), method, ast.Load())
                test = self.ask("defers_lookup", owner, method)
                return at(node, ast.IfExp(test, self.ask("take", OWNER), self.ask("holder_of", found, method)))
            case ast.AugAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]) if name in self.texts and as_update(node):
                return _appended_in_place(node, name)
            case ast.Global() | ast.Nonlocal():  # A function's are repeated at its top.
                return at(node, ast.Pass())
            case ast.AnnAssign(target=ast.Name()) if self.in_function:
                return at(node, ast.Assign([node.target], node.value) if node.value else ast.Pass())
            case ast.Call(func=ast.Name(id="super"), args=[]) if self.first_argument:
                return at(
                    node,
                    ast.Call(
                        node.func, [ast.Name(each, ast.Load()) for each in ("__class__", self.first_argument)], []
                    ),
                )
        return node

    def watched(self, node: object) -> Any:
        """As `plain`, and comprehensions and calls to the user's functions go to their instrumented twins."""
        return (
            node
            if not self.texts and _is_formula(node)
            else rewritten(node, lambda each: self._make_plain(self._route(each)))
        )

    def _route(self, node: ast.AST) -> ast.AST:
        generator = consumed_generator(node) or keyed_search(node) if isinstance(node, ast.Call) else None
        comprehension = generator or (node if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp) else None)
        if comprehension is None or suspends([comprehension]):
            return self._route_call(node)
        iterable = comprehension.generators[0].iter
        otherwise: ast.expr = _running_over(comprehension, at(iterable, self.ask("handed")))
        operands, keywords = [self._kept_open(iterable)], getattr(node, "keywords", [])
        if isinstance(node, ast.Call):
            operands.insert(0, node.func)
            otherwise = ast.Call(
                self.ask("handed"), [otherwise if node.args[0] is generator else self.ask("handed")], keywords
            )
        test = self.ask("offer", self.sites.comprehension_site(self._owner, comprehension), *operands)
        return at(node, ast.IfExp(test, ast.Call(self.ask("handed"), [], keywords), otherwise))

    def _route_call(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.Call) or (isinstance(node.func, ast.Name) and node.func.id == "super"):
            return node
        if node.keywords and hasattr(np.ndarray, getattr(node.func, "attr", "")):
            return node  # Called as a bound method, it would word its refusal of a keyword differently.
        callee = at(node.func, self.ask("callee", node.func))
        call = ast.copy_location(ast.Call(callee, node.args, node.keywords), node)
        if _may_be_mapping(node):
            call = at(node, ast.Call(ast.Call(self.frame("mapping"), [callee, *node.args], node.keywords), [], []))
        return at(node, self.ask("gave", extent(node), call))

    def guarded(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """Take the compiler's own frames out of a traceback before the user's code can see it."""
        return [at(body[0], ast.With([ast.withitem(self.frame("guard"))], body))] if body else []

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [new for index in range(len(statements)) for new in self.statement(statements, index)]

    def statement(self, block: list[ast.stmt], index: int) -> list[ast.stmt]:
        node = self._owner = block[index]
        if isinstance(node, ast.For | ast.While):
            can_be_split_up = self.loop_depth < DEEPEST_LOOP
            return self._loop(node) if can_be_split_up else [self.plain(node)]
        if isinstance(node, ast.If):
            return [at(node, ast.If(self.expression(node, node.test), self.block(node.body), self.block(node.orelse)))]
        number = self.sites.statement_site(block, index)
        in_python, enter = self._with_blocks(node), self.ask("enter", number)
        instead: list[ast.stmt] = [ast.Return(self.ask("take", RESULT))] if isinstance(node, ast.Return) else []
        if not self.sites.has_claim(node):
            return [at(node, ast.If(enter, [in_python], instead))]
        if isinstance(in_python, ast.Return) and in_python.value:
            return [
                at(
                    node,
                    ast.Return(self.ask("verify", number, ast.IfExp(enter, in_python.value, self.ask("take", RESULT)))),
                )
            ]
        name = claimed_name(node) or ""
        verify = self.ask("verify", number, ast.Name(name, ast.Load()))
        return [at(node, ast.If(enter, [in_python], [])), at(node, ast.Assign([ast.Name(name, ast.Store())], verify))]

    def _with_blocks(self, node: object) -> ast.stmt:
        if not isinstance(node, ast.With | ast.AsyncWith | ast.Try | ast.TryStar | ast.Match | ast.AsyncFor):
            return self.watched(node)
        node = copy.copy(node)
        for name, value in ast.iter_fields(node):
            if name in ("handlers", "cases"):
                setattr(node, name, [self._clause(each) for each in value])
            elif name in ("body", "orelse", "finalbody"):
                setattr(node, name, self.guarded(self.block(value)))
            else:
                setattr(node, name, self.plain(value))
        return node

    def _clause(self, clause: Any) -> object:
        clause = copy.copy(clause)
        clause.body = self.block(clause.body)
        return clause

    def expression(self, owner: ast.stmt, node: ast.expr) -> ast.expr:
        self._owner, enter = owner, self.ask("enter", self.sites.expression_site(owner, node))
        return at(node, ast.IfExp(enter, self.watched(node), self.ask("take", RESULT)))

    def _kept_open(self, node: ast.expr) -> ast.expr:
        """Keep `enumerate`, `zip` and their kin open in watched code, so that native code can take over from them."""
        match node:
            case ast.Call(ast.Attribute(attr="gave"), [bounds, ast.Call(ast.Call(args=[callee]), given, keywords)]):
                if may_be_iterator(callee):
                    opened = ast.Call(self.frame("iterable"), [callee, *map(self._kept_open, given)], keywords)
                    return at(node, self.ask("gave", bounds, opened))
        return node

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        """Run a loop in chunks of steps. Between two chunks, native code can take over.

        A chunk runs either the instrumented body or, when the steps are quick, an untouched copy of it.
        """
        number = self.sites.loop_site(node)

        def state(name: str, context: ast.expr_context | None = None) -> ast.Attribute:
            return ast.Attribute(slot(ast.Load()), name, context or ast.Load())

        def slot(context: ast.expr_context) -> ast.Subscript:
            return ast.Subscript(self.frame("loops"), ast.Constant(number), context)

        def chunk(body: list[ast.stmt], header: ast.expr) -> list[ast.stmt]:
            if isinstance(node, ast.For):
                return [ast.For(header, state("chunk"), body, [ast.Continue()])]
            ended = [ast.Assign([state("is_exhausted", ast.Store())], ast.Constant(True)), ast.Break()]
            check = at(node.test, ast.If(header, [ast.Pass()], ended))
            return [ast.For(self.frame("unused", ast.Store()), state("chunk"), [check, *body], [ast.Continue()])]

        self.loop_depth += 1
        if isinstance(node, ast.For):
            opening = self.ask("loop", self.ask("announce", number), self._kept_open(self.watched(node.iter)))
            headers = self.plain(node.target), self.plain(node.target)
        else:
            opening = self.ask("loop", self.ask("announce", number))
            headers = self.expression(node, node.test), self.plain(node.test)
        either = ast.If(
            state("is_watched"), chunk(self.block(node.body), headers[0]), chunk(self.plain(node.body), headers[1])
        )
        self.loop_depth -= 1
        chunks = ast.While(ast.Call(state("advance"), [], []), [either, ast.Break()], [])
        statements: list[ast.stmt] = [ast.With([ast.withitem(opening, slot(ast.Store()))], [chunks])]
        if contains(node.body, ast.Return):
            statements.append(ast.If(state("has_returned"), [ast.Return(self.ask("take", RESULT))], []))
        if node.orelse:
            statements.append(ast.If(state("is_exhausted"), self.block(node.orelse), []))
        header = node.iter if isinstance(node, ast.For) else node.test
        return [at(header, statement) for statement in statements]

    def last_expression(self, node: ast.Expr) -> list[ast.stmt]:
        """IPython shows the value of a cell's last statement, so that must stay an expression."""
        self._owner, enter = node, self.ask("enter", self.sites.expression_site(node, node.value))
        shown = ast.IfExp(self.frame("unused"), self.watched(node.value), self.ask("take", RESULT))
        return [
            *self.guarded([at(node, ast.Assign([self.frame("unused", ast.Store())], enter))]),
            at(node, ast.Expr(shown)),
        ]


def as_statement(owner: ast.stmt, expression: ast.expr) -> ast.stmt:
    """Return `$result = expression`, as which a test or a displayed value is compiled."""
    return derive(assignment(RESULT, expression), owner, Role.HEADER)
