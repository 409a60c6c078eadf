"""Writes the values that a generated program starts from."""

PRELUDE = """\
import itertools, math, operator, types
import numpy as np
rng = np.random.default_rng(1)
def values(shape, dtype, seed, wild=False):
    draw, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.array(draw.random(shape) < 0.5)
    if dtype.kind == "c":
        result = np.empty(shape, dtype)
        result.real, result.imag = (values(shape, result.real.dtype, seed + part, wild) for part in (0, 1))
        return result
    if dtype.kind == "f":
        result, info = np.array(draw.uniform(0.1 if seed % 2 else -3, 3, shape), dtype), np.finfo(dtype)
        edges = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 2.5, info.max, info.min, info.smallest_subnormal]
    else:
        result, info = np.array(draw.integers(1 if seed % 2 else -9, 10, shape)), np.iinfo(dtype)
        result = np.array(abs(result) if dtype.kind == "u" else result, dtype)
        edges = [0, 1, info.max, info.max - 1, info.min, info.min + 1, info.bits, -1 if info.min else 2]
    for _ in range(wild and result.size and draw.integers(1, 12)):
        result.flat[draw.integers(result.size)] = edges[draw.integers(len(edges))]
    return result
def read_only(array):
    return np.broadcast_to(array, array.shape)
def opaque(value):
    return next(iter([value]))
"""

INTEGER_DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = [*INTEGER_DTYPES, "bool_", "float16", "float32", "float64", "complex64", "complex128"]
COMMON_DTYPES = ["float64"] * 8 + ["float32", "int64"] * 3 + ["complex128"]
TAME_NUMBERS = ["1", "2", "3", "7", "(-1)", "(-2)", "0.5", "2.0", "0.1", "1.5", "(-0.75)", "3.3"]
WILD_NUMBERS = [
    *["0", "0.0", "(-0.0)", "True", "False", "255", "256", "(-129)", "64", "1e308", "5e-324", "1e-200", "1e19", "1e39"],
    *["math.inf", "(-math.inf)", "math.nan", "1j", "(2-0.5j)", str(2**31), str(2**53 + 1), str(2**62)],
    *[str(2**63 - 1), f"({-(2**63)})", str(2**63), str(2**64 + 3)],
]
# Axes of up to 8 are held in registers, longer ones go to kernels, and only large arrays are split over threads.
SIZES = {
    "tiny": [(3, 3), (2, 3), (4, 2), (8, 5), (3, 1), (1, 4)],
    "medium": [(9, 9), (12, 17), (33, 10), (130, 3), (3, 140), (20, 1), (2, 1100)],
    "large": [(260, 260), (3, 40_001), (35_000, 3), (2, 70_000), (9, 8_200)],
    "empty": [(0, 3), (3, 0), (12, 0), (0, 0)],
}


class Inputs:
    """One program's arrays share two lengths and a few dtypes, so that most pairs of them can be combined."""

    def __init__(self, random):
        self.random = random
        self.scale = random.choices(list(SIZES), [7, 9, 3, 1])[0]
        self.rows, self.columns = random.choice(SIZES[self.scale])
        self.is_wild = random.random() < 0.45
        self.is_strided = random.random() < 0.5
        self.dtypes = [random.choice(random.choice([DTYPES, COMMON_DTYPES])) for _ in range(random.randint(1, 3))]

    def number(self):
        random = self.random
        if random.random() < 0.15:
            dtype = random.choice(self.dtypes + DTYPES[: random.choice([0, len(DTYPES)])])
            if self.is_wild and dtype in INTEGER_DTYPES and random.random() < 0.4:
                return f"np.{dtype}(np.iinfo('{dtype}').{random.choice(['min', 'max'])})"
            return f"np.{dtype}({random.choice(['1', '2', '3', '2.7', '100', '0' if self.is_wild else '5'])})"
        return random.choice(WILD_NUMBERS if self.is_wild and random.random() < 0.3 else TAME_NUMBERS)

    def shape(self):
        m, n = self.rows, self.columns
        rare = [(m,), (m, 1), (1, n), (n, m), (), (1,), (2, m, n), (m, 1, n)]
        return self.random.choice(self.random.choice([[(n,)], [(m, n)], [(n,), (m, n)], rare]))

    def array(self):
        random, shape = self.random, self.shape()
        arguments = f"np.{random.choice(self.dtypes)}, {random.randrange(100)}{', True' * self.is_wild}"
        plain = f"values({shape}, {arguments})"
        if not shape or not self.is_strided or random.random() < 0.4:
            return plain
        return random.choice(
            [
                f"values({shape[::-1]}, {arguments}).T",
                f"values({shape[::-1]}, {arguments}).T",
                f"{plain}[::-1]",
                f"{plain}[..., ::-1]",
                f"values({(*shape[:-1], 2 * shape[-1])}, {arguments})[..., ::2]",
                f"values({(*shape[:-1], shape[-1] + 3)}, {arguments})[..., 1:-2]",
                f"np.broadcast_to(values({shape[-1:]}, {arguments}), {shape})",
                f"read_only({plain})",
                f"{plain}.astype(np.dtype(np.{random.choice(self.dtypes)}).newbyteorder())",
            ]
        )

    def sequence(self):
        numbers = [self.number() for _ in range(self.random.randint(1, 4))]
        as_list = f"values(5, np.{self.random.choice(['float64', 'int64'])}, 3, {self.is_wild}).tolist()"
        return self.random.choice([f"({', '.join(numbers)},)", f"[{', '.join(numbers)}]", as_list])

    def assignments(self):
        random = self.random
        lines = [f"{name} = {self.array()}" for name in "abc"]
        view = random.choice(["a", "a[...]", "a.T", "np.flip(a)", "b.reshape(b.shape)", self.array(), self.array()])
        lines += [f"d = {view}", *(f"{name} = {self.number()}" for name in "xy"), f"k = {random.randint(0, 3)}"]
        return [*lines, f"items = {self.sequence()}", "log = []", "box = types.SimpleNamespace(p=x, q=b)"]
