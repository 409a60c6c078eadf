"""What is learnt from the values that Python's statements give."""

from fractions import Fraction

from graphmagic.frontend.source.origins import is_user_class
from graphmagic.ir.heap import Heap
from graphmagic.ir.types import FLOAT


class Point:
    def __init__(self):
        self.x, self.ratio = 1.0, Fraction(1, 3)


def test_only_the_attributes_of_the_users_own_classes_are_sampled():
    """Those of a library's objects, such as the lines that `plt.plot` returns, took 90 ms."""
    heap = Heap({})
    heap.sample_all(heap.observe([Point(), Fraction(1, 2)], "result"), is_user_class)
    assert heap.contents[Point, "x"] == FLOAT
    assert not any(origin is Fraction for origin, _ in heap.contents)
