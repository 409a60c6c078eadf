"""What MindSpore's operators compute, in NumPy on Symbols, a file per family. Importing this package fills the table.

A 0-d Tensor is a NumPy scalar, and MindSpore's scalar is a Python number. An option that MindSpore keeps as an
attribute goes to the parameter of that name.
"""

from graphmagic.formats.mindir.operators import elementwise, indexing, layers, numbers, reductions, shapes  # noqa: F401
from graphmagic.formats.mindir.operators.assignments import ASSIGNMENTS
from graphmagic.formats.mindir.operators.table import OPERATORS

__all__ = ["ASSIGNMENTS", "OPERATORS", "STRUCTURAL"]

# `steps` does these itself.
STRUCTURAL = {"UpdateState", "Depend", "Load", "Partial", "Switch", "MakeTuple", "RealMakeTuple", "make_list"}
