"""Splits a statement at its fallbacks, so that one unknown call does not keep the rest from being compiled.

    y = np.exp(-x * x) + smooth(x) * 2     becomes     $1 = np.exp(-x * x);  $2 = smooth(x);  y = $1 + $2 * 2

The parts run in Python's own order. Reading a temporary removes it, so NumPy still finds it unnamed. The builder marks
what is to be split off: a fallback, and whatever has an effect, after which nothing in its statement may fail.
"""

import ast
import copy
import enum
from collections.abc import Callable, Mapping
from typing import Any

from graphmagic.frontend.source.comprehensions import consumed_generator, keyed_search
from graphmagic.frontend.source.derived import Role, derive, is_part
from graphmagic.frontend.source.method_lookup import early_lookup
from graphmagic.frontend.source.syntax import (
    COMPREHENSIONS,
    assignment,
    at,
    children,
    contains,
    extent,
    is_temporary,
    suspends,
)
from graphmagic.ir.islands import Bounds


class Kind(enum.Enum):
    EFFECT = enum.auto()  # It changes an object, and no variable.
    CALL = enum.auto()  # To a function that is more than a formula.
    CALL_OUT = enum.auto()  # Native code has Python do it.
    FALLBACK = enum.auto()


# By source, class and extent, which a part shares with what it was made from. A marked statement assigns its targets
# one by one.
MarkKey = tuple[object, type, Bounds]
Marks = dict[MarkKey, Kind]


def mark_key(source: object, node: Any) -> MarkKey:
    return source, type(node), extent(node)


def is_kept(temporary: str) -> bool:
    """Say whether a temporary is read more than once, so that reading must not remove it."""
    return temporary.startswith("$$")


