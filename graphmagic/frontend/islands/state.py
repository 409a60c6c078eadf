"""The variables of an island: reading and writing names, and following the type of each through the control flow."""

import ast
import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphmagic.frontend.core.builder import Builder, Operands
from graphmagic.frontend.core.flow import AS_ON_ENTRY
from graphmagic.frontend.source.annotations import AnnotationError, annotation_of
from graphmagic.frontend.source.derived import is_part
from graphmagic.frontend.source.syntax import SIMPLE_STATEMENTS, extent, is_temporary
from graphmagic.ir import reasons
from graphmagic.ir.activations import Activation, Position
from graphmagic.ir.graph import Constant, Graph, Node, Operation, Region, Value, Variable
from graphmagic.ir.islands import Assignment, Profile
from graphmagic.ir.nodes import DirectCall, Load, Python, Store
from graphmagic.ir.observed import Sizes, type_of
from graphmagic.ir.places import MISSING, ClosureCell, Derived, FunctionGlobal, Named, Place, Scope, SharedName
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Source
from graphmagic.ir.types import UNKNOWN, ConstantType, ScalarType, TupleType, Type, UnionType, is_typed, join, leaves
from graphmagic.primitives.inference import constant

MOST_NODES_WRITTEN = 50_000


@dataclass
class Recursion:
    graph: Graph
    result: Type | None = None


