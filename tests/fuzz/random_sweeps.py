"""Writes programs that are narrow and deep: one operation on every pair of edge values, or a few on every layout."""

import math

from parity import PLAIN
from random_expressions import COMPARISONS, OPERATORS, SPELLINGS
from random_inputs import COMMON_DTYPES, DTYPES

from graphmagic.primitives.table import PRIMITIVES

_EDGES = """\
import warnings
def edges(cls):
    dtype = np.dtype(cls)
    if dtype.kind == "b":
        return [cls(0), cls(1)]
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        numbers = [0, 1, 2, 7, -1, -7, -129, 256, 2**53 + 1, info.bits - 1, info.bits, info.max, info.min]
        return [cls(each) for each in numbers if info.min <= each <= info.max]
    huge, tiny, inf, nan = float(np.finfo(dtype).max), float(np.finfo(dtype).smallest_subnormal), math.inf, math.nan
    if dtype.kind == "f":
        return [*map(cls, [0.0, -0.0, 1, -1, 2, 0.5, -2.5, 0.1, 255.5, 2.0**63, huge, -huge, tiny, inf, -inf, nan])]
    pairs = [(0, 0), (-0.0, 0), (0, -0.0), (2, 0), (0.3, 1.7), (huge, huge), (tiny, tiny), (1, -inf), (nan, 1)]
    return [cls(complex(*pair)) for pair in pairs]
def shown(value):
    if type(value) is np.ndarray:  # Its repr is slow, and rounds to eight digits.
        return f"array({value.tolist()}, {value.dtype.str})"
    return f"({', '.join(map(shown, value))})" if type(value) is tuple else repr(value)
def outcome(function, *operands):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*operands)
        except Exception as error:
            result = error
    kinds = sorted({str(each.message).split(" encountered")[0] for each in caught})
    return f"{shown(operands)} gives {shown(result)} {kinds}"
"""
_CLASSES = ["bool", "int", "int", "float", "float", "complex", *(f"np.{name}" for name in DTYPES + COMMON_DTYPES[::3])]
# With an edge value, these would make an enormous int, or an array that is not filled.
_LEFT_OUT = ("math.factorial", "math.comb", "math.perm", "op.pow", "op.lshift", "empty_like")
_OPERANDS = {"x0": "x", "x": "x", "x0 x1": "x, y"}
_CALLS = [
    spelling.format(_OPERANDS[PRIMITIVES[name].signature.operands])
    for name, spellings in SPELLINGS.items()
    for spelling in spellings
    if PRIMITIVES[name].signature.operands in _OPERANDS and name not in _LEFT_OUT and not spelling.startswith(".")
]
_FORMULAS = ["min(x, y)", "max(x, y)", "np.where(x, x, y)", "np.clip(x, y, 3)", "np.clip(x, 0, y)", "np.array([x, y])"]
_FORMULAS += ["x.astype(type(y))", "np.full(3, x, type(y))", "x ** 2", "x ** 0.5", "x ** -1", "x ** 3", "np.mean(x)"]


def edge_sweep(random):
    pick, first = random.choice, random.choice(_CLASSES)
    second = pick([first, pick(_CLASSES)])
    operators = [each for each in OPERATORS + COMPARISONS if each not in ("**", "<<") or second != "int"]
    update = f"z = x.copy()\n        z{pick(['[0]', '[:]', '', '[[0]]'])} {pick(['', pick(OPERATORS[:16])])}= y"
    body = pick([f"z = x {pick(operators)} y"] * 2 + [f"z = {pick(_CALLS)}"] * 2 + [f"z = {pick(_FORMULAS)}", update])
    size = pick([2, 12])
    x, y = (f"np.full({size}, {name})" if random.random() < 0.3 else name for name in "xy")
    x = f"np.full({size}, x)" if body == update else x
    return [
        PLAIN + _EDGES,
        PLAIN + f"@jit\ndef f(x, y):\n    for i in range(1):\n        {body}\n    return z",
        PLAIN + f"np.seterr(all={pick(['ignore', 'warn'])!r}, under='ignore')\n"
        f"results = [outcome(f, {x}, {y}) for x in edges({first}) for y in edges({second})]",
    ]


