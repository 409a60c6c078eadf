"""Runs the examples in the installed pandas' docstrings as cells, with and without the compiler.

PYTHONPATH=tests/fuzz python tests/compatibility/pandas_examples.py [--accelerated]

With --accelerated, pandas uses numexpr on arrays of any size, and bottleneck.
"""

import sys

import numpy_examples

MODULES = "pandas pandas.api.typing pandas.api.types pandas.core.generic pandas.core.indexing pandas.core.base"
SETUP = """\
import pandas as pd, warnings
pd.core.computation.expressions._MIN_ELEMENTS = 0
with warnings.catch_warnings(action="ignore"):
    pd.reset_option("all")
pd.set_option("compute.use_numexpr", {0}, "compute.use_bottleneck", {0})
"""

if __name__ == "__main__":
    sys.exit(numpy_examples.main(MODULES, numpy_examples.SETUP + SETUP.format("--accelerated" in sys.argv)))
