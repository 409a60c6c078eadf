"""`--check`: rehearses an island in plain Python, undoes that, runs it natively, and compares the two."""

import ast
import copy
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from graphmagic.executor.execution import Execution
from graphmagic.executor.frame import Frame
from graphmagic.executor.islands.continuation import remaining_steps
from graphmagic.executor.options import Options
from graphmagic.executor.trace import Check
from graphmagic.frontend.source.syntax import RESULT, is_temporary
from graphmagic.ir import object_operations as objects
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.nodes import For, Load, all_nodes, fallbacks_in
from graphmagic.ir.object_operations import ObjectOperation
from graphmagic.ir.observed import fields_of
from graphmagic.ir.places import MISSING, View
from graphmagic.ir.types import ContainerType, ObjectType, Type, leaves
from graphmagic.ir.unmade import RowSource
from graphmagic.native.calling.compiled import CompiledIsland, Outcome
from graphmagic.native.lowering.exits import Cause
from graphmagic.primitives.draws import Draw

WORTH_REPEATING = 0.5
_ON_INSTANCES = objects.ATTRIBUTE, objects.SET_ATTRIBUTE, objects.INITIALISE


def run_checked(
    frame: Frame, compiled: CompiledIsland, inputs: list[object], run: Callable[[], Outcome]
) -> tuple[Outcome, Check]:
    island, execution = compiled.island, frame.execution
    has_fallbacks = any(each.reason is not reasons.RAISE for each in fallbacks_in(island.graph))
    if compiled.lowered.findings.in_python or has_fallbacks:
        return run(), Check(skipped_because="it has fallbacks, whose effects must happen only once")
    if not all(map(_can_be_undone, all_nodes(island.graph))):
        return run(), Check(skipped_because="it draws random numbers or reaches objects whose changes cannot be undone")
    labels = {id(inputs[compiled.lowered.slot_of(each)]): each.name for each in compiled.lowered.variables}
    mutable = _mutable_parts(inputs)
    names = [variable.name for variable in compiled.lowered.members if variable.place]
    names = [name for name in names if name == RESULT or not is_temporary(name)]

    def observe() -> dict[str, object]:
        changed = {labels.get(key, f"item {number}"): each for number, (key, each) in enumerate(mutable.items())}
        return {name: _copied(value) for name, value in (changed | {name: frame.read(name) for name in names}).items()}

    execution.switch_to(execution.current)
    expected, plain_seconds = _rehearse(frame, compiled, list(mutable.values()), observe)
    if expected is not None and plain_seconds < WORTH_REPEATING:  # The first run also pays for fresh memory.
        plain_seconds = min(plain_seconds, _rehearse(frame, compiled, list(mutable.values()), dict)[1])
    execution.trace.check_seconds += execution.lap()
    before = execution.trace.native_seconds
    outcome = run()
    if expected is None or outcome.exit.cause not in (Cause.FINISHED, Cause.BROKE, Cause.RETURNED):
        return outcome, Check(skipped_because="Python had to finish it")
    differing = tuple(name for name, value in observe().items() if not _is_same(value, expected[name]))
    expected.clear()
    execution.trace.check_seconds += execution.lap()
    return outcome, Check(differing, plain_seconds, execution.trace.native_seconds - before)


def _rehearse(
    frame: Frame, compiled: CompiledIsland, mutable: list[Any], observe: Callable[[], dict[str, object]]
) -> tuple[dict[str, object] | None, float]:
    """An island changes only its variables, and the arrays and lists that it is given, so all of it can be undone."""
    statements = [node.syntax for node in compiled.island.statements]
    bound = {name: frame.read(name) for name in compiled.island.root.variables}
    contents, temporaries = [copy.copy(each) for each in mutable], dict(frame.temporaries)
    options, execution = frame.options, frame.execution
    frame.join(Execution(frame.program.source, "O0"), Options("O0"))
    try:
        with warnings.catch_warnings(action="ignore"):
            started = perf_counter()
            if isinstance(statements[0], ast.For | ast.While):
                remaining_steps(frame, statements[0], with_else=False)
            else:
                frame.run(tuple(statements))
            seconds = perf_counter() - started - frame.trace.compile_seconds
        return observe(), seconds
    except Exception:  # The real run will raise it.
        return None, 0.0
    finally:
        frame.join(execution, options)
        frame.forget_progress()
        for each, saved in zip(mutable, contents, strict=True):
            each[... if isinstance(each, np.ndarray) else slice(None)] = saved
        for name, value in bound.items():
            frame.write(name, value) if value is not MISSING else frame.unbind(name)
        frame.temporaries.clear()
        frame.temporaries.update(temporaries)


def _can_be_undone(node: Node) -> bool:
    """A dict or an instance that is given to the island may only be read through places, which are inputs too."""
    is_in_a_table = isinstance(node, Load) and isinstance(node.variable.place, View)
    is_over_a_table = isinstance(node, For) and any(map(_is_row_source, leaves(node.inputs[0].type)))
    if isinstance(node.operation, Draw) or node.operation in _ON_INSTANCES or is_in_a_table or is_over_a_table:
        return False
    values = node.inputs if isinstance(node.operation, ObjectOperation) or isinstance(node, For) else ()
    types = (each for value in values for leaf in leaves(value.type) for each in leaf.members)
    return all(not isinstance(each, ContainerType) or each.cls in (list, tuple) for each in types)


def _is_row_source(type_: Type) -> bool:
    return isinstance(type_, ObjectType) and issubclass(type_.cls, RowSource)


def _mutable_parts(values: list[Any]) -> dict[int, object]:
    """Return the lists and the arrays among some values and inside them, by their `id`."""
    found: dict[int, object] = {}
    unseen = list(values)
    for value in unseen:
        if id(value) not in found:
            if type(value) is list or (type(value) is np.ndarray and value.flags.writeable):
                found[id(value)] = value
            unseen += value if type(value) in (list, tuple) else fields_of(value) or ()
    return found


def _copied(value: Any) -> object:
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value.copy("K") if type(value) is np.ndarray else value


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) in (list, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if not isinstance(a, np.ndarray | np.generic | float | complex):
        return a is b or a == b
    a, b = np.asarray(a), np.asarray(b)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype.kind == "c":
        return _is_same(a.real, b.real) and _is_same(a.imag, b.imag)
    are_equal = (a == b) & (np.signbit(a) == np.signbit(b)) if a.dtype.kind == "f" else a == b
    return bool(np.all(are_equal | ((a != a) & (b != b))))
