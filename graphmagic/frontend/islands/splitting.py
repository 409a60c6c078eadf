"""Splits a statement at its fallbacks, so that one unknown call does not keep the rest from being compiled.

    y = np.exp(-x * x) + smooth(x) * 2     becomes     $1 = np.exp(-x * x);  $2 = smooth(x);  y = $1 + $2 * 2

The parts run in Python's own order. What is split off rests on a guess about what each name is, but every split
is correct, so a wrong guess only costs speed. Reading a temporary removes it, so NumPy still finds it unnamed.
"""

import ast
import copy
import enum
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmagic.frontend.core.call_table import function_rule, method_rule
from graphmagic.frontend.islands import direct_calls
from graphmagic.frontend.islands.formulas import only_computes
from graphmagic.frontend.source.definitions import is_user_function, looked_through
from graphmagic.frontend.source.derived import Role, derive, is_part
from graphmagic.frontend.source.syntax import (
    COMPREHENSIONS,
    assignment,
    at,
    children,
    contains,
    extent,
    suspends,
    top_call,
)
from graphmagic.ir.observed import type_of
from graphmagic.ir.places import MISSING, Scope, class_attribute, has_plain_attributes, own_attribute
from graphmagic.ir.types import UNKNOWN, ObjectType, ScalarType
from graphmagic.primitives.structures import ITERATORS

_ALWAYS_FALL_BACK = (*COMPREHENSIONS, ast.Dict, ast.Set, ast.Lambda)
_MAY_BE_SPLIT_OFF = frozenset({*_ALWAYS_FALL_BACK, ast.Subscript, ast.Attribute, ast.Call})


class _Kind(enum.Enum):
    COMPILED = enum.auto()  # Stays where it is.
    STATEMENT = enum.auto()  # Native code can run it, but only as a statement of its own.
    FALLBACK = enum.auto()


def is_kept(temporary: str) -> bool:
    """Say whether a temporary is read more than once, so that reading must not remove it."""
    return temporary.startswith("$$")


def split(statement: ast.stmt, scope: Scope) -> list[ast.stmt]:
    """Return statements that do the same, or the statement alone if there is nothing to split off."""
    if is_part(statement):
        return [statement]
    splitter = _Splitter(scope)
    parts = splitter.statement(statement)
    if parts is None:
        return [statement]
    for part in splitter.created + parts:
        derive(part, statement, Role.PART)
    return parts


