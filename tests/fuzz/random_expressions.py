"""Writes expressions over the table of primitives. Each is evaluated as it is written, and dropped if it raises."""

import builtins
import functools
import math
import operator

import numpy as np
from random_inputs import DTYPES, Inputs
from rehearsal import Rehearsal, TooLarge

import graphmagic.primitives  # noqa: F401  (It fills the table.)
from graphmagic.primitives.table import ATTRIBUTES, METHODS, PRIMITIVES, functions_of

OPERATORS = ["+", "-", "*"] * 4 + ["/", "/", "//", "%", "**", "&", "|", "^", "<<", ">>"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
MODULES = {"": builtins, "math.": math, "np.": np, "np.linalg.": np.linalg, "operator.": operator}
COUNTS = ["0", "1", "2", "3", "9", "k"]
AXES = ["0", "-1", "1", "0", "-1", "None", "(0, 1)"]
ARGUMENTS = {
    **dict.fromkeys(["N", "M", "n", "num", "reps", "repeats", "pad_width", "minlength", "ddof"], COUNTS),
    **dict.fromkeys(["k", "offset", "shift", "decimals", "indices"], (*COUNTS, "-1", "-11")),
    **dict.fromkeys(["axis", "axis1", "axis2", "source", "destination"], AXES),
    **dict.fromkeys(["keepdims", "endpoint", "right", "deg"], ("True", "False")),
    "dtype": ["float", "int", "bool", "complex", "None", "a.dtype", *(f"np.{name}" for name in DTYPES)],
    "axes": ["None", "(1, 0)", "(0, 2, 1)", "1"],
    "kind": ["'stable'"],
    "side": ["'left'", "'right'"],
    "mode": ["'same'", "'full'", "'edge'", "'constant'", "'wrap'"],
    "ord": ["None", "1", "2", "np.inf"],
}
# Calls whose operands cannot be guessed from their names. `@` is an array, `$` a scalar and `#` a small count.
TEMPLATES = {
    "reshape": ["@, -1", "@, (-1, 1)", "@, (1, -1)", "@, a.shape[::-1]"],
    "ndarray.reshape": ["@, -1", "@, -1, 1", "@, (1, -1)", "@, a.shape[::-1]"],
    "ndarray.transpose": ["@", "@, 1, 0"],
    "concatenate": ["(@, @)", "[@, @], axis=-1"],
    "arange": ["#", "#, 12", "0.5, #, 0.3", "12, #, -1", "#, dtype=a.dtype"],
    "range": ["#", "#, 12", "12, #, -2"],
    "einsum": ["'...i,...i', @, @", "'ij->ji', @", "'ij->j', @"],
    "isinstance": ["$, float", "$, int", "@, np.ndarray", "$, (int, np.floating)"],
    "bincount": ["abs(@).astype(np.uint8).ravel()"],
    "histogram": ["@", "@, #", "@, 7, ($, 5)", "a, 3, weights=a * $", "@ * 1.0, range=(-1, 2)"],
    "polyval": ["@.ravel()[:9], @", "items, @", "@.ravel()[:3], $"],  # Its time is the product of their sizes.
    "digitize": ["@, np.arange(4)"],
    "op.pow": ["$, #", "@, #", "$, 0.5"],
    "op.lshift": ["k, #", "@, #"],
    "builtin.min": ["$, $", "$, $, $", "@", "items"],
    "builtin.max": ["$, $", "$, $, $", "@", "items"],
    "builtin.sum": ["@", "items", "($, $, $)"],
    "math.factorial": ["#", "# + 18"],
    "math.comb": ["# + 60, #", "#, #"],
    "math.perm": ["# + 60, #", "#, #"],
}


def spellings(primitive):
    """Return each way to write a primitive as a call or an attribute. `{}` stands for the arguments."""
    found = [
        f"{prefix}{function.__name__}({{}})"
        for function in functions_of(primitive)
        for prefix, module in MODULES.items()
        if getattr(module, function.__name__, None) is function
    ]
    found += [f".{name}({{}})" for name, each in METHODS.items() if each is primitive]
    return found + [f".{name}" for name, each in ATTRIBUTES.items() if each is primitive]


SPELLINGS = {name: found for name, primitive in PRIMITIVES.items() if (found := spellings(primitive))}
del SPELLINGS["isnat"]  # It takes only dates.
SCALAR_PRIMITIVES = [name for name in SPELLINGS if name.startswith(("math.", "to.", "builtin."))]
ARRAY_PRIMITIVES = [name for name in SPELLINGS if name not in SCALAR_PRIMITIVES]
EVERYDAY_PRIMITIVES = ["sum", "sum", "mean", "max", "min", "where", "sqrt", "exp", "absolute", "maximum", "astype"]
EVERYDAY_PRIMITIVES += ["clip", "dot", "copy", "T", "roll", "any", "argmax", "std", "prod", "zeros_like", "array"]


def is_scalar(value):
    return isinstance(value, int | float | complex | np.number | np.bool_)


def is_array(value):
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def is_value(value):
    return is_scalar(value) or is_array(value) or isinstance(value, tuple | list | range | np.dtype)


class ExpressionWriter:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.inputs, self.rehearsal = Inputs(random), Rehearsal()
        self.array_share = 0.8 if self.inputs.scale == "large" else self.pick([0.1, 0.5, 0.8, 0.9])
        self.counters = []  # The loop variables that are in scope and hold small ints.
        self.helpers = {}  # The number of arguments that each takes.

    def chance(self, probability):
        return self.random.random() < probability

    def variables(self, fits):
        return [name for name, value in self.rehearsal.names.items() if not name.startswith("_") and fits(value)]

    def valid(self, write, fits=is_value, tries=8):
        for _ in range(tries):
            text = write()
            try:
                if fits(self.rehearsal.value_of(text)):
                    return text
            except (Exception, TooLarge):
                continue
        return None

    def variable(self, fits, otherwise):
        names = self.variables(fits)
        return self.pick(names + names[-3:]) if names else otherwise

    def scalar(self, depth):
        if depth > 0 and (text := self.valid(lambda: self._scalar_form(depth - 1), is_scalar)):
            return text
        if self.chance(0.25) and (text := self.valid(self.element, is_scalar, tries=2)):
            return text
        return self.inputs.number() if self.chance(0.3) else self.variable(is_scalar, "2")

    def array(self, depth):
        if depth > 0 and (text := self.valid(lambda: self._array_form(depth - 1), is_array)):
            return text
        name = self.variable(is_array, "np.ones(3)")
        return (self.chance(0.2) and self.valid(lambda: f"{name}[{self.key(name)}]", is_array, tries=2)) or name

    def operand(self, depth):
        return self.array(depth) if self.chance(self.array_share) else self.scalar(depth)

    def shallower(self, depth):
        return self.random.randint(0, depth)

    def condition(self, depth=1):
        def write():
            left, right, compare = self.scalar(depth), self.scalar(0), self.pick(COMPARISONS)
            counter = self.pick(self.counters or ["k"])
            return self.pick(
                [
                    *[f"({left} {compare} {right})", f"({counter} % {self.pick('23')} == {self.pick('01')})"] * 2,
                    f"({counter} > 1 {self.pick(['and', 'or'])} {left} {compare} {right})",
                    f"(0 {self.pick(COMPARISONS)} {left} {compare} {right})",
                    f"({self.array(0)} {compare} {right}).{self.pick(['any', 'all'])}()",
                    f"(not {left})",
                    left,
                ]
            )

        return self.valid(write, is_scalar) or "True"

    def index(self, size):
        counter = self.pick(self.counters or ["k"])
        return self.pick([f"{counter} % {size or 1}"] * 3 + [counter, f"{counter} - 1", "0", "-1", "1"])

    def element(self):
        name = self.variable(is_array, "items") if self.chance(0.85) else "items"
        shape = getattr(self.rehearsal.names.get(name), "shape", (2,))
        return f"{name}[{self.pick([', ', ', ', ']['][: 2 + bool(shape)]).join(map(self.index, shape)) or '()'}]"

    def key(self, name):
        shape = getattr(self.rehearsal.names.get(name), "shape", ())
        if self.chance(0.15):
            return self.pick([f"{name} > 1", f"{name} != {name}", "[0, -1, 0]", "np.arange(2)", "..., None", "None"])
        slices = [":", ":", "1:", ":-1", "1:-1", "2:", ":-2", "::-1", "::2", "1::2", "k:", "-3:50", "5:1:-1", ":1"]
        slices += [f"{each}:{each} + 2" for each in self.counters] + [f":{each}" for each in self.counters]
        keys = [self.index(size) if self.chance(0.3) else self.pick(slices) for size in shape]
        return ", ".join(keys[: self.random.randint(1, 3)]) or "..."

    def _scalar_form(self, depth):
        def scalar():
            return self.scalar(self.shallower(depth))

        forms = [
            (10, lambda: f"({self.scalar(depth)} {self.pick(OPERATORS)} {scalar()})"),
            (4, lambda: self.call(self.pick(SCALAR_PRIMITIVES), self.shallower(depth))),
            (3, lambda: self.call(self.pick(ARRAY_PRIMITIVES), depth, scalar)),
            (8 * self.array_share, lambda: self.call(self.pick(EVERYDAY_PRIMITIVES), depth)),
            (2 * self.array_share, lambda: self.call(self.pick(ARRAY_PRIMITIVES), depth)),
            (1, lambda: f"({self.pick(['-', '+', '~', 'not '])}{scalar()})"),
            (1, lambda: f"({scalar()} if {self.condition(depth)} else {scalar()})"),
            (1, lambda: f"({scalar()} {self.pick(['and', 'or', *COMPARISONS])} {scalar()})"),
            (0.3, lambda: f"(w := {scalar()})"),
            (0.5, lambda: self.pick(["rng.random()", "rng.integers(0, 5)", "box.p", f"opaque({scalar()})"])),
            (3 * bool(self.helpers), lambda: self.helper_call(scalar)),
        ]
        return self.one_of(forms)

    def _array_form(self, depth):
        def operand():
            return self.operand(self.shallower(depth)) if self.chance(0.7) else self.scalar(0)

        def binary(operators):
            return f"({f' {self.pick(operators)} '.join(self.random.sample([self.array(depth), operand()], 2))})"

        forms = [
            (10, lambda: binary(OPERATORS)),
            (1, lambda: binary(COMPARISONS)),
            (6, lambda: self.call(self.pick(ARRAY_PRIMITIVES), depth)),
            (4, lambda: self.call(self.pick(EVERYDAY_PRIMITIVES), depth)),
            (1, lambda: f"({self.array(depth)} ** {self.pick(['2', '0.5', '-1', '3', '0', '1', '2.0', 'k', 'x'])})"),
            (0.7, lambda: f"({self.array(depth)} @ {self.array(0)}{self.pick(['', '.T'])})"),
            (1, lambda: f"({self.pick('-+~')}{self.array(depth)})"),
            (1, lambda: f"{self.array(depth)}[{self.key(self.variable(is_array, 'a'))}]"),
            (0.5, lambda: f"({self.array(depth)} if {self.condition(0)} else {operand()})"),
            (0.5, lambda: f"np.array([{self.scalar(depth)}, {self.scalar(0)}, {self.scalar(0)}])"),
            (0.5, lambda: self.pick(["box.q", f"opaque({self.array(depth)})"])),
            (3 * bool(self.helpers), lambda: self.helper_call(operand)),
        ]
        return self.one_of(forms)

    def one_of(self, forms):
        weights, writers = zip(*forms, strict=True)
        return self.random.choices(writers, weights)[0]()

    def helper_call(self, operand):
        name = self.pick(list(self.helpers))
        return f"{name}({', '.join(operand() for _ in range(self.pick(self.helpers[name])))})"

    def call(self, name, depth, operand=None):
        if name in SCALAR_PRIMITIVES and not operand:
            operand = functools.partial(self.scalar, depth)
        spelling, arguments = self.pick(SPELLINGS[name]), self._arguments(name, depth, operand)
        if spelling.startswith("."):
            text = f"({arguments[0]}){spelling.format(', '.join(arguments[1:]))}"
        else:
            text = spelling.format(", ".join(arguments))
        return f"np.zeros_like({text})" if name.startswith("empty") else text

    def _arguments(self, name, depth, operand):
        if name in TEMPLATES:
            fills = {"@": lambda: self.array(depth), "$": lambda: self.scalar(depth), "#": lambda: self.pick(COUNTS)}
            parts = self.pick(TEMPLATES[name]).split(", ", 1)
            return ["".join(fills[each]() if each in fills else each for each in part) for part in parts]

        def argument(parameter, position):
            if parameter in ARGUMENTS:
                return self.pick(ARGUMENTS[parameter])
            if parameter == "shape":
                return self.pick([str(self.inputs.shape()), "a.shape", "k", "3"])
            if parameter in ("arrays", "tup"):
                return f"({self.array(depth)}, {self.array(0)})"
            if operand:
                return operand()
            return self.operand(self.shallower(depth)) if position else self.array(depth)

        signature = PRIMITIVES[name].signature
        required, _, optional = (part.split() for part in signature.operands.partition("/"))
        if required == ["*"]:
            required = ["x"] * self.random.randint(1, 3)
        names = required + optional[: self.pick([0, len(optional), len(optional)])]
        options = [each for each in f"{signature.options} {signature.keywords}".split() if self.chance(0.4)]
        if name.endswith(("astype", "swapaxes", "moveaxis", "expand_dims")):
            names, options = names + signature.options.split(), []
        return [*map(argument, names, range(len(names))), *(f"{each}={argument(each, 1)}" for each in options)]
