import subprocess
import sys
import textwrap

import numpy as np
import pytest
from kernel_parts import COLUMNS, FLOAT, MATRIX, ONE, ROWS, called, mapped, planned, size, view, window

from graphmagic.fusion.faults import total_shows_every_fault
from graphmagic.fusion.nodes import Accumulate, Argument, Reduce
from graphmagic.fusion.planner import Kernel, connected_groups
from graphmagic.fusion.printer import format_kernels


def stages(kernel):
    return [[node.operation for node in kernel.nodes_of(stage)] for stage in kernel.stages]


def test_the_planner_loads_no_code_generator():
    code = "import sys, graphmagic.fusion.aliasing, graphmagic.fusion.printer; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "graphmagic.fusion.planner" in modules
    assert not [each for each in modules if each.startswith(("llvmlite", "graphmagic.machine", "graphmagic.native"))]


def test_a_chain_of_maps_is_one_flat_loop():
    kernel = planned(mapped("add", mapped("multiply", view(), view()), Argument(FLOAT)))
    assert stages(kernel) == [["multiply", "add"]]
    assert kernel.is_flat
    assert not kernel.buffered
    assert not kernel.can_fail


@pytest.mark.parametrize("operand", [view(is_dense=False), view([ONE, COLUMNS]), view([COLUMNS])])
def test_a_strided_or_stretched_operand_needs_a_loop_for_each_axis(operand):
    assert not planned(mapped("add", view(), operand)).is_flat


def test_a_numpy_loop_parts_the_maps_around_it():
    before = mapped("negative", view())
    kernel = planned(mapped("add", call := called(np.exp, before), view()))
    assert stages(kernel) == [["negative"], ["exp"], ["add"]]
    assert kernel.buffered == [before, call]
    assert kernel.can_fail


def test_a_stretched_map_is_computed_once_in_a_loop_of_its_own():
    column = mapped("sqrt", view([ROWS, ONE]), shape=[ROWS, ONE])
    assert stages(planned(mapped("divide", view(), column))) == [["sqrt"], ["divide"]]


@pytest.mark.parametrize(("rows", "count"), [(ROWS, 1), (size(), 2)])
def test_only_maps_of_the_same_sizes_share_a_loop(rows, count):
    first, second = mapped("negative", view()), mapped("square", view([rows, COLUMNS]), shape=[rows, COLUMNS])
    assert len(Kernel([first, second], {first: view(), second: view(second.shape)}).stages) == count


def test_nodes_that_share_nothing_are_separate_groups_and_a_stored_node_links_nothing():
    common = mapped("negative", view())
    first, second, other = mapped("square", common), mapped("sqrt", common), mapped("absolute", view())
    assert connected_groups([first, second, other]) == [[common, first, second], [other]]
    common.stored = view()
    assert connected_groups([first, second]) == [[first], [second]]


def test_a_window_reads_its_base_from_a_block_and_may_be_shorter():
    base, shorter = mapped("multiply", view(), view()), [size(), COLUMNS]
    difference = mapped("subtract", window(base, shorter), window(base, shorter), shape=shorter)
    kernel = planned(difference)
    assert stages(kernel) == [["multiply"], ["copy", "copy", "subtract"]]
    assert kernel.shorter_windows == difference.operands
    assert not kernel.is_serial
    assert not planned(window(base, [ROWS, size()])).shorter_windows


def test_a_total_over_the_first_axis_keeps_to_one_thread():
    total = Accumulate(FLOAT, MATRIX, operation="add", operands=[view()], axes=range(1), total=view([COLUMNS]))
    kernel = Kernel([total], {})
    assert kernel.is_serial
    assert not kernel.buffered


def test_only_the_stage_that_writes_in_place_must_not_repeat_an_element():
    kernel = planned(mapped("add", called(np.exp, view()), view()), is_in_place=True)
    assert [*map(kernel.may_repeat, kernel.stages)] == [True, False]


@pytest.mark.parametrize(("operation", "propagates", "is_shown"), [("add", 2, True), ("divide", 1, False)])
def test_a_fault_shows_in_a_total_only_if_it_propagates(operation, propagates, is_shown):
    overflowing = mapped("multiply", view(), view(), faults=True, propagates=2)
    term = mapped(operation, view(), overflowing, faults=True, propagates=propagates)
    total = Reduce(FLOAT, MATRIX, operation="add", operands=[term], whole=True, faults=True, propagates=1)
    assert total_shows_every_fault(Kernel(connected_groups([total])[0], {})) is is_shown


def test_a_kernel_prints_its_views_and_stages():
    source = view([ROWS])
    kernel = planned(mapped("add", called(np.exp, source), Argument(FLOAT), shape=[ROWS]), view([ROWS], is_dense=False))
    assert format_kernels([kernel]) == textwrap.dedent(
        """\
        kernel.1:
          v0: float64[n0] = view of buffer0 at address0, contiguous
          v1: float64[n0] = view of buffer1 at address1, strides [n1]
          NumPy's loop:
            %0: float64[n0] = exp v0
            keep a block of %0
          vector loop:
            %1: float64[n0] = add %0, x0
            store %1, v1"""
    )
