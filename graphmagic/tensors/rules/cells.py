"""Calls of Cells, and of the things that only exist as a graph."""

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import NoAttribute
from graphmagic.frontend.partial_eval.virtual_objects import Outside, held
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, leaves
from graphmagic.tensors.intrinsics import GraphOnly, Intrinsic
from graphmagic.tensors.rules.batching import call_vectorized
from graphmagic.tensors.rules.gradients import call_differentiated, call_jacobian, call_pushed
from graphmagic.tensors.rules.loaded import call_loaded
from graphmagic.tensors.rules.own_gradients import call_with_rule, is_differentiated
from graphmagic.tensors.rules.sharing import call_shared
from graphmagic.tensors.rules.subgraphs import Rejected

_TRANSFORMS = {
    Intrinsic.GRAD: call_differentiated,
    Intrinsic.JVP: call_pushed,
    Intrinsic.JACOBIAN: call_jacobian,
    Intrinsic.VMAP: call_vectorized,
    Intrinsic.LOADED: call_loaded,
}


def _own_rule(builder: Evaluator, owner: Value) -> Value | None:
    """Return the `bprop` of a Cell or of a `custom_vjp` function, if a gradient is being built and it has one."""
    if not is_differentiated(builder):
        return None
    try:
        rule = builder.attribute(owner, "bprop")
    except NoAttribute:
        return None
    return None if held(rule) is None else rule


def call_custom(builder: Evaluator, owner: Value, /, *positional: Value, **named: Value) -> Value:
    function, arguments = builder.attribute(owner, "function"), Arguments(list(positional), named)
    if rule := _own_rule(builder, owner):
        return call_with_rule(builder, function, rule, arguments)
    return builder.invoke(function, arguments)


def call_cell(builder: Evaluator, cell: Value, /, *positional: Value, **named: Value) -> Value:
    arguments = Arguments(list(positional), named)
    if rule := _own_rule(builder, cell):
        return call_with_rule(builder, builder.attribute(cell, "construct"), rule, arguments)
    is_shared = getattr(builder.class_of(cell).__init__, "shares_graph", False)  # type: ignore[misc]
    can_share = is_shared and isinstance(held(cell), Outside) and not named and not builder.is_stale
    if can_share and (result := call_shared(builder, held(cell), arguments.positional)):
        return result
    return builder.invoke(builder.attribute(cell, "construct"), arguments)


def call_graph(builder: Evaluator, callee: Value, /, *positional: Value, **named: Value) -> Value:
    """Inside a function an error waits until its line runs, when Python makes the call and it is raised again."""
    cls, arguments = builder.class_of(callee), Arguments(list(positional), named)
    assert issubclass(cls, GraphOnly)
    if builder.is_stale or any(UNKNOWN in leaves(value.type) for value in [*positional, *named.values()]):
        raise builder.untyped()
    try:
        return _TRANSFORMS[cls.kind](builder, callee, arguments)
    except Rejected as rejected:
        if builder.line is None or builder.resume is None:
            raise
        raise Unsupported(reasons.WOULD_RAISE, rejected.error) from None
