"""Writes runs of array statements that share a kernel and then write to what they made or read, often with a fault."""

import textwrap

from parity import PLAIN

_SHAPES = [3, 21, 21, 300, 1100, 9000, (4, 3), (9, 21), (40, 53), (130, 301)]
_HELPERS = """
def put(target, source):
    target[...] = source
    return target
def grown(target):
    target[:] = target * target + 1
    return target + 1
def blend(p, q):
    return p * 0.25 + q
"""
_EXPRESSIONS = [
    *["{} + 1", "{} * {}", "{} - {} * 0.5", "{} * scale", "{} / {}", "1 / ({} - {}[0])", "{} ** 3", "-{}", "{}.copy()"],
    *["np.exp({})", "np.sqrt({}) + {}", "np.maximum({}, {})", "np.where({} > 1, {}, {} * scale)", "{}", "{}[::-1]"],
    *["np.roll({}, 1, 0) + {}", "{} - {}.mean()", "{} + {}.sum(0)", "{} * {}.max(-1, keepdims=True)", "{}[order]"],
    *["np.zeros_like({})", "np.cumsum({}, 0)", "blend({}, {})", "grown({})", "put({}, {} + 1)"],
]
# Each faults on some elements only, and leaves finite values, so that a step which is taken twice shows.
_FAULTS = ["np.minimum({} * scale, 1)", "np.where(b > 0, np.sqrt({}), 1)", "1 / (1 + np.exp({} * 300))"]
_WRITES = [
    *["{v}[:] = {e}"] * 4,
    *["{v}[...] = {e}", "{v} += {e}", "{v} *= {e}", "{v}[1:] = ({e})[:-1]", "{v}[1:] -= ({e})[1:]"],
    *["{v}[1:] = {v}[1:] * scale + {w}[:-1]", "{v}[0] = ({e})[-1]", "{v}[{w} > 1] = 2", "{v}[order] = {e}"],
    *["{w} = {v}[:] = {e}", "{v}[:] = {w} = {e}", "{v}[:], {w} = {e}, {v} + 1", "{v}[::-1] = {e}", "put({v}, {e})"],
    *["np.multiply({e}, {v}, out={v})", "np.add.at({v}, order, {e})", "{v}.T[:] = ({e}).T", "{v}[:] = {v} + ({e})"],
]
# Python's own overflow is silent, and leaves the processor's flag set.
_OTHERS = ["total = huge * scale", "total = ({e}).sum()", "{v}, {w} = {w}, {v}", "{v} = {w}[:]", "kept.append({v})"]


def _expression(random, names, depth=2):
    def operand():
        if depth and random.random() < 0.2:
            return f"({_expression(random, names, depth - 1)})"
        return random.choice(names[-2:] * 2 + names)

    return random.choice(_EXPRESSIONS).format(operand(), operand(), operand())


def _chain(random):
    names, lines = ["a", "b"], []
    for _ in range(random.randint(1, 2)):
        for name in random.choices("sqa", k=random.randint(1, 2)):
            lines.append(f"{name} = {_expression(random, names)}")
            names.append(name)
        for choices in [_OTHERS] * (random.random() < 0.3) + [_WRITES]:
            target, other = random.choice(names[-1:] * 3 + names), random.choice(names)
            source = random.choice(["{}", "{} + " + random.choice(_FAULTS)]).format(_expression(random, names), target)
            lines.append(random.choice(choices).format(v=target, w=other, e=source))
    return "\n".join(lines)


def chain_sweep(random):
    pick, shape = random.choice, random.choice(_SHAPES)
    dtype, layout = pick(["float64"] * 4 + ["float32"]), pick("CCCF")
    arrays = {name: f"values({shape}, np.{dtype}, {random.randrange(99)}, {random.random() < 0.2})" for name in "ab"}
    setup = [
        *(f"{name} = np.array({array}, order='{layout}')" for name, array in arrays.items()),
        f"order, kept, huge = np.arange(len(a))[::-1] // {pick('12')}, [], 1e308",
        f"scale = {pick([3.0, 1e30, 1e308])}",
        pick(["", "", "", "np.seterr(all='ignore')", "np.seterr(all='raise')", "warnings.simplefilter('error')"]),
    ]
    cell = _chain(random)
    if random.random() < 0.5:
        cell = f"for i in range(3):\n{textwrap.indent(cell, '    ')}"
    if random.random() < 0.3:
        setup.append(f"def main(a, b):\n{textwrap.indent(cell, '    ')}\n    return a, b")
        cell = "result = main(a, b)"
    return [PLAIN + "import warnings" + _HELPERS + "\n".join(setup), cell]
