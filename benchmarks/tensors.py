"""Times the tensor API: a compiled loop, the cost of a warm call, and compiling with `lazy_inline`.

Run it as `python benchmarks/tensors.py`. Each time is the best of several. It exits with 1 if a target is missed.
"""

import gc
import sys
import timeit
import tracemalloc
from collections.abc import Callable
from time import perf_counter
from typing import Any

import graphmagic as gm
import numpy as np
from graphmagic import Tensor, nn, ops
from graphmagic.tensors.calling import compiler_for

BLOCKS = 50


def best_seconds(*calls: Callable[[], Any], number: int) -> list[float]:
    """The calls take turns, so that a busy machine slows them alike."""
    rounds = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(15)]
    return [min(times) for times in zip(*rounds, strict=True)]


def relax(x: Any, steps: Any) -> Any:
    step = Tensor(0)
    while step < steps:
        x = x * 0.5 + 1
        step += 1
    return x


def loop() -> bool:
    compiled, x, steps = gm.jit(relax), Tensor(0.0), Tensor(1000)
    assert compiled(x, steps) == relax(x, steps)
    (decision,) = (line["decision"] for line in gm.last_report().to_dict()["lines"] if "while" in line["source"])
    eager, graph = best_seconds(lambda: relax(x, steps), lambda: compiled(x, steps), number=10)
    print(f"1,000 steps: eager {eager * 1e6:,.0f} us, {decision} {graph * 1e6:,.0f} us, {eager / graph:.0f}x faster")
    return decision == "native" and eager / graph >= 100


@gm.jit
def three_operations(x: Any, y: Any) -> Any:
    return (x + y) * x - y


def warm_call() -> bool:
    a, b = np.ones(4, np.float32), np.arange(4, dtype=np.float32)
    x, y = Tensor(a), Tensor(b)
    plain, graph = best_seconds(lambda: (a + b) * a - b, lambda: three_operations(x, y), number=10_000)
    print(f"warm call: NumPy {plain * 1e6:.2f} us, jit {graph * 1e6:.2f} us, {graph / plain:.1f}x the cost")
    return graph / plain <= 5


class Block(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm([16]), nn.Dense(16, 32), nn.Dense(32, 16)

    def construct(self, x: Any) -> Any:
        return x + self.down(ops.relu(self.up(self.norm(x))))


class LazyBlock(Block):
    @gm.lazy_inline
    def __init__(self) -> None:
        super().__init__()


def first_call(block: type[Block], is_traced: bool) -> float:
    """Return the seconds, or else the peak bytes, of a first call, which compiles."""
    net, x = gm.jit(nn.SequentialCell([block() for _ in range(BLOCKS)])), ops.ones((2, 16))
    compiler_for.cache_clear()
    gc.collect()
    if is_traced:
        tracemalloc.start()
    started = perf_counter()
    net(x)
    result = tracemalloc.get_traced_memory()[1] if is_traced else perf_counter() - started
    tracemalloc.stop()
    return result


def sharing() -> bool:
    inlined, shared = (min(first_call(block, False) for _ in range(3)) for block in (Block, LazyBlock))
    large, small = (first_call(block, True) for block in (Block, LazyBlock))
    print(f"{BLOCKS} blocks inlined: {inlined * 1e3:.0f} ms, {large / 1e6:.1f} MB")
    print(f"{BLOCKS} blocks with lazy_inline: {shared * 1e3:.0f} ms, {small / 1e6:.1f} MB")
    return shared < inlined and small < large


if __name__ == "__main__":
    sys.exit(not all([loop(), warm_call(), sharing()]))
