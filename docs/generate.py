"""Writes the pages of docs/ that list what the code has. Run it after adding a reason, a primitive or an operator."""

import bisect
import builtins
import collections
import heapq
import itertools
import math
import random
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import graphmagic.primitives  # noqa: F401  (Importing it fills the table.)
from graphmagic import ops
from graphmagic.formats.mindir import operators as mindir
from graphmagic.frontend.islands.objects import draws, library
from graphmagic.ir.reasons import CATALOGUE, Reason
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.foreign import SPECIAL_FUNCTIONS
from graphmagic.primitives.reductions import Reduction
from graphmagic.primitives.scalar_operators import ScalarPrimitive
from graphmagic.primitives.table import ATTRIBUTES, METHODS, PRIMITIVES, Primitive, functions_of
from graphmagic.report.hints import HINTS

NOTICE = "<!-- Written by docs/generate.py from {}. Edit that, then run the script. -->"
NAMESPACES = {"": builtins, "math.": math, "np.": np, "np.linalg.": np.linalg}

FALLBACKS = """\
# Why code is not compiled

Every reason that a [report](report.md) can give. The id is the one in square brackets there, and the `reason_id` in
`to_dict()`. `…` stands for a name, a type or a detail from your code. None of these changes a result. A hint is only
given where following it changes how the code runs.
"""
REASON_GROUPS: dict[str, tuple[str, Callable[[Reason], bool]]] = {
    "Fallbacks to Python": (
        "Python runs the expression, and its line is marked `python`. These are counted in the summary, and `--strict`"
        " makes each an error.",
        lambda reason: reason.decision == "python" and not reason.allowed,
    ),
    "Python's own work": (
        "The line is marked `python`, but it is not counted as a fallback, and `--strict` allows it.",
        lambda reason: reason.decision == "python" and reason.allowed,
    ),
    "Left to NumPy": (
        "The code is in the graph, but NumPy runs it in place of native code. Its line is marked `numpy`.",
        lambda reason: reason.decision == "numpy",
    ),
}

TENSOR_OPERATORS = """\
# Tensor operators

These are the names in `graphmagic.ops`. [tensors.md](tensors.md#ops) says how they are called.
"""
READ_OPERATORS = """\
## Operators in MindSpore's files

[`load`](export.md) reads these. It refuses a file that has any other, and names them.
"""
FAMILY_NAMES = {
    "composite": "Functions and sequences",
    "creation": "New tensors",
    "elementwise": "Arithmetic",
    "neural": "Activations and losses",
    "operands": "Numbers",
    "sampling": "Random (each is a fallback)",
    "transforming": "Transforms",
    **dict.fromkeys(("output", "parameter", "updates"), "Effects"),
    **dict.fromkeys(("stateful", "windows"), "Layers"),
}

OPERATIONS = """\
# Supported operations

The functions, methods and attributes that have a graph form, with the arguments that each takes. Any other call, or
any other argument, [falls back](fallbacks.md) to Python and still gives the same result.

Operators, indexing and assignment to an index have graph forms too. An argument shown as `name=` must be a
constant, and one in square brackets may be left out. `x0`, `x1` and `x2` can only be given by position.

A `for` statement can run over anything. Native code reads a range, an array, a string and the built-in containers
itself, also through `enumerate`, `zip` and `reversed`. `np.histogram` takes contiguous `float64` data and a number of
bins, without `density`.

Having a graph form does not always mean native code. Where a kernel cannot give NumPy's exact bits for some dtype or
memory layout, NumPy runs that one operation, and the [report](report.md) says so.
"""
OBJECTS = """
Native code works on your own lists, tuples, dicts, sets, deques, strings and bytes, with their displays,
comprehensions, subscripts, slices, `in` and comparisons. It reads and assigns the attributes of your instances, and
inlines their methods, properties, constructors and arithmetic operators. That includes dataclasses, `__slots__` and
named tuples.
"""
DRAWS = """
The functions of `random` and `np.random` are the methods of a hidden `Random` and `RandomState`. The parameters must be
numbers, and NumPy's draws may have a `size`.
"""
FAMILIES: dict[str, tuple[str, Callable[[Primitive], bool]]] = {
    "Element-wise": (
        "Runs of these are fused into one kernel, without temporary arrays.",
        lambda primitive: isinstance(primitive, Elementwise),
    ),
    "Reductions": (
        "One that has a kernel is fused with the element-wise operations that feed it.",
        lambda primitive: isinstance(primitive, Reduction),
    ),
    "Numbers": (
        "These take Python numbers and NumPy scalars, as in the body of a loop.",
        lambda primitive: isinstance(primitive, ScalarPrimitive) or primitive.name.startswith("math."),
    ),
    "Views": ("The result may share memory with the operand, as in NumPy.", lambda primitive: primitive.makes_view),
    "Shapes, creation, products and the rest": (
        "Those without native code are called from inside a native loop, which stays native.",
        lambda primitive: True,
    ),
}


def hint_of(reason: Reason) -> str:
    hint = HINTS.get(reason)
    return f"Where {hint.condition}: {hint.text}" if hint else reason.hint


