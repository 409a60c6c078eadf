"""Whatever is done to a file, loading it ends quickly, in little memory, with a graph or a FormatError."""

import os
import random
import time
import tracemalloc
from pathlib import Path

import pytest

from graphmagic.formats.errors import FormatError
from graphmagic.formats.loading import LoadedGraph
from graphmagic.formats.mindir.arguments import example_type
from graphmagic.formats.mindir.operators import ASSIGNMENTS, OPERATORS, STRUCTURAL
from graphmagic.formats.mindir.reader import specialise
from graphmagic.formats.mindir.schema import ModelMessage
from graphmagic.ir.verifier import verify_value_form

FILES = sorted((Path(__file__).parent / "fixtures").glob("*/*.mindir"))
ROUNDS = int(os.environ.get("GRAPHMAGIC_MUTATIONS", 12))
NUMBERS = [0, 1, 2, 3, -1, -2, 7, 9, 19, 20, 35, 43, 255, 10**6, 10**9, 2**31 - 1, -(2**31)]
HUGE = [*NUMBERS, 2**40, 2**63 - 1, -(2**63)]
NAMES = sorted({*OPERATORS, *STRUCTURAL, *ASSIGNMENTS})


def mutate_bytes(content, chance):
    data, at = bytearray(content), chance.randrange(len(content))
    match chance.randrange(4):
        case 0:
            data[at] ^= 1 << chance.randrange(8)
        case 1:
            data[at : at + 4] = chance.randbytes(4)
        case 2:
            del data[at : at + chance.choice([1, 20, len(data)])]
        case 3:
            data[at:at] = data[chance.randrange(len(data)) :][:40]
    return bytes(data)


def fields_of(message):
    for field, value in message.ListFields():
        is_repeated = hasattr(value, "append")
        yield message, field, is_repeated
        if field.message_type:
            for item in value if is_repeated else [value]:
                yield from fields_of(item)


def mutate_fields(content, chance):
    """Most changed bytes only upset protobuf. These changes get as far as the graph."""
    model = ModelMessage.FromString(content)
    functions = [model.graph, *model.functions]
    for _ in range(chance.choice([1, 1, 2, 4])):
        function = chance.choice([each for each in functions if each.node] or functions)
        names = [each.name for each in (*functions, *function.input, *function.node, *model.graph.parameter)]
        fields = list(fields_of(function))
        message, field, is_repeated = chance.choice(fields)
        numbers = [each for each in fields if each[1].name in ("i", "ints", "dims", "data_type", "type")]
        calls = [node for node in function.node if node.input]
        match chance.randrange(6):
            case 0 if model.primitives:
                chance.choice(model.primitives).op_type = chance.choice(NAMES)
            case 1 if calls:
                inputs = chance.choice(calls).input
                inputs[chance.randrange(len(inputs))] = chance.choice(names)
            case 2 if calls:
                chance.choice(calls).op_type = "REF::" + chance.choice(names)
            case 3 | 4 if numbers:
                message, field, is_repeated = chance.choice(numbers)
                number = chance.choice(HUGE if field.type == field.TYPE_INT64 else NUMBERS)
                if is_repeated:
                    getattr(message, field.name)[-1] = number
                else:
                    setattr(message, field.name, number)
            case _ if is_repeated:
                items = getattr(message, field.name)
                del items[chance.randrange(len(items))]
            case _:
                message.ClearField(field.name)
    return model.SerializeToString()


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_mutated_file_loads_or_is_refused(path, tmp_path):
    content, target, refused = path.read_bytes(), tmp_path / "mutant.mindir", 0
    LoadedGraph(str(path))  # So that imports are not measured.
    for seed in range(ROUNDS):
        chance = random.Random(f"{path.stem} {seed}")
        target.write_bytes((mutate_fields if seed % 4 else mutate_bytes)(content, chance))
        tracemalloc.start()
        start = time.process_time()
        try:
            program = LoadedGraph(str(target))._program
        except FormatError:
            refused, program = refused + 1, None
        finally:
            seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert seconds < 10, f"seed {seed}"
        assert peak < 50e6, f"seed {seed}"
        if program and None not in (types := [example_type(each) for each in program.inputs]):
            verify_value_form(specialise(program, types))
    assert refused