def _operands(node: ast.expr) -> list[ast.expr] | None:
    """Return the operands in the order of their evaluation, or None if they cannot be taken out."""
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Compare(comparators=[right]):
            return [node.left, right]
        case ast.Attribute():
            return [node.value]
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Slice():
            return [bound for bound in (node.lower, node.upper, node.step) if bound]
        case ast.Tuple() | ast.List() if not any(isinstance(each, ast.Starred) for each in node.elts):
            return list(node.elts)
        case ast.Call() if all(keyword.arg for keyword in node.keywords):
            if not any(isinstance(each, ast.Starred) for each in node.args):
                return [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
    return None


def with_operands(node: Any, replacements: Mapping[ast.expr, ast.expr]) -> Any:
    """Return a shallow copy of a node with some of its operands replaced."""
    changed = copy.copy(node)
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            items = [with_operands(each, replacements) if isinstance(each, ast.keyword) else each for each in value]
            setattr(changed, name, [replacements.get(each, each) for each in items])
        elif isinstance(value, ast.expr):
            setattr(changed, name, replacements.get(value, value))
    return changed


class _Splitter:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.parts: list[ast.stmt] = []
        self.created: list[ast.stmt] = []

    def statement(self, node: ast.stmt) -> list[ast.stmt] | None:
        header = getattr(node, "test", None) or getattr(node, "iter", None) or getattr(node, "value", None)
        if isinstance(node, ast.Assert) or header is None or not self.needs_splitting(header):
            return None
        targets = getattr(node, "targets", [getattr(node, "target", header)])
        if suspends([header, *targets]) or contains([header, *targets], ast.NamedExpr):
            return None
        last = self.last_part(node, header)
        return None if last is None or (not self.parts and not isinstance(node, ast.While)) else [*self.parts, last]

    def last_part(self, node: ast.stmt, header: ast.expr) -> ast.stmt | None:
        match node:
            case ast.If():
                return with_operands(node, {header: self.truth(header)})
            case ast.For():
                return with_operands(node, {header: self.flatten(header)})
            case ast.While(orelse=[]):
                stop = self.new(at(header, ast.Break()))
                check = self.block(lambda: self.add(at(header, ast.If(self.truth(header), [], [stop]))))
                check[-1].body.append(self.new(at(header, ast.Pass())))  # type: ignore[attr-defined]
                return at(node, ast.While(at(header, ast.Constant(True)), [*check, *node.body], []))
            case ast.AugAssign():
                return self.augmented(node)
            case ast.Assign() | ast.Expr() | ast.Return():
                is_alone = top_call(node) or isinstance(node, ast.Expr | ast.Return) or _binds_names(node)
                return with_operands(
                    node, {header: self.flatten_operands(header) if is_alone else self.flatten(header)}
                )
        return None

    def augmented(self, node: ast.AugAssign) -> ast.stmt | None:
        target = node.target
        if isinstance(target, ast.Subscript):
            target = with_operands(target, {each: self.save(each, "$$") for each in (target.value, target.slice)})
        elif not isinstance(target, ast.Name):
            return None
        current = copy.copy(target)
        current.ctx = ast.Load()
        total = self.hoist(current, "$$")
        update = ast.AugAssign(ast.Name(total.id, ast.Store()), node.op, self.flatten(node.value))
        self.add(at(node, update))
        return at(node, ast.Assign([target], total))

    def new(self, statement: ast.stmt) -> ast.stmt:
        self.created.append(statement)
        return statement

    def add(self, statement: ast.stmt) -> None:
        self.parts.append(self.new(statement))

    def block(self, write: Any) -> list[ast.stmt]:
        outer, self.parts = self.parts, []
        write()
        inner, self.parts = self.parts, outer
        return inner

    def hoist(self, node: ast.expr, prefix: str = "$") -> ast.Name:
        name = _temporary(node, prefix)
        self.add(assignment(name, node))
        return at(node, ast.Name(name, ast.Load()))

    def save(self, node: ast.expr, prefix: str = "$") -> ast.expr:
        """Evaluate now what a later fallback could change."""
        if isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and node.id.startswith(prefix)):
            return node
        if isinstance(node, ast.Slice | ast.Tuple) and (operands := _operands(node)) is not None:
            return with_operands(node, {each: self.save(each, prefix) for each in operands})
        return self.hoist(node, prefix)

    def truth(self, node: ast.expr) -> ast.expr:
        """Split a condition so that each operand's truth is still taken once."""
        if not isinstance(node, ast.BoolOp) or not self.needs_splitting(node):
            return self.flatten(node)
        name = _temporary(node, "$?")
        is_or = isinstance(node.op, ast.Or)

        def decide(values: list[ast.expr]) -> None:
            if not values:
                self.add(assignment(name, at(node, ast.Constant(not is_or))))
                return
            test = self.truth(values[0])
            settled = [self.new(assignment(name, at(node, ast.Constant(is_or))))]
            rest = self.block(lambda: decide(values[1:]))
            self.add(at(values[0], ast.If(test, *((settled, rest) if is_or else (rest, settled)))))

        decide(node.values)
        return at(node, ast.Name(name, ast.Load()))

    def flatten(self, node: ast.expr) -> ast.expr:
        """Return an expression with no fallback in it."""
        if not self.needs_splitting(node):
            return node
        if isinstance(node, ast.IfExp):
            name, test = _temporary(node, "$"), self.truth(node.test)
            branches = [
                self.block(lambda each=each: self.add(assignment(name, self.flatten_operands(each))))
                for each in (node.body, node.orelse)
            ]
            self.add(at(node, ast.If(test, *branches)))
            return at(node, ast.Name(name, ast.Load()))
        flat = self.flatten_operands(node)
        return flat if self.kind(node) is _Kind.COMPILED and _operands(node) is not None else self.hoist(flat)

    def flatten_operands(self, node: ast.expr) -> ast.expr:
        operands = _operands(node)
        if operands is None:
            return self.flatten(node) if isinstance(node, ast.IfExp) else node
        is_fallback = self.kind(node) is _Kind.FALLBACK
        wanted = [_has_arithmetic(each) if is_fallback else self.needs_splitting(each) for each in operands]
        if not any(wanted):
            return node
        last = max(index for index, is_wanted in enumerate(wanted) if is_wanted)
        replacements: dict[ast.expr, ast.expr] = {}
        for index, operand in enumerate(operands[: last + 1]):
            is_method = isinstance(node, ast.Call) and index == 0 and isinstance(operand, ast.Attribute)
            if is_method and isinstance(operand, ast.Attribute) and not is_fallback:
                replacements[operand] = with_operands(operand, {operand.value: self.save(self.flatten(operand.value))})
            else:
                flat = self.flatten(operand)
                replacements[operand] = self.save(flat) if index < last or is_fallback else flat
        return with_operands(node, replacements)

    def needs_splitting(self, node: ast.expr) -> bool:
        unseen: list[Any] = [node]
        while unseen:
            each = unseen.pop()
            if type(each) in _MAY_BE_SPLIT_OFF and self.kind(each) is not _Kind.COMPILED:
                return True
            if type(each) is not ast.JoinedStr:
                unseen += children(each)
        return False

    def kind(self, node: ast.expr) -> _Kind:
        if isinstance(node, _ALWAYS_FALL_BACK):
            return _Kind.FALLBACK
        if isinstance(node, ast.Subscript):
            container = self.guess(node.value)
            is_readable = type(container) is dict and isinstance(node.slice, ast.Constant)
            return _Kind.FALLBACK if _is_foreign(container) and not is_readable else _Kind.COMPILED
        if isinstance(node, ast.Attribute) and _is_foreign(owner := self.guess(node.value)):
            is_method = callable(class_attribute(type(owner), node.attr))
            return _Kind.FALLBACK if self.guess(node) is MISSING and not is_method else _Kind.COMPILED
        return self.kind_of_call(node) if isinstance(node, ast.Call) else _Kind.COMPILED

    def kind_of_call(self, call: ast.Call) -> _Kind:
        function = looked_through(self.guess(call.func))
        if function_rule(function) or any(function is each for each in ITERATORS):
            return _Kind.COMPILED
        if is_user_function(function):
            return _Kind.COMPILED if only_computes(function) else _Kind.STATEMENT
        if function is MISSING and isinstance(call.func, ast.Attribute):
            owner = self.guess(call.func.value)
            held = type_of(owner)
            is_placeholder = isinstance(held, ScalarType) and held.is_python  # As in `total = 0`, before a loop.
            if method_rule(UNKNOWN if is_placeholder else held, call.func.attr):
                return _Kind.COMPILED
            if call.func.attr in direct_calls.METHOD_NAMES:
                return _Kind.STATEMENT
            function = class_attribute(type(owner), call.func.attr)
        is_statement = is_user_function(function) or direct_calls.generator_of(function)
        return _Kind.STATEMENT if is_statement else _Kind.FALLBACK

    def guess(self, node: ast.expr) -> object:
        """Return what a name or a chain of attributes holds now, or MISSING."""
        if isinstance(node, ast.Name):
            return self.scope.read(node.id)
        owner = self.guess(node.value) if isinstance(node, ast.Attribute) else MISSING
        is_readable = type(owner) is types.ModuleType or (owner is not MISSING and has_plain_attributes(type(owner)))
        return own_attribute(owner, node.attr) if is_readable and isinstance(node, ast.Attribute) else MISSING


def _is_foreign(value: object) -> bool:
    return value is not MISSING and type(value) is not np.ndarray and isinstance(type_of(value), ObjectType)


def _binds_names(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and all(isinstance(target, ast.Name) for target in node.targets)


def _has_arithmetic(node: ast.expr) -> bool:
    """Say whether an operand of a fallback has enough in it to be worth a statement of its own."""
    if _operands(node) is None:
        return False
    operations = [
        each for each in ast.walk(node) if isinstance(each, ast.BinOp | ast.Compare | ast.Call | ast.Subscript)
    ]
    return len(operations) > 1 and any(isinstance(each, ast.BinOp) for each in operations)


def _temporary(node: ast.expr, prefix: str) -> str:
    # Named by position, so that two splits of one statement agree, and share what was learnt about their types.
    return prefix + "_".join(map(str, extent(node)))
