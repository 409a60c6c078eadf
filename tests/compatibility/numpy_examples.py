"""Runs the examples in the installed NumPy's docstrings as cells, with and without the compiler.

PYTHONPATH=tests/fuzz python tests/compatibility/numpy_examples.py
"""

import ast
import collections
import contextlib
import doctest
import importlib
import inspect
import re
import sys
import tempfile
import warnings

import matplotlib
import matplotlib.pyplot as plt
from parity import PLAIN, SEPARATOR, compare, differences, observe

MODULES = """numpy numpy.linalg numpy.fft numpy.random numpy.ma numpy.char numpy.strings numpy.rec numpy.emath
numpy.testing numpy.polynomial numpy.polynomial.polynomial numpy.polynomial.chebyshev numpy.polynomial.legendre
numpy.polynomial.laguerre numpy.polynomial.hermite numpy.polynomial.hermite_e numpy.polynomial.polyutils numpy.lib
numpy.lib.stride_tricks numpy.lib.recfunctions numpy.lib.array_utils numpy.lib.mixins numpy.lib.format
numpy.lib.introspect numpy.matlib numpy.exceptions numpy.dtypes numpy.ctypeslib"""
# These reach the network, wait for input, start a test run, time themselves, change the process, or show raw memory.
UNFIT = re.compile(
    r"https?:|ftp:|DataSource|urlopen|input\(|\.test\(|\btimeit\b|measure\(|load_library|set_default_printstyle"
    r"|set_display|empty(_like)?\(|masked_all|ndarray\(|recarray\(|chararray\("
    r"|clipboard|sql|iceberg|My_path"
)
SETUP = f"{PLAIN}import matplotlib.pyplot as plt, numpy as np\nnp.random.seed(0)\nplt.close('all')\n"


def docstrings(modules=MODULES):
    """Return each different docstring that has examples, by the name of what it documents."""
    names = {}
    with warnings.catch_warnings(action="ignore"):
        for module_name in modules.split():
            module = importlib.import_module(module_name.replace("emath", "lib.scimath"))
            names.setdefault(module.__doc__, module_name)
            for name, member in inspect.getmembers(module):
                inner = vars(member).items() if isinstance(member, type) else ()
                for path, each in [(name, member), *((f"{name}.{key}", value) for key, value in inner)]:
                    if not name.startswith("_") and not inspect.ismodule(each) and isinstance(each.__doc__, str):
                        names.setdefault(each.__doc__, f"{module_name}.{path}")
    return {name: text for text, name in names.items() if text and ">>>" in text}


def cells_of(docstring):
    """An expression's value is kept in a variable, where it is compared to the last bit."""
    for example in doctest.DocTestParser().get_examples(docstring):
        try:
            tree = ast.parse(example.source.replace("default_rng()", "default_rng(0)"))
        except SyntaxError:
            continue
        for statement in tree.body:
            yield f"{'shown = ' * isinstance(statement, ast.Expr)}{ast.unparse(statement)}\n"


def in_a_loop(cell):
    """Most examples have nothing to fuse. Inside a loop, they are compiled all the same."""
    return f"for once in range(1):\n    {cell}" if cell.count("\n") == 1 and "import" not in cell else cell


def check(docstring, setup=SETUP):
    """Return what became of one docstring's examples, and the fault if there is one."""
    cells = list(cells_of(docstring))
    if not cells or UNFIT.search("".join(cells)):
        return "left out", None
    matplotlib.use("agg")
    outcome = "same"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        for form, levels in (cells, ["auto", "O2"]), (map(in_a_loop, cells), ["O1"]):
            program = SEPARATOR.join([setup, *form])
            verdict = compare(program, levels)
            varies = verdict.fault and any(differences(observe(program, None), observe(program, None)))
            plt.close("all")
            if verdict.fault:
                is_excused = varies and not verdict.fault.startswith("compiler bug")
                return ("vary in plain Python", None) if is_excused else ("differ", verdict.fault)
            outcome = "same, with native code" if verdict.native_lines else outcome
    return outcome, None


def main(modules=MODULES, setup=SETUP):
    totals = collections.Counter()
    for name, docstring in docstrings(modules).items():
        outcome, fault = check(docstring, setup)
        totals[outcome] += 1
        if fault:
            print(f"{name}: {fault}", flush=True)
    print(f"{totals.total()} docstrings:", "; ".join(f"{count} {outcome}" for outcome, count in totals.most_common()))
    return int(totals["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
