"""The table of the rules for objects, and the rule for a call to a function that is written in C."""

import numpy as np

from graphmagic.ir import object_operations as operations
from graphmagic.ir.graph import Node
from graphmagic.ir.heap import DICTS, SETS
from graphmagic.machine.registers import POINTER, Register
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import LoweredValue, Reference
from graphmagic.native.host import object_layouts
from graphmagic.native.objects import checks, draws, mappings, sequences
from graphmagic.native.objects.references import new_reference, pointer_of, reference, stand_in
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules
from graphmagic.native.runtime.support import is_null

RULES = Rules({**checks.RULES, **sequences.RULES, **mappings.RULES, **draws.RULES})


def _charge_for_items(emitter: Emitter, value: LoweredValue) -> None:
    if isinstance(value, Reference) and getattr(value.type, "cls", None) in (list, tuple, str, *DICTS, *SETS):
        emitter.charge(sequences.size_of(emitter, value))


def _new_instance(emitter: Emitter, node: Node, cls: Register) -> Reference:
    function, make = emitter.function, (emitter.lasting(object) + object_layouts.NEW).load(POINTER)
    instance = function.call(make, POINTER, cls, emitter.helper(()), function.null)
    emitter.leave_if(is_null(instance))
    return reference(node, emitter.hold(instance))


@RULES.lowers(operations.EVALUATE, operations.MUTATE)
def _call(arithmetic: Arithmetic, node: Node, *operands: LoweredValue) -> LoweredValue:
    emitter, function, keywords = arithmetic.emitter, arithmetic.function, node.attributes.get("keywords", ())
    if node.attributes["function"] is object.__new__:
        return _new_instance(emitter, node, pointer_of(emitter, operands[0]))
    if node.attributes.get("runs_python"):
        callee, boxed = emitter.helper(node.attributes["function"]), [new_reference(emitter, each) for each in operands]
        return boxing.unbox(emitter, node.output.type, boxing.call_boxed(emitter, callee, boxed))
    convert = stand_in if node.attributes.get("keeps_nothing") else pointer_of
    arguments = function.pack([convert(emitter, each) for each in operands])
    names, callee = emitter.helper(keywords) if keywords else function.null, emitter.helper(node.attributes["function"])
    emitter.calls_python |= node.attributes["function"] in (sum, np.array)  # These could meet NumPy's error state.
    result = function.call("py.PyObject_Vectorcall", POINTER, callee, arguments, len(operands) - len(keywords), names)
    emitter.leave_if(is_null(result))
    value = boxing.unbox(emitter, node.output.type, emitter.hold(result))
    for each in (*operands, value) if node.attributes.get("visits_items") else ():
        _charge_for_items(emitter, each)
    return value
