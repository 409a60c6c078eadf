import pytest
from kernel_parts import COLUMNS, FLOAT, MATRIX, ONE, ROWS, mapped, same_elements, size, view, window

from graphmagic.fusion.aliasing import Read, hazards, stretched_across
from graphmagic.fusion.nodes import Gather, Roll
from graphmagic.fusion.planner import connected_groups


def hazards_of(root, target):
    return hazards(connected_groups([root])[0], target)


def test_reading_the_target_itself_needs_no_test():
    target = view()
    assert hazards_of(mapped("add", target, same_elements(target)), target) == []


def test_another_buffer_is_tested_once():
    target, other = view(), view()
    assert hazards_of(mapped("add", other, view(buffer=other.buffer)), target) == [other.buffer]


def test_another_view_of_the_target_is_tested_by_its_elements():
    target = view()
    shifted = view(buffer=target.buffer)
    assert hazards_of(mapped("add", shifted, shifted), target) == [Read(shifted, True)]


@pytest.mark.parametrize(("shift", "is_harmless"), [(size(0), True), (size(1), False), (size(), False)])
def test_a_roll_of_rows_reads_other_blocks(shift, is_harmless):
    target = view()
    rolled = Roll(FLOAT, MATRIX, operands=[target], shifts=[shift, size()])
    assert hazards_of(rolled, target) == ([] if is_harmless else [Read(target, False)])


def test_a_gather_may_read_any_element():
    target, indices = view([ROWS]), view([ROWS])
    gather = Gather(FLOAT, [ROWS], operands=[indices], source=target)
    assert hazards_of(gather, target) == [Read(target, False), indices.buffer]


def test_the_longer_blocks_behind_a_window_overlap():
    target = view()
    assert hazards_of(window(mapped("square", target), [size(), COLUMNS]), target) == [Read(target, False)]


def test_a_stored_node_is_read_where_it_was_stored():
    target, earlier = view(), mapped("square", view())
    earlier.stored = view()
    assert hazards_of(mapped("negative", earlier), target) == [earlier.stored.buffer]


def test_only_a_stretched_part_of_the_target_is_set_aside():
    target = view()
    product = mapped("multiply", view([ROWS, ONE], target.buffer), view([ONE, COLUMNS]))
    assert list(stretched_across(mapped("subtract", target, product), target)) == [(product, 0)]
