"""Statements and control flow. Loops are built again until the types at their head stop growing."""

import ast
import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphmagic.frontend.islands.calls import Arguments, CallBuilder
from graphmagic.frontend.islands.expressions import Operands
from graphmagic.frontend.islands.splitting import is_kept, split
from graphmagic.frontend.islands.variables import State, Unreachable, join_states
from graphmagic.frontend.source.syntax import (
    RESULT,
    assigned_names,
    describe_syntax,
    is_temporary,
    may_be_iterator,
    walk_scope,
)
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation, Position, cursor_names
from graphmagic.ir.graph import Constant, Region, Value
from graphmagic.ir.places import MISSING, Attribute, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, UNKNOWN, ArrayType, ScalarType, TupleType, Type, is_numeric
from graphmagic.primitives.indexing import basic_steps
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import ITERATORS, item_type, unpack

MOST_LOOP_PASSES = 20


@dataclass
class _Loop:
    breaks: list[State | None] = field(default_factory=list)
    continues: list[State | None] = field(default_factory=list)


class StatementBuilder(CallBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.loop = _Loop()
        self.splits: dict[ast.stmt, list[ast.stmt]] = {}
        self.heads: dict[tuple[Activation, ast.stmt], State] = {}

    def parts_of(self, statement: ast.stmt) -> list[ast.stmt]:
        if not self.activation.resumable:
            return [statement]
        if statement not in self.splits:
            self.splits[statement] = split(statement, _Guesses(self) if self.activation.caller else self.scope)
        return self.splits[statement]

    def function_body(self, body: list[ast.stmt]) -> None:
        self.block(body)
        if self.flow is not None:
            self.returned.append(NONE)
            self.emit(operations.RETURN, [constant(None)])

    def block(self, statements: list[ast.stmt]) -> None:
        parent = self.position
        for index, statement in enumerate(statements):
            if self.flow is None:
                break
            position = Position(statements, index, self.activation, parent)
            parts = self.parts_of(statement)
            if parts[0] is statement:
                self.statement(position)
                continue
            for part in range(len(parts)):
                if self.flow is not None:
                    self.statement(Position(parts, part, self.activation, position))

    def statement(self, position: Position, build: Callable[[Any], object] | None = None) -> None:
        syntax = position.statement
        outer = self.position, self.span, self.assigned
        self.position, self.span, self.assigned = position, self.span_of(syntax), {}
        if self.activation is self.root:
            for name in assigned_names([syntax]) if hasattr(syntax, "origin") else ():
                self.declare(name)
        with self.inside(Region()) as region, contextlib.suppress(Unreachable):
            (build or getattr(self, f"on_{type(syntax).__name__}", self.on_other_statement))(syntax)
            self._drop_temporaries(syntax)
        after = self.flow and dict(self.flow.types)
        self.span = self.span_of(syntax)
        details = {"syntax": syntax, "position": position, "after": after, "assigned": self.assigned}
        self.emit(operations.STATEMENT, (), None, [region], **details)
        self.position, self.span, self.assigned = outer

    def _drop_temporaries(self, syntax: ast.stmt) -> None:
        if hasattr(syntax, "origin") and self.flow is not None:
            header = [getattr(syntax, name) for name in ("test", "iter", "value") if hasattr(syntax, name)]
            for node in walk_scope(each for each in header if each):
                if isinstance(node, ast.Name) and is_temporary(node.id) and not is_kept(node.id):
                    self.flow.types[self.variable_named(node.id)] = UNKNOWN

    def on_other_statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            problem = Unsupported(reasons.IMPORT)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            problem = Unsupported(reasons.DEFINITION, node.name)
        elif isinstance(node, ast.With | ast.AsyncWith | ast.Try | ast.TryStar | ast.Match):
            problem = Unsupported(reasons.BLOCK, describe_syntax(node))
        else:
            problem = Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(node))
        self.leave_to_python(node, problem)

    def leave_to_python(self, node: ast.stmt | ast.expr, problem: Unsupported, operands: Operands = ()) -> None:
        """Fall back for a statement, or for the assignment to a target."""
        self.fallback(node, problem, operands)
        for name in assigned_names([node]):
            if name != "*":
                self.forget(self.variable_named(name))
        if any(isinstance(each, ast.Return) for each in walk_scope([node])):
            self.returned.append(UNKNOWN)

    def on_Pass(self, node: ast.stmt) -> None:
        pass

    on_Global = on_Nonlocal = on_Pass

    def on_Expr(self, node: ast.Expr) -> None:
        self.expression(node.value)

    def on_Raise(self, node: ast.stmt) -> None:
        self.fallback(node, Unsupported(reasons.RAISE))
        self.flow = None

    def on_Assert(self, node: ast.Assert) -> None:
        if __debug__:
            self.branch(self.condition(node.test), lambda: None, lambda: self.on_Raise(node))

    def on_Return(self, node: ast.Return) -> None:
        value = self.expression(node.value) if node.value else constant(None)
        if self.activation is self.root:
            self.store(self.declare(RESULT), value)
        self.returned.append(value.type)
        self.emit(operations.RETURN, [] if self.activation is self.root else [value])
        self.flow = None

    def on_Assign(self, node: ast.Assign) -> None:
        value = self.expression(node.value)
        for target in node.targets:
            self.assign(target, node.value, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        in_function = self.activation is not self.root or bool(self.scope.cells)
        if not in_function or not isinstance(node.target, ast.Name):
            self.on_other_statement(node)  # A cell evaluates the annotation and records it.
        elif node.value:
            self.assign(node.target, node.value, self.expression(node.value))

    def assign(self, target: ast.expr, syntax: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.store(self.variable_named(target.id), value)
        elif isinstance(target, ast.Subscript):
            operands = [*self.operands(target.value, target.slice), (syntax, value)]
            self.attempt(ast.Assign([target], syntax), operands, functools.partial(self.apply, "setitem"))
        elif isinstance(target, ast.Tuple | ast.List) and (items := self._items(target.elts, value)) is not None:
            for each, item in zip(target.elts, items, strict=True):
                self.assign(each, syntax, item)
        else:
            problem = Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(target))
            self.leave_to_python(ast.Assign([target], syntax), problem, [(syntax, value)])

    def _items(self, targets: list[ast.expr], value: Value) -> list[Value] | None:
        if any(isinstance(each, ast.Starred) for each in targets):
            return None
        if isinstance(value.type, TupleType) and len(value.type.items) == len(targets):
            return unpack(self, value)
        if isinstance(value.type, ArrayType) and value.type.shape[:1] in ((None,), (len(targets),)):
            checked = self.apply("unpackable", value, count=len(targets))
            return [self.apply("getitem", checked, constant(index)) for index in range(len(targets))]
        return None

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Name):
            operands = [
                (target, self.attempt(target, (), lambda: self.load_name(target.id))),
                *self.operands(node.value),
            ]
            result = self.attempt(node, operands, functools.partial(self.in_place, node.op))
            if result is not operands[0][1]:
                self.store(self.variable_named(target.id), result)
            self.note_assignment(self.variable_named(target.id), result.type)
        elif isinstance(target, ast.Subscript):
            operands = self.operands(target.value, target.slice)
            try:
                current = self.subscript(operands[0][1], operands[1][1])
            except Unsupported as problem:
                self.fallback(node, problem, operands)
                return
            operands += self.operands(node.value)
            self.attempt(node, operands, functools.partial(self._update_item, node.op, current))
        elif not self._update_attribute(node):
            self.on_other_statement(node)

    def _update_attribute(self, node: ast.AugAssign) -> bool:
        """`self.x += y` on an array stores the same array again, which changes nothing."""
        assert isinstance(node.target, ast.Attribute)
        with self.inside(Region()):
            owner, current = self.expression(node.target.value).type, self.expression(node.target)
        is_plain = class_attribute(getattr(owner, "cls", object), "__setattr__") is object.__setattr__
        is_own = isinstance(self.place_of_attribute(owner, node.target.attr), Attribute)
        if is_plain and is_own and isinstance(current.type, ArrayType):
            self.attempt(node, self.operands(node.target, node.value), functools.partial(self.in_place, node.op))
            return True
        return False

    def _update_item(self, operator: ast.operator, current: Value, container: Value, key: Value, value: Value) -> Value:
        if not isinstance(current.type, ArrayType) or not isinstance(container.type, ArrayType):
            return self.apply("setitem", container, key, self.in_place(operator, current, value))
        if basic_steps(container.type.ndim, key.type) is not None:
            return self.in_place(operator, current, value)  # Assigning a view to itself changes nothing.
        result = self.operate(operator, current, value)
        if getattr(result.type, "dtype", None) != current.type.dtype:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)
        return self.apply("setitem", container, key, self.apply("same_shape", result, current))

    def in_place(self, operator: ast.operator, current: Value, operand: Value) -> Value:
        """Return the value of `current` after `current op= operand`."""
        if isinstance(current.type, ArrayType) and not isinstance(operator, ast.MatMult):
            if operand.type != UNKNOWN and not all(map(is_numeric, operand.type.members)):
                raise Unsupported(reasons.UNSUPPORTED_TYPE, operand.type)
            self.apply("update", current, self.operate(operator, current, operand))
            return current
        if all(isinstance(member, ScalarType) for member in current.type.members):
            return self.operate(operator, current, operand)
        raise Unsupported(reasons.UNSUPPORTED_TYPE, current.type)

    def on_If(self, node: ast.If) -> None:
        self.branch(self.condition(node.test), lambda: self.block(node.body), lambda: self.block(node.orelse))

    def branch(self, test: Value, *branches: Callable[[], None]) -> None:
        if isinstance(test, Constant):
            branches[not test.value]()
            return
        before, regions, states = self.state, [], []
        for build in branches:
            self.flow = before.copy()
            with self.inside(Region()) as region:
                build()
            regions.append(region)
            states.append(self.flow)
        self.emit(operations.IF, [test], None, regions)
        self.flow = join_states(states, before.values)

    def on_Break(self, node: ast.Break) -> None:
        self.loop.breaks.append(self.flow)
        self.emit(operations.BREAK)
        self.flow = None

    def on_Continue(self, node: ast.Continue) -> None:
        self.loop.continues.append(self.flow)
        self.emit(operations.CONTINUE)
        self.flow = None

    def on_While(self, node: ast.While, *, with_else: bool = True) -> None:
        def one_pass() -> tuple[list[Region], State | None]:
            with self.inside(Region()) as test:
                condition = self.condition(node.test)
                self.emit(operations.YIELD, [condition])
            is_endless = isinstance(condition, Constant) and condition.value
            ended = None if is_endless else self.state.copy()
            with self.inside(Region()) as body:
                self.block(node.body)
            return [test, body], ended

        regions = self._iterate(node, one_pass, node.orelse if with_else else [])
        self.emit(operations.WHILE, (), None, regions)

    def on_For(self, node: ast.For) -> None:
        self.for_loop(node, self.sequence(node.iter), constant(0), node.orelse)

    def sequence(self, node: ast.expr) -> Value:
        """Build what a `for` statement runs over, where `enumerate`, `zip` and their kin have a graph form."""
        if not isinstance(node, ast.Call) or not node.args:
            return self.expression(node)
        if not isinstance(node.func, ast.Name) and not may_be_iterator(node.func):
            return self.expression(node)
        if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
            return self.expression(node)
        with self.inside(Region()):
            callee = self.expression(node.func)
        primitive = next((each for cls, each in ITERATORS.items() if getattr(callee, "value", None) is cls), None)
        if primitive is None:
            return self.expression(node)
        self.expression(node.func)
        operands = [(each, self.sequence(each)) for each in node.args]
        named = self.operands(*(keyword.value for keyword in node.keywords))
        keywords = {keyword.arg or "": value for keyword, (_, value) in zip(node.keywords, named, strict=True)}
        arguments = Arguments([value for _, value in operands], keywords)
        return self.attempt(
            node, operands + named, lambda *_: self.call_primitive(primitive, arguments, primitive.name)
        )

    def item_of(self, node: ast.For, sequence: Value) -> tuple[Value, Type]:
        """Return the sequence, through a fallback if only Python can iterate over it, and the type of its items."""
        try:
            return sequence, UNKNOWN if sequence.type == UNKNOWN else item_type(sequence.type)
        except Unsupported as problem:
            self.span = self.span_of(node.iter)
            return self.fallback(node.iter, problem, [(node.iter, sequence)]), UNKNOWN

    def for_loop(self, node: ast.For, sequence: Value, taken: Value, orelse: list[ast.stmt]) -> None:
        sequence, item = self.item_of(node, sequence)
        names = cursor_names(node)
        cursor = [self.declare(name) if self.activation is self.root else self.variable_named(name) for name in names]
        for variable, value in zip(cursor, (sequence, taken), strict=True):
            self.state.types[variable] = value.type

        def one_pass() -> tuple[list[Region], State | None]:
            ended = self.state.copy()
            with self.inside(Region([Value(item)])) as body:
                self.assign(node.target, node.iter, body.parameters[0])
                self.block(node.body)
            return [body], ended

        regions = self._iterate(node, one_pass, orelse)
        self.emit(operations.FOR, [sequence, taken], None, regions, cursor=cursor)
        for variable in cursor if self.flow else ():
            self.state.types[variable] = UNKNOWN

    def _iterate(
        self,
        node: ast.For | ast.While,
        one_pass: Callable[[], tuple[list[Region], State | None]],
        orelse: list[ast.stmt],
    ) -> list[Region]:
        outer, key = self.loop, (self.activation, node)
        changing = {self.activation.variables.get(name) for name in assigned_names([node])}
        values = {variable: value for variable, value in self.state.values.items() if variable not in changing}
        # Starting from the last time that this loop was built keeps nested loops from taking exponential time.
        head = join_states([self.state, self.heads.get(key)], {})
        for _ in range(MOST_LOOP_PASSES):
            assert head
            self.loop, self.flow = _Loop(), State(dict(head.types), dict(values))
            regions, ended = one_pass()
            grown = join_states([head, self.flow, *self.loop.continues], {})
            assert grown
            if grown.types == head.types:
                break
            is_settled = self.widen(head, grown, regions, [ended, *self.loop.breaks])
            head = grown
            if is_settled:
                break
        else:
            raise Unsupported(reasons.LIMIT, f"the loop's types did not settle in {MOST_LOOP_PASSES} passes")
        self.heads[key] = head
        breaks, self.loop, self.flow = self.loop.breaks, outer, ended
        with self.inside(Region()) as otherwise:
            self.block(orelse)
        self.flow = join_states([self.flow, *breaks], values)
        return [*regions, otherwise]

    def widen(self, head: State, grown: State, regions: list[Region], exits: list[State | None]) -> bool:
        """Make a pass that began with `head` stand for one that began with `grown`. Say whether that was possible."""
        return False


class _Guesses:
    """What the names of an inlined function probably hold, for splitting its statements."""

    def __init__(self, builder: StatementBuilder) -> None:
        self.builder, self.globals, self.cells = builder, builder.scope.globals, builder.scope.cells

    def read(self, name: str) -> Any:
        with self.builder.inside(Region()):
            value = self.builder.load(self.builder.variable_named(name))
        place = getattr(value.type, "place", None)
        return place.read(self.builder.scope) if place else getattr(value, "value", MISSING)
