import random

import parity
import pytest
from everyday_tables import FEATURES
from random_everyday import EverydayWriter, everyday, exception_of
from random_programs import OPENING
from random_states import seeded_globals
from rehearsal import TooLarge, backstage
from shrinking import shrink


def program_of(cells):
    return OPENING + parity.SEPARATOR.join(f"{cell}\n" for cell in cells)


@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_is_mostly_written_without_a_mistake(feature):
    """The generator drops what raises by accident, which would hide a broken template."""
    errors = []
    with backstage(), seeded_globals():
        for seed in range(40):
            writer = EverydayWriter(random.Random(seed), [feature])
            try:
                errors.append(exception_of(writer.cells(writer.loop())))
            except TooLarge as error:
                errors.append(error)
    assert errors.count(None) >= 34, set(map(repr, errors))
    assert not [error for error in errors if isinstance(error, NameError)]


def test_programs_are_small_and_a_few_raise():
    programs = [everyday(random.Random(seed)) for seed in range(200)]
    with backstage(), seeded_globals():
        assert 8 < sum(exception_of(cells) is not None for cells in programs) < 35
    assert max("\n".join(cells).count("\n") for cells in programs) < 200


def test_plain_python_agrees_with_itself():
    for seed in range(60):
        program = program_of(everyday(random.Random(seed)))
        assert parity.compare(program, [None]).fault is None, program


def test_a_failing_program_shrinks():
    def raised(program):
        return [each[:2] for each in parity.compare(program, []).exceptions][-1:]

    writer = EverydayWriter(random.Random(1), ["lists"])
    program = program_of(writer.cells("for i in range(5):\n    n += halve(i) + sum(risky(v, 3) for v in range(i))"))
    assert raised(program) == [("ValueError", "3")]
    small = shrink(program, lambda candidate: raised(candidate) == [("ValueError", "3")], 20)
    assert "halve" not in small