class IslandState(Builder):
    def __init__(self, graph: Graph, source: Source, scope: Scope, sizes: Sizes, profile: Profile) -> None:
        super().__init__(graph, Activation(source))
        self.scope, self.sizes, self.profile = scope, sizes, profile
        self.root = self.activation
        self.position: Position | None = None
        self.outside: dict[Place, Variable] = {}
        self.entry_types: dict[Variable, Type] = {}
        self.pinned: dict[Variable, object] = {}  # Numbers whose value, and not only type, the graph relies on.
        self.assigned: dict[str, Type] = {}  # By the current statement.
        self.unprofiled: set[Assignment] = set()
        self.read_as_on_entry: set[Variable] = set()
        self.splits: dict[ast.stmt, list[ast.stmt]] = {}
        self.returned: list[Type] = []  # By the function being inlined.
        self.recursions: dict[tuple[Place, tuple[Type, ...]], Recursion] = {}
        self.inlined: set[Activation] = set()
        self.inlines_procedures = True  # If not, a function that is more than a formula gets an empty region.
        self.written = 0
        self._inputs: set[Variable] = set()

    def append(self, node: Node) -> None:
        """Past the limit every node raises, a fallback too, and so the whole island is given up."""
        self.written += 1
        if self.written > MOST_NODES_WRITTEN:
            raise Unsupported(reasons.LIMIT, f"{MOST_NODES_WRITTEN} operations, counting each pass over a loop")
        self.region.nodes.append(node)

    def fallback(
        self,
        syntax: ast.AST,
        problem: Unsupported,
        operands: Operands = (),
        result: Type = UNKNOWN,
        direct: DirectCall | None = None,
    ) -> Value:
        node = Python([value for _, value in operands], fallback=problem.at(self.span), syntax=syntax, direct=direct)
        return self.add(node, result).output

    def choose(
        self, operation: Operation, chooser: Value, builds: Sequence[Callable[..., Value]], regions: list[Region]
    ) -> Value:
        results = [region.nodes[-1].inputs[0].type for region in self.yielding(builds, regions)]
        node = Node(operation, [chooser], regions=regions)
        return self.result_of(node, functools.reduce(join, results) if results else None)

    def declare(self, name: str) -> Variable:
        """Make a name of the code being compiled one that the graph may assign."""
        return self.root.variables.setdefault(name, Variable(name, Named(name)))

    def is_input(self, variable: Variable) -> bool:
        """Say whether the graph only reads a variable."""
        return variable in self._inputs

    def input(self, place: Place) -> Variable:
        if (variable := self.outside.get(place)) is None:
            variable = self.outside[place] = Variable(str(place), place)
            self._inputs.add(variable)
        return variable

    def entry_type(self, variable: Variable) -> Type:
        if variable.place is None:
            return UNKNOWN
        if variable not in self.entry_types:
            value = variable.place.read(self.scope)
            is_absent = value is MISSING and isinstance(variable.place, Derived)
            place = variable.place if self.is_input(variable) else None
            self.entry_types[variable] = ConstantType(MISSING) if is_absent else type_of(value, self.sizes, place)
        return self.entry_types[variable]

    def resolve(self, variable: Variable, type_: Type) -> Type:
        """Replace AS_ON_ENTRY by the type on entry if that is guarded, and by UNKNOWN if not."""
        on_entry = self.entry_types.get(variable, UNKNOWN)
        if not isinstance(type_, UnionType):
            return on_entry if type_ is AS_ON_ENTRY else type_
        return functools.reduce(join, [on_entry if each is AS_ON_ENTRY else each for each in type_.members])

    def variable_named(self, name: str) -> Variable:
        activation = self.activation
        if activation.definition and (is_temporary(name) or name in activation.definition.local_names):
            return activation.variable(name)
        if activation.definition and activation.function:
            free = activation.definition.code.co_freevars
            index = free.index(name) if name in free else None
            shared = self.read(SharedName(activation.function, index, f"owner of {name}"))
            if index is not None:
                if shared.type == ConstantType(None):
                    return self.input(ClosureCell(activation.function, index, name))
                assert isinstance(shared, Constant)
                name = shared.value
            elif shared.type == ConstantType(None) or name in self.scope.cells:
                return self.input(FunctionGlobal(activation.function, name, name))
        return self.root.variables.get(name) or self.input(Named(name))

    def read(self, place: Place) -> Value:
        return self.load(self.input(place))

    def load(self, variable: Variable) -> Value:
        state = self.state
        if variable in state.values:
            return state.values[variable]
        held = state.types.get(variable, AS_ON_ENTRY)
        if held is AS_ON_ENTRY or (isinstance(held, UnionType) and AS_ON_ENTRY in held.members):
            self.entry_type(variable)
            self.read_as_on_entry.add(variable)
        type_ = self.resolve(variable, held)
        is_checked = type_ is UNKNOWN
        if isinstance(type_, UnionType) and UNKNOWN in type_.members:
            typed, is_checked = tuple(member for member in type_.members if member is not UNKNOWN), True
            type_ = UnionType(typed) if len(typed) > 1 else typed[0]
        node = self.add(Load(variable=variable, is_checked=is_checked), type_)
        if variable in self.pinned:
            return constant(self.pinned[variable])
        return Constant(type_, None, type_.value) if isinstance(type_, ConstantType) else node.output

    def load_name(self, name: str) -> Value:
        variable = self.variable_named(name)
        value = self.load(variable)
        is_missing = self.is_input(variable) and variable.place and variable.place.read(self.scope) is MISSING
        if is_missing:
            raise Unsupported(reasons.UNBOUND_NAME, name)
        return value

    def pin(self, value: Value) -> Constant | None:
        if isinstance(value, Constant):
            return value
        node = value.node
        if node and node.operation.name == "tuple":
            items = [self.pin(item) for item in node.inputs]
            return constant(tuple(item.value for item in items if item)) if all(items) else None
        if not isinstance(node, Load) or not self.is_input(node.variable) or node.variable.place is None:
            return None
        if not all(isinstance(leaf, ScalarType) for leaf in leaves(value.type)):
            return None
        self.pinned[node.variable] = node.variable.place.read(self.scope)
        return constant(self.pinned[node.variable])

    def store(self, variable: Variable, value: Value) -> None:
        self.add(Store([value], variable=variable))
        self.note_assignment(variable, value.type)
        is_list = isinstance(value.type, TupleType) and value.type.is_list
        if not is_typed(value.type) or (is_list and not variable.private):
            self.forget(variable)
            return
        self.state.types[variable] = value.type
        self.state.values.pop(variable, None)
        # Other code can rebind a real variable, so only the graph's own ones are forwarded.
        if variable.private or (variable.place is None and isinstance(value, Constant)):
            self.state.values[variable] = value

    def note_assignment(self, variable: Variable, type_: Type) -> None:
        if self.position and self.position.activation is self.activation and not is_temporary(variable.name):
            self.assigned[variable.name] = type_

    def _stated_type(self, statement: ast.stmt) -> Type | None:
        """A `@jit.typing` comment is only a first guess, which native code checks like any other."""
        with contextlib.suppress(AnnotationError):
            claim = annotation_of(self.activation.source, statement) if not is_part(statement) else None
            stated = claim.resolved(self.scope.read).stated_type() if claim else UNKNOWN
            return None if stated == UNKNOWN else stated
        return None

    def forget(self, variable: Variable) -> None:
        """Python has assigned a variable. Expect the type that it got last time, which native code will check."""
        self.state.values.pop(variable, None)
        self.state.types[variable] = UNKNOWN
        if variable.place and self.position:
            key = extent(self.position.statement), variable.name
            expected = self.profile.get(key) or self._stated_type(self.position.statement)
            self.state.types[variable] = expected or UNKNOWN
            if expected is None and isinstance(self.position.statement, SIMPLE_STATEMENTS):
                self.unprofiled.add(key)