_LENGTHS = [1, 2, 3, 8, 9, 17, 40, 130, 300, 1100, 9000]
_REDUCTIONS = ["sum"] * 4 + ["mean", "mean", "max", "min", "argmax", "argmin", "any", "all", "count_nonzero", "std"]


class _LayoutSweep:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.shape = [self.pick(_LENGTHS) for _ in range(self.pick([1, 2, 2, 2, 3, 3, 4]))]
        while math.prod(self.shape) > 150_000:
            self.shape[random.randrange(len(self.shape))] = self.pick(_LENGTHS[:6])
        self.axes = range(len(self.shape))
        self.dtypes = [self.pick(COMMON_DTYPES), self.pick(self.pick([DTYPES, COMMON_DTYPES]))]
        self.order = self.pick("CF")

    def array(self):
        pick = self.pick
        steps = [pick([1, 1, 1, 1, -1, 2, -2]) for _ in self.axes] if pick([0, 1]) else [1 for _ in self.axes]
        shape = tuple(size * abs(step) for size, step in zip(self.shape, steps, strict=True))
        whole = f"values({shape}, np.{pick(self.dtypes)}, {self.random.randrange(100)}, {self.random.random() < 0.15})"
        if self.random.random() < 0.15:
            whole = f"{whole} * values({shape}, bool, 1)"  # Half of it is then zeros, of both signs.
        order = pick([self.order] * 3 + ["C"])
        return f"np.array({whole}, order='{order}')[{', '.join(f'::{step}' for step in steps)}]"

    def reduction(self, operand, keeps=False):
        axes = self.random.sample(self.axes, self.pick([1, 1, 1, min(2, len(self.axes))]))
        axis = self.pick([None, *[axes[0] if len(axes) == 1 else tuple(axes)] * 4])
        name = self.pick(_REDUCTIONS if len(axes) == 1 else _REDUCTIONS[:8])
        return f"np.{name}({operand}, axis={axis}{', keepdims=True' * (keeps or self.random.random() < 0.3)})"

    def view(self):
        keys = [self.pick([":", ":", "::-1", ":1", "-1:"]) for _ in self.axes]
        return f"{self.pick('ab')}[{', '.join(keys[: self.pick(self.axes) + 1])}{self.pick(['', '', ', ...'])}]"

    def expression(self, depth):
        """Its value broadcasts to the arrays' shape, and has their rank."""
        if depth == 0:
            return self.pick(["a", "b", "a", "b", "u", self.view()])
        left, right = self.expression(depth - 1), self.expression(self.random.randrange(depth))
        row = f"b[{'0, ' * self.pick(self.axes)}...]"
        return self.pick(
            [
                *[f"({left} {self.pick('+-*')} {self.pick([right, right, row, '0.3', '3'])})"] * 4,
                f"np.{self.pick(['exp', 'tanh', 'abs', 'sin', 'copy'])}({left})",
                f"np.{self.pick(['maximum', 'hypot', 'less', 'arctan2'])}(abs({left}), abs({right}))",
                f"np.where({left} > 1, {right}, 0)",
                f"({left} - {self.reduction(right, keeps=True)})",
                self.reduction(left, keeps=True),
                f"np.roll({left}, {self.pick(['1', '-1', '0', '1000', 'len(a)'])}, {self.pick([None, *self.axes])})",
                f"({left} + np.{self.pick(['zeros', 'ones'])}_like({right}))",
                self.pick([f"{left}.copy()", f"({left}.T * 2).T", f"abs({left}).astype(np.{self.pick(self.dtypes)})"]),
            ]
        )

    def selection(self):
        """Return a mask, or an index array for some or all of the axes."""
        indices = [f"(order * {axis + 3}) % {size} - {self.pick([0, size, 1])}" for axis, size in enumerate(self.shape)]
        masks = [f"{name} > {self.pick(['0', '2.9', '-5'])}" for name in ("a", "b", "(a * b)")]
        return self.pick([*masks, ", ".join(indices), ", ".join(indices), indices[0]])

    def product(self):
        left, right = (self.pick([self.expression(0), self.expression(1)]) for _ in range(2))
        leading = "0, " * max(len(self.axes) - 2, 0)
        first, second = self.pick([("", ".T"), (".T", ""), ("", "[0]"), ("[0]", ".T"), ("[0]", "[0]")])
        if len(self.axes) == 1 or max(self.shape) > 300:
            return f"np.dot({left}.ravel()[:5000], {left}.ravel()[:5000])"
        operands = f"{left}[{leading}...]{first}", f"{self.pick([left, right, 'a'])}[{leading}...]{second}"
        return self.pick(["{} @ {}", "np.dot({}, {})"]).format(*operands)

    def stencil(self, whole):
        """Return a statement that combines shifted slices of an array that has only just been computed."""
        margins = [self.pick([0, 1, 2]) * (size > 3) for size in self.shape]

        def shifted():
            starts = [self.random.randint(0, margin) for margin in margins]
            return ", ".join(f"{at}:{at - margin or ''}" for at, margin in zip(starts, margins, strict=True))

        difference = f"{whole}[{shifted()}] {self.pick('+-*/')} {self.pick([whole, 'a', '(b * 3)'])}[{shifted()}]"
        target = f"{self.pick(['a', 'b', whole])}[{shifted()}]"
        uses = [f"{target} = {difference}", f"{target} += {difference}", f"v = {self.reduction(difference)}"]
        return self.pick([*uses, f"v = {difference}", f"v = np.exp({difference})[{shifted()}] + 1"])

    def independent_steps(self):
        first, second = (self.expression(self.pick([0, 1, 2])) for _ in range(2))
        total = self.pick([f"np.sum({second})", f"{second}.ravel() @ w.ravel()", f"np.max(w * {second})"])
        body = [f"w = {first} {self.pick('+*/')} (i - 30)", self.pick(["w *= w", "v = w[1:]", "v = b"])]
        return "out = np.zeros(40)\n" + "\n    ".join(["for i in range(40):", *body, f"out[i] = {total}"])

    def statement(self, number):
        pick, key, name = self.pick, self.selection(), self.pick("abu")
        return pick(
            [
                f"r{number} = {pick([name, f'({name} * 2)'])}[{key}]{pick(['', ' * 0.5', '.sum()'])}",
                f"{name}[{key}] {pick(['= 1', '*= 2', f'= b[{key}]', f'= {name}[{key}][::-1] + 1'])}",
                f"r{number} = {self.product()}",
                f"a{pick(['[...] =', ' -='])} a[:1] * a[..., -1:] + {self.expression(pick([0, 1]))}",
                *[f"w = {self.expression(1)} + a; {self.stencil('w')}"] * 2,
                *[f"r{number} = {self.reduction(self.expression(pick([0, 0, 1, 2])))}"] * 4,
                *[f"{pick(['u', f'r{number}'])} = {self.expression(pick([1, 2, 3]))}"] * 2,
                f"{pick('ab')}{pick(['[...] =', '[::-1] =', ' +=', '[::-1] *='])} {self.expression(pick([0, 1, 2]))}",
            ]
        )

    def cells(self):
        setup = f"a = {self.array()}\nb = {self.array()}\nu = a * 2\nnp.seterr(all='ignore')"
        setup += f"\norder = np.arange({self.pick([3, 20, self.shape[0]])}, dtype=np.{self.pick(['int64', 'int32'])})"
        statements = [self.statement(number) for number in range(self.pick([3, 4, 5]))]
        is_loop = self.pick([True, True, False])
        cell = "\n    ".join(["for i in range(2):", *statements]) if is_loop else "\n".join(statements)
        is_short = math.prod(self.shape) < 5000
        return [PLAIN + setup, self.independent_steps() if is_short and self.random.random() < 0.3 else cell]


def layout_sweep(random):
    return _LayoutSweep(random).cells()
