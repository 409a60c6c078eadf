"""Variables, the joins of branches, and turning the graph's values into real objects for Python."""

import ast
import builtins
import functools
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphmagic.frontend.islands.variables import AS_ON_ENTRY, State, Unreachable, join_states
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.frontend.partial_eval.inputs import OutsideBuilder
from graphmagic.frontend.partial_eval.virtual_objects import (
    Call,
    Extent,
    Made,
    MadeDict,
    MadeList,
    Method,
    Outside,
    Plan,
    held,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import BOX, boxer_for, has_virtual, is_ambiguous, unite
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Region, Value, Variable
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Span
from graphmagic.ir.types import UNKNOWN, ConstantType, TupleType, Type
from graphmagic.primitives.writer import require_few_combinations


class VariableBuilder(OutsideBuilder):
    """A variable whose type is not known, or is ambiguous, is read from a shadow that holds its real object."""

    activation: Call

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.owners: dict[Variable, Call] = {}
        self.shadows: dict[Variable, Variable] = {}
        self.maybe_unbound: set[Value] = set()

    def span_of(self, node: ast.stmt | ast.expr) -> Span:
        return self.activation.site or Span.of(self.activation.source, node)

    def open_variables(self, call: Call) -> None:
        for name in sorted(call.names):
            self.owners[variable := call.variable(name)] = call
            if (call.syntax, name) in self.plan.boxed:
                self.shadows[variable] = Variable(name, private=True)
                self.emit(operations.STORE, [known(MISSING)], variable=self.shadows[variable])

    def variable_named(self, name: str) -> Variable:
        return (self.activation.owner_of(name) or self.activation).variable(name)

    def temporary(self, name: str) -> Variable:
        variable = Variable(f"${name}", private=True)
        self.owners[variable] = Call(
            self.activation.source, syntax=None, real=self.activation.real, names=frozenset(), born=next(self.clock)
        )
        return variable

    def type_of_variable(self, variable: Variable) -> Type | None:
        """Return UNKNOWN if only the real object can be read, and None if the variable is not bound."""
        if variable in self.state.values:
            return self.state.values[variable].type
        members = [each for each in self.state.types.get(variable, AS_ON_ENTRY).members if each is not AS_ON_ENTRY]
        if not members:
            return None
        type_ = unite(members)
        is_partly_made = has_virtual(type_) and AS_ON_ENTRY in self.state.types[variable].members
        return UNKNOWN if is_partly_made or is_ambiguous(type_) else type_

    def load(self, variable: Variable) -> Value:
        if variable in self.state.values:
            return self.state.values[variable]
        type_ = self.type_of_variable(variable)
        if type_ is None:
            raise Unsupported(reasons.WOULD_RAISE, f"`{variable.name}` has no value")
        if type_ == UNKNOWN:
            return self._load_shadow(variable)
        if not self.is_surely_bound(variable):
            loaded = self.emit(operations.LOAD, (), type_, variable=variable, checked=True).output
            return known(type_.value) if isinstance(type_, ConstantType) else loaded
        if isinstance(type_, ConstantType):
            return known(type_.value)
        return self.emit(operations.LOAD, (), type_, variable=variable).output

    def _load_shadow(self, variable: Variable) -> Value:
        if variable not in self.shadows:
            raise Plan.add(self.plan.boxed, (self.owners[variable].syntax, variable.name))
        value = self.emit(operations.LOAD, (), UNKNOWN, variable=self.shadows[variable]).output
        self.maybe_unbound.add(value)
        return value

    def store(self, variable: Variable, value: Value) -> None:
        if variable in self.shadows:
            self.emit(operations.STORE, [self.box(value)], variable=self.shadows[variable])
        self.emit(operations.STORE, [value], variable=variable)
        self.state.types[variable], self.state.values[variable] = value.type, value

    def load_name(self, name: str) -> Value:
        if owner := self.activation.owner_of(name):
            value = self.load(owner.variable(name))
            return self.in_python(functools.partial(_bound, name), value) if value in self.maybe_unbound else value
        function = held(self.activation.real)
        path = self.path_of_function(self.activation.real)
        code = self.read_path(path).__code__
        if name in code.co_freevars:
            path = path.closure_cell(code.co_freevars.index(name))
        else:
            path = path.then("field", "__globals__").then("entry", name)
        found = self.read_path(path)
        if found is MISSING:
            self.require(path, "is", MISSING)
            if name in code.co_freevars or name not in vars(builtins):
                raise Unsupported(reasons.UNBOUND_NAME, name)
            return known(vars(builtins)[name])
        return known(found) if not isinstance(function, Outside) and self.is_unchanging(found) else self.observe(path)

    def path_of_function(self, function: Constant) -> Path:
        return function.value.path if isinstance(function.value, Outside) else self.fixed(function.value)

    def is_surely_bound(self, variable: Variable) -> bool:
        return AS_ON_ENTRY not in self.state.types.get(variable, AS_ON_ENTRY).members

    def boxed_variable(self, variable: Variable) -> Value:
        """Return the real object in a variable, which is MISSING if it has none."""
        if self.type_of_variable(variable) is None:
            return known(MISSING)
        if not self.is_surely_bound(variable):
            return self._load_shadow(variable)
        return self.box(self.load(variable))

    def in_python(self, function: Callable[..., Any], *inputs: Value, **details: Any) -> Value:
        """Call one of the compiler's own functions at run time. It is bookkeeping, and not a fallback."""
        return self.emit(BOX, inputs, UNKNOWN, function=function, **details).output

    def box(self, value: Value, unshared: Callable[[Made], bool] = lambda made: False) -> Value:
        """Return the real object for a value. A list or a dict that is `unshared` is not used again by the graph."""
        thing = held(value)
        if isinstance(thing, Outside):
            return self.real_object(thing.path)
        if isinstance(thing, Method):
            if thing.function is None:
                return self.in_python(getattr, self.box(thing.owner), known(thing.name))
            return self.in_python(types.MethodType, self.box(thing.function), self.box(thing.owner))
        if isinstance(thing, MadeList) and unshared(thing):
            return self.real_list(thing.items, unshared)
        if isinstance(thing, MadeDict) and unshared(thing):
            return self.real_dict(thing.entries, unshared)
        if isinstance(thing, Made):
            raise Plan.add(self.plan.real, thing.origin)
        if value in self.inputs and boxer_for(value.type):
            return self.real_object(self.inputs[value].source)
        is_display = value.node is not None and value.node.operation.name == "tuple"
        if isinstance(value.type, TupleType) and (is_display or has_virtual(value.type)):
            items = [self.box(item, unshared) for item in self.fields(value)]
            return self.retype(self.apply("list" if value.type.is_list else "tuple", *items), UNKNOWN)
        boxer = boxer_for(value.type)
        return self.in_python(boxer, value) if boxer else value

    def real_list(self, items: Iterable[Value], unshared: Callable[[Made], bool] = lambda made: False) -> Value:
        return self.in_python(lambda *each: list(each), *(self.box(item, unshared) for item in items))

    def real_dict(self, entries: dict[Any, Value], unshared: Callable[[Made], bool] = lambda made: False) -> Value:
        keys = tuple(entries)
        values = [self.box(value, unshared) for value in entries.values()]
        return self.in_python(lambda *each: dict(zip(keys, each, strict=True)), *values)

    def frozen(self, value: Value, since: int = 0) -> Value:
        """Turn the lists made since some time, which nothing will change again, into values of the graph."""
        if isinstance(made := held(value), MadeList) and made.born > since:
            return self.apply("list", *(self.frozen(item, since) for item in made.items))
        if isinstance(value.type, TupleType) and has_virtual(value.type):
            items = [self.frozen(item, since) for item in self.fields(value)]
            return self.apply("list" if value.type.is_list else "tuple", *items)
        return value

    def join_exits(self, regions: Sequence[Region], since: int, also: Type | None = None) -> Type | None:
        """Return the type of what these regions end by giving. They are made to give real objects if need be."""
        if not regions:
            return None
        type_ = unite([region.nodes[-1].inputs[0].type for region in regions] + ([also] if also else []))
        if type_ != UNKNOWN and not is_ambiguous(type_) and not made_since(type_, since):
            return type_
        outer = self.span
        for region in regions:
            last = region.nodes.pop()
            self.span = last.span
            with self.inside(region):
                last.inputs = [self.box(last.inputs[0], lambda made: made.born > since)]
            region.nodes.append(last)
        self.span = outer
        return UNKNOWN

    def _alternatives(
        self, branches: Sequence[Callable[[Region], object]], regions: list[Region]
    ) -> list[State | None]:
        before, states = self.state, []
        for build, region in zip(branches, regions, strict=True):
            self.flow = before.copy()
            with self.inside(region), self.within(Extent(next(self.clock), conditional=True)):
                try:
                    build(region)
                except Unreachable:
                    self.flow = None
            states.append(self.flow)
        self.flow = join_states(states, before.values)
        for variable, type_ in self.flow.types.items() if self.flow else ():
            if len(type_.members) > 1:
                self.state.types[variable] = unite([type_])
        return states

    def _choice(self, operation: Any, chooser: Value, builds: Sequence[Any], regions: list[Region]) -> Value:
        since = next(self.clock)

        def yielding(build: Callable[..., Value], region: Region) -> None:
            self.emit(operations.YIELD, [build(*region.parameters)])

        states = self._alternatives([functools.partial(yielding, build) for build in builds], regions)
        result = self.join_exits([region for region, state in zip(regions, states, strict=True) if state], since)
        node = self.emit(operation, [chooser], result, regions)
        if result is None:
            raise Unreachable
        return known(result.value) if isinstance(result, ConstantType) else node.output

    def either(self, test: Value, *branches: Callable[[], Value]) -> Value:
        if isinstance(test, Constant):
            return branches[not test.value]()
        return self._choice(operations.IF, test, branches, [Region(), Region()])

    def dispatch(self, union: Value, write: Callable[[Value], Value]) -> Value:
        def as_member(value: Value) -> Value:
            return write(known(value.type.value) if isinstance(value.type, ConstantType) else value)

        regions = [Region([Value(member)]) for member in union.type.members]
        return self._choice(operations.DISPATCH, union, [as_member] * len(regions), regions)

    def by_member(self, write: Callable[..., Value], *values: Value) -> Value:
        """Call `write` with values of which none is a union."""
        for index, value in enumerate(values):
            if value.type == UNKNOWN:
                raise self.untyped()
            if len(value.type.members) > 1:
                require_few_combinations(values)
                before, after = values[:index], values[index + 1 :]
                return self.dispatch(value, lambda one: self.by_member(write, *before, one, *after))  # noqa: B023
        return write(*values)

    def branch(self, test: Value, *branches: Callable[[], None]) -> None:
        if isinstance(test, Constant):
            branches[not test.value]()
            return
        regions = [Region(), Region()]
        states = self._alternatives([lambda _: branches[0](), lambda _: branches[1]()], regions)
        self.emit(operations.IF, [test], None, regions)
        if states.count(None) == 1:  # The branch that goes on is moved after the `if`, where its values stay in reach.
            survivor = int(states[0] is None)
            self.region.nodes += regions[survivor].nodes
            regions[survivor].nodes, self.flow = [], states[survivor]


def made_since(type_: Type, since: int) -> bool:
    return has_virtual(type_, lambda value: isinstance(value, Made) and value.born > since)


def _bound(name: str, value: Any) -> Any:
    if value is MISSING:
        raise unbound_error(name)
    return value


def unbound_error(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")