def fallbacks_page() -> str:
    parts = [NOTICE.format("graphmagic/ir/reasons.py"), FALLBACKS.strip()]
    for title, (introduction, belongs) in REASON_GROUPS.items():
        rows = [
            (f"`{reason.id}`", reason.sentence.format(subject="…"), hint_of(reason))
            for reason in sorted(filter(belongs, CATALOGUE.values()), key=lambda each: each.id)
        ]
        parts += [f"## {title}", textwrap.fill(introduction, 120), table(("Id", "Message", "Hint"), rows)]
    return "\n\n".join(parts) + "\n"


def operations_page() -> str:
    parts = [NOTICE.format("graphmagic/primitives/"), OPERATIONS.strip()]
    remaining = list(PRIMITIVES.values())
    for title, (introduction, belongs) in FAMILIES.items():
        by_arguments: dict[str, list[str]] = {}
        for primitive in filter(belongs, remaining):
            by_arguments.setdefault(arguments_of(primitive), []).extend(spellings_of(primitive))
        remaining = [primitive for primitive in remaining if not belongs(primitive)]
        rows = sorted(
            (", ".join(f"`{name}`" for name in sorted(names, key=lambda name: name.lstrip("."))), arguments)
            for arguments, names in by_arguments.items()
            if names
        )
        parts += [f"## {title}", introduction, table(("Written as", "Arguments"), rows)]
    parts += ["## Objects", OBJECTS.strip(), table(("Class", "Methods"), method_rows())]
    functions = ", ".join(f"`{name}`" for name in sorted(filter(None, map(object_function, library.FUNCTIONS))))
    parts += [textwrap.fill(f"These functions take such values too: {functions}.", 120)]
    parts += ["## Random draws", DRAWS.strip(), table(("Class", "Methods"), draw_rows())]
    special = ", ".join(f"`{name}`" for name in sorted(SPECIAL_FUNCTIONS))
    parts += ["## From SciPy", textwrap.fill(f"These ufuncs of `scipy.special` join kernels too: {special}.", 120)]
    return "\n\n".join(parts) + "\n"


def tensor_operators_page() -> str:
    families: dict[str, list[str]] = collections.defaultdict(list)
    for name in ops.__all__:
        if (each := getattr(ops, name)) is not ops.Primitive:
            families[family_of(getattr(each, "compute", each))].append(name)
    own = [
        (family, listed(x for x in names if x[0].islower()), listed(x for x in names if x[0].isupper()))
        for family, names in sorted(families.items())
    ]
    read: dict[str, list[str]] = collections.defaultdict(list, {"Calls, branches and tuples": [*mindir.STRUCTURAL]})
    read["Assignments"] += mindir.ASSIGNMENTS
    for name, function in mindir.OPERATORS.items():
        read[family_of(function)].append(name)
    parts = [NOTICE.format("graphmagic/tensors/operators/ and graphmagic/formats/"), TENSOR_OPERATORS.strip()]
    parts += [table(("Family", "Functions", "Classes"), own), READ_OPERATORS.strip()]
    parts += [table(("Family", "Operators"), ((family, listed(names)) for family, names in sorted(read.items())))]
    return "\n\n".join(parts) + "\n"


def family_of(operator: Any) -> str:
    """It is named after the operator's file. One that a rule makes from a NumPy function has none of ours."""
    package, _, module = getattr(operator, "__module__", "").rpartition(".")
    return FAMILY_NAMES.get(module, module.capitalize()) if package.startswith("graphmagic") else "Arithmetic"


def method_rows() -> list[tuple[str, str]]:
    classes = sorted({cls for cls, _ in library.METHODS if cls}, key=lambda cls: cls.__name__.lower())
    return [(f"`{cls.__name__}`", listed(name for each, name in library.METHODS if each is cls)) for cls in classes]


def draw_rows() -> list[tuple[str, str]]:
    return [
        (f"`{cls.__name__}`", listed(name for name in draws.METHOD_NAMES if draws.rule_for(cls, name)))
        for cls in (random.Random, np.random.Generator, np.random.RandomState)
    ]


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def object_function(identity: int) -> str | None:
    modules = builtins, bisect, collections, heapq, itertools, math
    found = ((module, name) for module in modules for name, value in vars(module).items() if id(value) == identity)
    return next(
        (f"{module.__name__}.{name}".removeprefix("builtins.") for module, name in found if name[0] != "_"), None
    )


def spellings_of(primitive: Primitive) -> list[str]:
    """The compiler's own helpers have none."""
    functions = [name for function in functions_of(primitive) if (name := public_name(function))]
    methods = [f".{name}()" for name, each in METHODS.items() if each is primitive]
    attributes = [f".{name}" for name, each in ATTRIBUTES.items() if each is primitive]
    return functions + methods + attributes


def public_name(function: Any) -> str | None:
    name = getattr(function, "__name__", "")
    return next((prefix + name for prefix, module in NAMESPACES.items() if vars(module).get(name) is function), None)


def arguments_of(primitive: Primitive) -> str:
    signature = primitive.signature
    required, _, optional = signature.operands.partition("/")
    names = [f"[{name}]" if name in signature.defaults else name for name in required.split()]
    names += [f"[{name}]" for name in optional.split()]
    names += [f"{name}=" for name in f"{signature.options} {signature.keywords}".split()]
    return "positional only" if names == ["*"] else f"`{', '.join(names)}`"


def table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


PAGES = {"fallbacks.md": fallbacks_page, "operations.md": operations_page, "tensor-operators.md": tensor_operators_page}

if __name__ == "__main__":
    for filename, page in PAGES.items():
        Path(__file__).with_name(filename).write_text(page(), encoding="utf-8")
