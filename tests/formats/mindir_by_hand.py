"""Writes MindIR that no exporter would, for the tests of the loader."""

from graphmagic.formats.mindir.schema import Kind, ModelMessage

FLOAT32, INT64 = 1, 7


def model(*functions, dims=(1,)):
    """A function is (name, inputs, nodes). A node is (output, operator or "@callee", *inputs) or (output, int)."""
    message = ModelMessage(ir_version="1.1", little_endian=True, mind_ir_version=3)
    for place, (name, inputs, nodes) in enumerate(functions):
        function = message.functions.add() if place else message.graph
        function.name = name
        for each in inputs:
            function.input.add(name=each, tensor=[{"dims": dims, "data_type": FLOAT32}])
        for output, operator, *operands in nodes:
            if isinstance(operator, str):
                function.node.add(output=[output], input=operands, op_type=operator.replace("@", "REF::"))
            else:
                function.node.add(output=[output], op_type="Constant", attribute=[_literal(operator)])
        function.output.add(name=nodes[-1][0] if nodes else inputs[0])
    return message


def _literal(value):
    if isinstance(value, tuple):
        return {"type": Kind.TUPLE, "values": [_literal(item) for item in value]}
    return {"type": INT64, "i": value}


def saved(folder, message):
    path = folder / "by_hand.mindir"
    path.write_bytes(message.SerializeToString())
    return path
