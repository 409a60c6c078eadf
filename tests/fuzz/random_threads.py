"""Writes programs that reach threads: large arrays, independent steps with exits, and the user's own threads."""

from parity import PLAIN

_TOGETHER = """\
import sys, threading
def together(work, count):
    failures = [None] * count
    def run(k):
        with np.errstate(over={errors!r}, divide={errors!r}):
            try:
                work(k)
            except Exception as error:
                failures[k] = repr(error)
    threads = [threading.Thread(target=run, args=(k,)) for k in range(count)]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(usual)
    return failures
"""


class _ThreadSweep:
    """Each thread `k` keeps to its own elements of `out`, so that the result does not depend on their timing."""

    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.dtype = self.pick(["float64"] * 4 + ["float32", "int64", "int16", "complex128"])
        self.lanes = self.pick([2, 2, 3])

    def steps(self):
        """Return the arrays, and the body of a loop whose steps are independent and may leave at some of them."""
        pick, count, width = self.pick, self.pick([40, 150, 500]), self.pick([3, 20, 70])
        axes = [("i", count), ("k", self.lanes), *pick([[], [(":", width)]])]
        self.random.shuffle(axes)
        place, shape = f"out[{', '.join(name for name, _ in axes)}]", tuple(size for _, size in axes)
        layout = pick(["", "", "", ".copy('F')", "[::-1]", ".repeat(2, -1)[..., ::2]"])
        arrays = (
            f"out = (rng.random({shape}) * 9).astype(np.{self.dtype}){layout}\n"
            f"x, d = rng.random({width}), np.ones({count})\n"
            f"d[rng.integers(0, {count}, {pick([0, 1, 1, 3])})] = {pick(['0', '0', 'np.nan', '1e-320'])}"
        )
        work = pick(
            [
                ["s = 0.0", "for j in range(len(x)):", "    s += x[j] * (i + k)"],
                ["s, n = 0.5, 0", "while n < i % 40:", "    s, n = 3.7 * s * (1 - s), n + 1"],
                ["s = np.sum(np.exp(-x * i) + k)"],
                ["w = x * (i - k)", "s = w @ x"],
            ]
        )
        at = self.random.randrange(count)
        leaves = [
            f"s += 1 // (i - {at})",
            f"s += x[i // {at + 1} * 100]",
            f"s += (2**62 + (i == {at}) * 2**62) % 7",
            f"assert i != {at} + k",
            f"if i % 7 == {at % 7}: continue",
            f"if i == {at}: break",
            f"if i <= {at}: seen = {place}",
            f"if i == {at}: marked = i",
        ]
        value = f"s / d[i]{' + x' * (pick([0, 1]) and (':', width) in axes)}"
        write = pick([f"{place} = {value}", f"{place} = {place} + {value}", f"if i % 3: {place} = {value}"])
        lines = [write, *self.random.sample(leaves, pick([0, 1, 1, 2]))]
        self.random.shuffle(lines)
        header = f"for i in range({pick([count, count, f'3, {count}, 2', f'{count - 1}, -1, -1', count + 1])}):"
        return arrays, [header, *(f"    {line}" for line in work + lines)]

    def large(self):
        """Return arrays that are large enough for a kernel's own threads, and statements on a thread's part of them."""
        pick, rows, lanes = self.pick, self.pick([30_011, 100_000, 300_007]), self.lanes
        shape, part = pick(
            [((rows, lanes), "[:, k]"), ((lanes, rows), "[k]"), (rows * lanes, f"[k::{lanes}]"), (rows, "[owner == k]")]
        )
        arrays = (
            f"out, x = (rng.random({shape}) * 9).astype(np.{self.dtype}), rng.random({shape})\n"
            f"owner, d = rng.integers(0, {lanes}, {rows}), np.ones({shape})\n"
            f"d.flat[rng.integers(0, {rows}, {pick([0, 0, 2])})] = 0"
        )
        out, x, d = (name + part for name in ("out", "x", "d"))
        statements = [
            f"{out} = k + 1",
            f"{out} = {x} * 3 + k",
            f"{out} = {out} * 2 - {out}",
            f"{out} += {out} * 2",
            f"{out} = np.exp(-{x}) / {d}",
            f"{out} = np.where({x} > 0.5, {out}, 2)",
            f"{out} = ({x} * {x}).sum() / {rows}",
            f"{out} = {out}[::-1]",
        ]
        return arrays, [f"for i in range({pick([1, 3])}):", *(f"    {pick(statements)}" for _ in range(pick([1, 2])))]

    def cells(self):
        arrays, lines = self.pick([self.steps, self.steps, self.large])()
        errors = self.pick(["ignore", "warn", "warn", "raise"])
        setup = f"{PLAIN}rng = np.random.default_rng({self.random.randrange(99)})\n{arrays}\n"
        if self.random.random() < 0.5:
            return [f"{setup}k = 1\nnp.seterr(over={errors!r}, divide={errors!r})", "\n".join(lines)]
        body = "".join(f"\n    {line}" for line in lines)
        together = _TOGETHER.format(errors=errors)
        return [f"{setup}{together}@jit\ndef work(k):{body}", f"{PLAIN}failures = together(work, {self.lanes})"]


def thread_sweep(random):
    return _ThreadSweep(random).cells()
