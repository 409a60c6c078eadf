"""The variables of an island: reading and writing names, and following the type of each through the control flow."""

import abc
import ast
import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from graphmagic.frontend.core.builder import Builder
from graphmagic.frontend.core.flow import AS_ON_ENTRY, Unreachable
from graphmagic.frontend.islands.lessons import Lessons
from graphmagic.frontend.source.annotations import AnnotationError, annotation_of
from graphmagic.frontend.source.derived import has_own_comments
from graphmagic.frontend.source.syntax import (
    HIDDEN,
    SIMPLE_STATEMENTS,
    extent,
    is_temporary,
)
from graphmagic.ir import object_operations as objects
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation, Definition, Position
from graphmagic.ir.graph import Constant, Graph, Node, Operation, Region, Value, Variable
from graphmagic.ir.heap import ITEM, has_finaliser, keys_of
from graphmagic.ir.islands import Assignment, Profile, profile_of
from graphmagic.ir.nodes import Load, Store
from graphmagic.ir.places import MISSING, ClosureCell, Derived, FunctionGlobal, Named, Place, Scope, SharedName
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Source, Span
from graphmagic.ir.types import (
    NONE,
    STR,
    UNKNOWN,
    AnyType,
    ConstantType,
    ContainerType,
    HeapKey,
    ListType,
    ScalarType,
    TupleType,
    Type,
    UnionType,
    is_typed,
    join,
    leaves,
)
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.writer import require_few_combinations


@dataclass(frozen=True)
class Context:
    """The running cell or function that an island is a piece of."""

    source: Source
    scope: Scope
    definition: Definition | None = None
    calls_out: bool = False  # A loop may call any Python code in place, rather than hand over the statement.


