"""Lets the Cells of a `lazy_inline` class that have the same structure share one graph."""

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.builder import FunctionBuilder, specialise
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.inlining import thawed
from graphmagic.frontend.partial_eval.inputs import observe
from graphmagic.frontend.partial_eval.specialisation import Request, Specialisation
from graphmagic.frontend.partial_eval.virtual_objects import Outside, held
from graphmagic.frontend.partial_eval.wrapping import has_virtual
from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.nodes import Call, all_nodes
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, leaves


def call_shared(builder: Evaluator, cell: Outside, values: list[Value]) -> Value | None:
    """Call the graph of an earlier instance whose guards hold for this one. Return None to inline it instead."""
    if any(has_virtual(value.type) or UNKNOWN in leaves(value.type) for value in values):
        return None
    key = type(cell.value), builder.transforms, *((value.type, repr(held(value))) for value in values)
    if key in builder.shared and not builder.shared[key]:
        return None
    versions = builder.shared.setdefault(key, [])
    found = next((each for each in versions if type(each[0].enter_with(cell.value)) is tuple), None)
    if found is None:
        if (found := _build_shared(builder, cell, values)) is None:
            return None
        versions.append(found)
    block, request = found
    homes = {request.start: builder.request.start, request.start.then("item", 0): cell.path}
    builder.require(cell.path.then("applied", block.enter_with), "class", tuple)
    captured = [observe(builder, each.source.moved(homes)) for each in block.inputs]
    if builder.line:
        builder.line.callees.update((line, None) for line in block.journal.lines.values())
    passed = [value for value in values if not isinstance(value, Constant)]
    return thawed(builder, builder.add(Call(passed + captured, graph=block.graph), block.result).output)


def _build_shared(builder: Evaluator, cell: Outside, values: list[Value]) -> tuple[Specialisation, Request] | None:
    def build(inner: FunctionBuilder) -> Specialisation:
        inner.line, inner.span, inner.syntax = builder.line, builder.span, builder.syntax
        inner.shared, inner.finished, inner.transforms = builder.shared, builder.finished, builder.transforms
        arguments = [value if isinstance(value, Constant) else Value(value.type) for value in values]
        inner.graph.body.parameters += [each for each in arguments if not isinstance(each, Constant)]
        root = inner.root_value(0)
        return inner.specialise(lambda: inner.invoke(inner.attribute(root, "construct"), Arguments(arguments)))

    request = Request((cell.value,))
    try:
        block = specialise(request, builder.extension, build)
    except Unsupported:
        return None
    if block.result == UNKNOWN or any(
        node.operation in (operations.PYTHON, operations.BOX) for node in all_nodes(block.graph)
    ):
        return None
    for key, line in block.journal.lines.items():
        builder.journal.lines.setdefault(key, line)
    builder.journal.owners = block.journal.owners | builder.journal.owners
    return block, request
