"""Variables. One whose type is not known, or is ambiguous, is read from a shadow that holds its real object."""

import builtins
import functools

from graphmagic.frontend.core.flow import AS_ON_ENTRY
from graphmagic.frontend.partial_eval.boxing import box, box_call
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.frontend.partial_eval.inputs import is_unchanging, observe
from graphmagic.frontend.partial_eval.virtual_objects import Invocation, Lessons, Outside, held, known
from graphmagic.frontend.partial_eval.wrapping import has_virtual, is_ambiguous, unite
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value, Variable
from graphmagic.ir.nodes import Load, Store
from graphmagic.ir.places import MISSING, unbound_local
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ConstantType, Type


def open_variables(builder: Evaluator, call: Invocation) -> None:
    for name in sorted(call.names):
        builder.owners[variable := call.variable(name)] = call
        if (call.syntax, name) in builder.lessons.boxed:
            builder.shadows[variable] = Variable(name, private=True)
            builder.add(Store([known(MISSING)], variable=builder.shadows[variable]))


def temporary(builder: Evaluator, name: str) -> Variable:
    variable = Variable(f"${name}", private=True)
    builder.owners[variable] = Invocation(
        builder.activation.source,
        syntax=None,
        real=builder.activation.real,
        names=frozenset(),
        born=next(builder.clock),
    )
    return variable


def type_of_variable(builder: Evaluator, variable: Variable) -> Type | None:
    """Return UNKNOWN if only the real object can be read, and None if the variable is not bound."""
    if variable in builder.state.values:
        return builder.state.values[variable].type
    members = [each for each in builder.state.types.get(variable, AS_ON_ENTRY).members if each is not AS_ON_ENTRY]
    if not members:
        return None
    type_ = unite(members)
    is_partly_made = has_virtual(type_) and AS_ON_ENTRY in builder.state.types[variable].members
    return UNKNOWN if is_partly_made or is_ambiguous(type_) else type_


def load(builder: Evaluator, variable: Variable) -> Value:
    if variable in builder.state.values:
        return builder.state.values[variable]
    type_ = type_of_variable(builder, variable)
    if type_ is None:
        raise Unsupported(reasons.WOULD_RAISE, f"`{variable.name}` has no value")
    if type_ == UNKNOWN:
        return _load_shadow(builder, variable)
    if not is_surely_bound(builder, variable):
        loaded = builder.add(Load(variable=variable, is_checked=True), type_).output
        return known(type_.value) if isinstance(type_, ConstantType) else loaded
    if isinstance(type_, ConstantType):
        return known(type_.value)
    return builder.add(Load(variable=variable), type_).output


def _load_shadow(builder: Evaluator, variable: Variable) -> Value:
    if variable not in builder.shadows:
        raise Lessons.add(builder.lessons.boxed, (builder.owners[variable].syntax, variable.name))
    value = builder.add(Load(variable=builder.shadows[variable]), UNKNOWN).output
    builder.maybe_unbound.add(value)
    return value


def store(builder: Evaluator, variable: Variable, value: Value) -> None:
    if variable in builder.shadows:
        builder.add(Store([box(builder, value)], variable=builder.shadows[variable]))
    builder.add(Store([value], variable=variable))
    builder.state.types[variable], builder.state.values[variable] = value.type, value


def load_name(builder: Evaluator, name: str) -> Value:
    if owner := builder.activation.owner_of(name):
        value = load(builder, owner.variable(name))
        return box_call(builder, functools.partial(_bound, name), value) if value in builder.maybe_unbound else value
    function = held(builder.activation.real)
    path = path_of_function(builder, builder.activation.real)
    code = builder.read_path(path).__code__
    if name in code.co_freevars:
        path = path.closure_cell(code.co_freevars.index(name))
    else:
        path = path.then("field", "__globals__").then("entry", name)
    found = builder.read_path(path)
    if found is MISSING:
        builder.require(path, "is", MISSING)
        if name in code.co_freevars or name not in vars(builtins):
            raise Unsupported(reasons.UNBOUND_NAME, name)
        return known(vars(builtins)[name])
    return known(found) if not isinstance(function, Outside) and is_unchanging(found) else observe(builder, path)


def path_of_function(builder: Evaluator, function: Constant) -> Path:
    return function.value.path if isinstance(function.value, Outside) else builder.fixed(function.value)


def is_surely_bound(builder: Evaluator, variable: Variable) -> bool:
    return AS_ON_ENTRY not in builder.state.types.get(variable, AS_ON_ENTRY).members


def boxed_variable(builder: Evaluator, variable: Variable) -> Value:
    """Return the real object in a variable, which is MISSING if it has none."""
    if type_of_variable(builder, variable) is None:
        return known(MISSING)
    if not is_surely_bound(builder, variable):
        return _load_shadow(builder, variable)
    return box(builder, load(builder, variable))


def _bound(name: str, value: object) -> object:
    if value is MISSING:
        raise unbound_local(name)
    return value
