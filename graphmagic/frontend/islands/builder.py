"""An island is a run of statements or a loop nest, as a graph that is specialised on the values at its entry."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.islands.statements import StatementBuilder
from graphmagic.frontend.islands.variables import AS_ON_ENTRY, Profile, State, is_typed
from graphmagic.frontend.source.definitions import definition_of, only_computes
from graphmagic.frontend.source.syntax import assigned_names
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation, Position, cursor_names
from graphmagic.ir.graph import Graph, Node, Region, Value, Variable
from graphmagic.ir.observed import Sizes
from graphmagic.ir.places import Place, Scope
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Source
from graphmagic.ir.types import MOST_ITEMS, UNKNOWN, Type, join, weight
from graphmagic.passes.decompositions import REWRITES, into_output
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.foreign import find_primitive
from graphmagic.primitives.indexing import ADD_AT
from graphmagic.primitives.table import Primitive

MOST_NODES_WRITTEN = 50_000


@dataclass(eq=False)
class Island:
    graph: Graph
    root: Activation
    inputs: dict[Place, Variable]  # What the graph only reads.
    entry_types: dict[Variable, Type]
    head_types: dict[Variable, Type]  # All that a loop was built for at its head, and so could be entered with.
    pinned: dict[Variable, Any]
    unprofiled: set[tuple[Any, str]]  # The results of fallbacks whose types one step in Python would tell.

    @property
    def statements(self) -> list[Node]:
        return self.graph.body.nodes


class IslandBuilder(StatementBuilder):
    def __init__(self, source: Source, scope: Scope, sizes: Sizes, profile: Profile, code: list[ast.stmt]) -> None:
        super().__init__(Graph(f"line_{code[0].lineno}"), source, scope, sizes, profile)
        self.code = code
        self.written = 0
        self._head_types: dict[Variable, Type] = {}
        self.inlines_procedures = True  # If not, a function that is more than a formula gets an empty region.
        for name in assigned_names(code):
            self.declare(name)

    def append(self, node: Node) -> None:
        """Past the limit every node raises, a fallback too, and so the whole island is given up."""
        self.written += 1
        if self.written > MOST_NODES_WRITTEN:
            raise Unsupported(reasons.LIMIT, f"{MOST_NODES_WRITTEN} operations, counting each pass over a loop")
        self.region.nodes.append(node)

    def apply(self, primitive: Primitive | str, /, *inputs: Value, **attributes: Any) -> Value:
        name = primitive if isinstance(primitive, str) else primitive.name
        if name in ("tuple", "list") and sum(weight(value.type) for value in inputs) > MOST_ITEMS:
            raise Unsupported(reasons.LIMIT, f"{MOST_ITEMS} items in a tuple or a list")
        rewrite = REWRITES.get(name)
        return (rewrite and rewrite(self, *inputs, **attributes)) or super().apply(primitive, *inputs, **attributes)

    def call_method(self, node: ast.Call, owner: Value, name: str, arguments: Arguments) -> Value:
        if name == "at" and getattr(owner, "value", None) is np.add and len(node.args) == 3 and not node.keywords:
            return self.apply(ADD_AT, *arguments.positional)
        return super().call_method(node, owner, name, arguments)

    def call(self, node: ast.Call, callee: Value, arguments: Arguments) -> Value:
        function = getattr(callee, "value", None)
        operands, ufunc = [*arguments.positional, *arguments.named.values()], find_primitive(function)
        has_output = type(function) is np.ufunc and len(operands) == function.nargs == function.nin + 1
        if has_output and isinstance(ufunc, Elementwise) and arguments.named.keys() <= {"out"}:
            return into_output(self, ufunc, *operands) or super().call(node, callee, arguments)
        return super().call(node, callee, arguments)

    def inline(self, node: ast.Call, place: Place, arguments: Arguments) -> Value:
        function = place.read(self.scope)
        if self.inlines_procedures or only_computes(function):
            return super().inline(node, place, arguments)
        definition = definition_of(function.__code__)
        callee = Activation(definition.source, definition, place, self.activation)
        return self.emit(operations.INLINE, (), UNKNOWN, [Region()], activation=callee).output

    def _items(self, targets: list[ast.expr], value: Value) -> list[Value] | None:
        if value.type == UNKNOWN and not any(isinstance(each, ast.Starred) for each in targets):
            return [self.apply("field", value, index=index) for index in range(len(targets))]
        return super()._items(targets, value)

    def widen(self, head: State, grown: State, regions: list[Region], exits: list[State | None]) -> bool:
        """Mostly, a variable grows only because the loop is the first to assign it, and no load would change.

        Wherever such a variable may still be as on entry, it may then also be as an earlier step left it.
        """
        changes = {each: new for each, new in grown.types.items() if new != head.types.get(each, AS_ON_ENTRY)}
        for variable, new in changes.items():
            old = head.types.get(variable, AS_ON_ENTRY)
            if AS_ON_ENTRY not in old.members or AS_ON_ENTRY not in new.members:
                return False
            if variable in self.read_as_on_entry and self.resolve(variable, old) != self.resolve(variable, new):
                return False
        nodes = (node for region in regions for node in region.walk() if node.operation is operations.STATEMENT)
        points = [node.attributes["after"] for node in nodes] + [state.types for state in exits if state]
        for types in (each for each in points if each is not None):
            for variable, new in changes.items():
                if AS_ON_ENTRY in (held := types.get(variable, AS_ON_ENTRY)).members:
                    types[variable] = new if held is AS_ON_ENTRY else join(new, held)
        return True

    def add_statement(self, index: int) -> Node:
        """Build one of the statements as it stands, without splitting it."""
        self.statement(Position(self.code, index, self.root, None))
        return self.region.nodes[-1]

    def add_header(self) -> Node:
        """Build only what a `for` loop runs over."""
        self.statement(
            Position(self.code, 0, self.root, None), lambda loop: self.item_of(loop, self.sequence(loop.iter))
        )
        return self.region.nodes[-1]

    def add_running_loop(self) -> Node:
        """Build a loop that is entered at its head, with a `for` loop's cursor in temporaries, up to its `else`."""
        (loop,) = self.code
        if isinstance(loop, ast.For):
            cursor = [self.declare(name) for name in cursor_names(loop)]
            position = Position(self.code, 0, self.root, None)
            self.statement(position, lambda node: self.for_loop(node, *map(self.load, cursor), []))  # type: ignore[arg-type,call-arg]
        else:
            position = Position(self.parts_of(loop), 0, self.root, None)
            self.statement(position, lambda node: self.on_While(node, with_else=False))
        head = self.heads.get((self.root, position.statement))
        for variable, type_ in head.types.items() if head else ():
            if variable in self.entry_types and is_typed(resolved := self.resolve(variable, type_)):
                self._head_types[variable] = resolved
        return self.region.nodes[-1]

    def finish(self) -> Island:
        for node in self.graph.body.walk():
            if node.operation is operations.STATEMENT and (after := node.attributes["after"]):
                for variable, type_ in after.items():
                    after[variable] = UNKNOWN if type_ is UNKNOWN else self.resolve(variable, type_)
        return Island(
            self.graph, self.root, self.outside, self.entry_types, self._head_types, self.pinned, self.unprofiled
        )
