"""Writes programs that update one view of an array from others. NumPy's loops choose their path by where each lies."""

from parity import PLAIN

_DTYPES = ["float64", "float32", "complex128", "complex128", "complex64", "int64"]
# The keys in a group select views of a 24 by 24 array that broadcast to the group's first.
_GROUPS = [
    ["i", "i + 1", "i + 5", ":, i", ":, i + 1", "::-1, i + 2", "i, ::-1", "i, i, ...", "i, 3:4"],
    ["i, ::2", "i, 1::2", "i, :12", "i, 12:", "i, 1:13", ":12, i", "i + 1, :12", "2, 3, ..."],
    ["i, :3", "i, 3:6", "i, 1:4", ":3, i", ":3, i + 1", "i, 8:5:-1", "i, 0:9:3"],
    ["i, :1", "i, 1:2", "i, 5:4:-1", "i + 1:i + 2, 0", "i, 7, ...", "i, 2::99"],
    ["i, 0, ...", "i, 1, ...", "0, i, ..."],
    [":, ::2", ":, 1::2", ":, :12", ":, 12:", "::-1, :12", ":, i:i + 1", "i, :12", "i:i + 1, 1::2"],
    [":12", "12:", "1:13", "::2", "1::2", "i", ":12, i, None"],
]


def _statement(random):
    pick, keys = random.choice, random.choice(_GROUPS)

    def operand():
        view = f"{pick('aaab')}[{pick(keys)}]"
        return pick([view] * 5 + [f"({view} * 0.9)", "2", "0.5", "1.3", "a[i, 2]"])

    target = f"a[{pick(keys[: len(keys) * 2 // 3 + 1])}]"
    return pick(
        [
            *[f"{target} {pick(['*', '*', '**', '**', '/', '+'])}= {operand()}"] * 3,
            f"np.{pick(['sinh', 'log1p', 'square', 'sqrt', 'conjugate'])}({operand()}, out={target})",
            f"np.{pick(['multiply', 'power', 'subtract'])}({operand()}, {operand()}, out={target})",
            f"{target} = {operand()} {pick(['*', '**'])} np.{pick(['sinh', 'abs', 'square'])}({operand()})",
        ]
    )


def update_sweep(random):
    dtype, order = random.choice(_DTYPES), random.choice("CCF")
    setup = f"b = np.array(values((24, 24), np.{dtype}, 1), order='{order}')\nnp.seterr(all='ignore')"
    loops = [f"for i in range(4):\n    a = b * 1\n    {_statement(random)}\n    r{number} = a" for number in range(4)]
    # Each loop is a cell, so that one that raises does not hide the others.
    return [PLAIN + setup, *loops]