class IslandVariables(Builder):
    def __init__(self, graph: Graph, context: Context, lessons: Lessons) -> None:
        super().__init__(graph, Activation(context.source))
        self.scope, self.definition = context.scope, context.definition
        self.calls_out = context.calls_out and not lessons.forbids_call_outs
        self.lessons, self.heap = lessons, lessons.heap
        self.root = self.activation
        self.position: Position | None = None
        self.outside: dict[Place, Variable] = {}
        self.entry_types: dict[Variable, Type] = {}
        self.pinned: dict[Variable, object] = {}  # Numbers whose value, and not only type, the graph relies on.
        self.assigned: dict[str, Type] = {}  # By the current statement.
        self.unprofiled: set[Assignment] = set()
        self.read_as_on_entry: set[Variable] = set()
        self.expectations: dict[tuple[Activation, Hashable, frozenset[HeapKey]], Type | None] = {}
        self.unchanging: set[str] = set()  # The attributes and keys that are inputs.
        self.named_lists: set[Value] = set()  # Displays that a variable of a formula holds.
        self._inputs: set[Variable] = set()

    @property
    def profile(self) -> Profile:
        return profile_of(self.activation.source)

    def site(self, span: Span | None = None) -> tuple[Hashable, ...]:
        span = span or self.span
        return self.activation.name, span.line, span.column, span.end_line, span.end_column

    def expected(self, keys: frozenset[HeapKey]) -> Type | None:
        found = self.expectations[self.activation, self.site(), keys] = self.heap.expected(keys)
        return found

    def unchecked_item(self, container: Type) -> Type:
        assert isinstance(container, ContainerType)
        return AnyType(keys_of(container))

    def narrowed(self, value: Value) -> Value:
        """Check the objects in a value against what they are expected to be."""
        type_ = value.type
        if not any(isinstance(each, AnyType) and each.keys for leaf in leaves(type_) for each in leaf.members):
            return value
        if isinstance(type_, TupleType):
            return self.apply("tuple", *map(self.narrowed, unpack(self, value)))
        if isinstance(type_, UnionType):
            return self.for_each_type(self.narrowed, value)
        if not isinstance(type_, AnyType):
            return value
        if (expected := self.expected(type_.keys)) is None:
            self.emit(objects.LEAVE, [value], NONE, keys=type_.keys)
            self.flow = None
            raise Unreachable
        return self.emit(objects.NARROW, [value], expected, keys=type_.keys).output

    def for_each_type(self, build: Callable[..., Value], *values: Value) -> Value:
        """Write the same code once for each combination of the values' types."""
        require_few_combinations(values)
        for index, value in enumerate(values):
            if len(members := value.type.members) > 1:

                def one(member: Value, index: int = index) -> Value:
                    return self.for_each_type(build, *values[:index], member, *values[index + 1 :])

                return self.choose(
                    operations.DISPATCH, value, [one] * len(members), [Region([Value(each)]) for each in members]
                )
        return build(*values)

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
            is_fixed = is_absent or isinstance(variable.place, SharedName)
            self.entry_types[variable] = (
                ConstantType(value) if is_fixed else self.heap.observe(value, variable.place, place)
            )
        return self.entry_types[variable]

    def resolve(self, variable: Variable, type_: Type) -> Type:
        """Replace AS_ON_ENTRY by the type on entry if that is guarded, and by UNKNOWN if not."""
        on_entry = self.entry_types.get(variable, UNKNOWN)
        if not isinstance(type_, UnionType):
            return on_entry if type_ is AS_ON_ENTRY else type_
        return functools.reduce(join, [on_entry if each is AS_ON_ENTRY else each for each in type_.members])

    def variable_named(self, name: str, activation: Activation | None = None) -> Variable:
        activation = activation or self.activation
        if activation.definition and (is_temporary(name) or name in activation.definition.local_names):
            return activation.variable(name)
        if activation.definition and activation.definition.is_comprehension:
            return self.variable_named(name, activation.caller)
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

    def is_local(self, name: str, activation: Activation | None = None) -> bool:
        """Say whether a name is a local or a free variable here."""
        activation = activation or self.activation
        definition = activation.definition or self.definition
        if definition and (name in definition.local_names or name in definition.code.co_freevars):
            return True
        return bool(
            activation.caller and definition and definition.is_comprehension and self.is_local(name, activation.caller)
        )

    def read(self, place: Place) -> Value:
        return self.load(self.input(place))

    def read_unchanging(self, place: Place) -> Value:
        """For an attribute or an entry, which the island might turn out to assign."""
        assert isinstance(place, Derived)
        self.unchanging.add(place.key)
        return self.read(place)

    def pin_object(self, place: Place) -> object:
        """Guard that a place keeps the very object that it has now."""
        self.read(place)
        return self.pinned.setdefault(self.input(place), place.read(self.scope))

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
        if variable in self.pinned and _can_be_folded(type_):
            return constant(self.pinned[variable])
        if isinstance(type_, ConstantType):
            return Constant(type_, None, type_.value)
        return self.as_loaded(self.narrowed(node.output))

    @abc.abstractmethod
    def as_loaded(self, value: Value) -> Value:
        """Return the value of a variable as an expression gives it."""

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
        if not _can_be_folded(value.type):
            return None
        self.pinned[node.variable] = node.variable.place.read(self.scope)
        return constant(self.pinned[node.variable])

    def store(self, variable: Variable, value: Value) -> None:
        stored = value if variable.private else self.as_stored(value)
        if variable.private and isinstance(value.type, TupleType):
            self.named_lists.add(value)
        if variable.place and has_finaliser(cls := type(variable.place.read(self.scope))):
            self.heap.finalised = cls
        self.add(Store([stored], variable=variable))
        self.note_assignment(variable, stored.type)
        if not is_typed(value.type):
            self.forget(variable)
            return
        self.state.types[variable] = stored.type
        self.state.values.pop(variable, None)
        # Other code can rebind a real variable, so only the graph's own ones are forwarded.
        if variable.private or (variable.place is None and isinstance(value, Constant)):
            self.state.values[variable] = value

    @abc.abstractmethod
    def as_stored(self, value: Value) -> Value:
        """Return a value as a real variable holds it."""

    def note_assignment(self, variable: Variable, type_: Type) -> None:
        is_own = self.position and self.position.activation is self.activation
        if is_own and not is_temporary(variable.name) and not variable.name.startswith(HIDDEN):
            self.assigned[variable.name] = type_

    def stated_type(self, statement: ast.stmt) -> Type | None:
        """A `@jit.typing` comment is only a first guess, which native code checks like any other."""
        with contextlib.suppress(AnnotationError):
            claim = annotation_of(self.activation.source, statement) if has_own_comments(statement) else None
            stated = claim.resolved(self.scope.read).stated_type() if claim else UNKNOWN
            if isinstance(stated, ListType):
                self.heap.note((self.site(), ITEM), stated.item)
                return ContainerType(list, frozenset({self.site()}))
            return None if stated == UNKNOWN else stated
        return None

    def forget(self, variable: Variable) -> None:
        """Python has assigned a variable. Expect the type that it got last time, which native code will check."""
        self.state.values.pop(variable, None)
        self.state.types[variable] = UNKNOWN
        if variable.place and self.position:
            key = extent(self.position.statement), variable.name
            expected = self.profile.assigned.get(key) or self.stated_type(self.position.statement)
            self.state.types[variable] = expected or UNKNOWN
            if expected and expected != UNKNOWN:
                self.heap.observe(variable.place.read(self.scope), key)  # Its latest value serves as an example.
            if expected is None and isinstance(self.position.statement, SIMPLE_STATEMENTS):
                self.unprofiled.add(key)


def _can_be_folded(type_: Type) -> bool:
    return all(isinstance(leaf, ScalarType) or leaf == STR for leaf in leaves(type_))