def split(statement: ast.stmt, source: object, marks: Marks, is_local: Callable[[str], bool]) -> list[ast.stmt]:
    """Return statements that do the same, or the statement alone. No call can rebind a variable that `is_local`."""
    if is_part(statement) or not marks:
        return [statement]
    splitter = _Splitter(lambda node: marks.get(mark_key(source, node)), is_local)
    parts = splitter.statement(statement)
    if parts is None:
        return [statement]
    for part in splitter.created + parts:
        is_last = part is parts[-1] and extent(part) == extent(statement)
        derive(part, statement, Role.LAST_PART if is_last else Role.PART)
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
        case ast.Call() if not _is_spread(node, node.args[:-1] if not node.keywords else node.args):
            return [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
        case ast.Starred():
            return [node.value]
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return [node.generators[0].iter]
    return None


def _is_spread(call: ast.Call, early: list[ast.expr]) -> bool:
    """Say whether a call takes something apart before it has evaluated all its arguments."""
    return any(isinstance(each, ast.Starred) for each in early) or not all(each.arg for each in call.keywords[:-1])


def with_operands(node: Any, replacements: Mapping[ast.expr, ast.expr]) -> Any:
    """Return a shallow copy of a node with some of its operands replaced."""
    changed = copy.copy(node)
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            items = [
                with_operands(each, replacements) if isinstance(each, ast.keyword | ast.comprehension) else each
                for each in value
            ]
            setattr(changed, name, [replacements.get(each, each) for each in items])
        elif isinstance(value, ast.expr):
            setattr(changed, name, replacements.get(value, value))
    return changed


class _Splitter:
    def __init__(self, kind: Callable[[ast.AST], Kind | None], is_local: Callable[[str], bool]) -> None:
        self.kind, self.is_local = kind, is_local
        self.parts: list[ast.stmt] = []
        self.created: list[ast.stmt] = []

    def statement(self, node: ast.stmt) -> list[ast.stmt] | None:
        if isinstance(node, ast.Delete) and len(node.targets) == 1 and self.needs_splitting(node.targets[0]):
            last = with_operands(node, {node.targets[0]: self.flatten_operands(node.targets[0])})
            return [*self.parts, last] if self.parts else None
        header = getattr(node, "test", None) or getattr(node, "iter", None) or getattr(node, "value", None)
        if isinstance(node, ast.Assert) or header is None:
            return None
        targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AugAssign) else [])
        has_busy_targets = bool(self.kind(node)) or any(map(self.needs_splitting, targets))
        if not (has_busy_targets or self.needs_splitting(header)):
            return None
        if suspends([header, *targets]) or contains([header, *targets], ast.NamedExpr):
            return None
        if has_busy_targets and isinstance(node, ast.Assign):
            value = self.hoist(self.flatten_operands(header), "$$") if len(targets) > 1 else self.flatten(header)
            for target in targets:
                self.assign(target, value)
            return self.parts if len(self.parts) > 1 else None
        end = self.last_part(node, header)
        return None if end is None or (not self.parts and not isinstance(node, ast.While)) else [*self.parts, end]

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
                is_alone = isinstance(node, ast.Expr) or (
                    (isinstance(node, ast.Return) or _binds_names(node))
                    and self.kind(header) not in (Kind.EFFECT, Kind.CALL_OUT)
                )
                return with_operands(
                    node, {header: self.flatten_operands(header) if is_alone else self.flatten(header)}
                )
        return None

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List) and not any(isinstance(each, ast.Starred) for each in target.elts):
            names = [_temporary(each, "$=") for each in target.elts]
            unpacked = at(target, ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store()))
            self.add(at(target, ast.Assign([unpacked], value)))
            for each, name in zip(target.elts, names, strict=True):
                self.assign(each, at(each, ast.Name(name, ast.Load())))
            return
        if self.needs_splitting(target):
            value, target = self.save(value), self.flatten_operands(target)
        self.add(at(target, ast.Assign([target], value)))

    def augmented(self, node: ast.AugAssign) -> ast.stmt | None:
        target = node.target
        may_rebind = self.may_rebind([target, node.value])
        if isinstance(target, ast.Name) and (self.is_local(target.id) or not may_rebind):
            return with_operands(node, {node.value: self.flatten(node.value)})
        for each in _operands(target) or ():
            target = with_operands(target, {each: self.save(self.flatten(each), "$$", may_rebind)})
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

    def save(self, node: ast.expr, prefix: str = "$", may_rebind: bool = True) -> ast.expr:
        """Evaluate now what a later part could change."""
        if isinstance(node, ast.Name) and is_temporary(node.id):
            return node if node.id.startswith(prefix) else self.hoist(node, prefix + "&")
        if isinstance(node, ast.Constant) or (
            isinstance(node, ast.Name) and (not may_rebind or self.is_local(node.id))
        ):
            return node
        if isinstance(node, ast.Slice | ast.Tuple | ast.Starred) and (operands := _operands(node)) is not None:
            return with_operands(node, {each: self.save(each, prefix, may_rebind) for each in operands})
        return self.hoist(node, prefix)

    def truth(self, node: ast.expr) -> ast.expr:
        """Split a condition so that each operand's truth is still taken once."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return with_operands(node, {node.operand: self.truth(node.operand)})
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
        if isinstance(node, ast.BoolOp):
            return self.either(node, _temporary(node, "$$?"), node.values)
        flat = self.flatten_operands(node)
        return flat if not self.kind(node) and _operands(node) is not None else self.hoist(flat)

    def either(self, node: ast.BoolOp, name: str, values: list[ast.expr]) -> ast.expr:
        self.add(assignment(name, self.flatten(values[0])))
        result = at(node, ast.Name(name, ast.Load()))
        if values[1:]:
            test = at(node, ast.UnaryOp(ast.Not(), result)) if isinstance(node.op, ast.Or) else result
            self.add(at(values[0], ast.If(test, self.block(lambda: self.either(node, name, values[1:])), [])))
        return result

    def flatten_operands(self, node: ast.expr) -> ast.expr:
        operands = _operands(node)
        if operands is None:
            return self.flatten(node) if isinstance(node, ast.IfExp | ast.BoolOp) else node
        is_fallback = self.kind(node) is Kind.FALLBACK
        wanted = [_has_arithmetic(each) if is_fallback else self.needs_splitting(each) for each in operands]
        if not any(wanted):
            return node
        last = max(index for index, is_wanted in enumerate(wanted) if is_wanted)
        replacements: dict[ast.expr, ast.expr] = {}
        may_rebind = self.may_rebind(operands)
        for index, operand in enumerate(operands[: last + 1]):
            is_callee = isinstance(node, ast.Call) and index == 0
            if is_callee and isinstance(operand, ast.Attribute) and not (is_fallback or self.kind(operand)):
                owner = self.flatten(operand.value)
                is_super = isinstance(owner, ast.Call) and getattr(owner.func, "id", None) == "super"
                owner = owner if is_super or not last else self.hoist(early_lookup(operand, owner), "$.")
                replacements[operand] = with_operands(operand, {operand.value: owner})
            elif index or not (isinstance(node, ast.Call) and (consumed_generator(node) or keyed_search(node))):
                flat = self.flatten(operand)
                replacements[operand] = self.save(flat, may_rebind=may_rebind) if index < last or is_fallback else flat
        return with_operands(node, replacements)

    def kinds_in(self, nodes: list[ast.expr]) -> set[Kind]:
        kinds, unseen = set[Kind | None](), list[Any](nodes)
        while unseen:
            each = unseen.pop()
            kinds.add(self.kind(each) if isinstance(each, ast.expr) else None)
            if isinstance(each, COMPREHENSIONS):
                unseen.append(each.generators[0].iter)
            elif not isinstance(each, ast.JoinedStr | ast.Lambda):
                unseen += children(each)
        return {kind for kind in kinds if kind}

    def needs_splitting(self, node: ast.expr) -> bool:
        return bool(self.kinds_in([node]))

    def may_rebind(self, nodes: list[ast.expr]) -> bool:
        return self.kinds_in(nodes) != {Kind.EFFECT}


def _binds_names(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and all(isinstance(target, ast.Name) for target in node.targets)


def _has_arithmetic(node: ast.expr) -> bool:
    """Say whether an operand of a fallback has enough in it to be worth a statement of its own."""
    if _operands(node) is None or isinstance(node, (ast.Starred, *COMPREHENSIONS)):
        return False
    operations = [
        each for each in ast.walk(node) if isinstance(each, ast.BinOp | ast.Compare | ast.Call | ast.Subscript)
    ]
    return len(operations) > 1 and any(isinstance(each, ast.BinOp) for each in operations)


def _temporary(node: ast.expr, prefix: str) -> str:
    # Named by position, so that two splits of one statement agree, and share what was learnt about their types.
    return prefix + "_".join(map(str, extent(node)))
