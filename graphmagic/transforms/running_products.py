"""The gradient rule of `cumprod`. It needs a loop in the graph, which the rules in `primitives` cannot write."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.primitives.batches import move_axis
from graphmagic.primitives.reductions import sums_from_the_end
from graphmagic.primitives.symbols import Array, call
from graphmagic.transforms.value_form.control import write_if, write_loop


def cumprod_gradient(g: Any, out: Array, a: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Any:
    if axis is None:
        return cumprod_gradient(g, out, a.reshape(g.shape), 0).reshape(a.shape)

    def by_division() -> list[object]:
        return [sums_from_the_end(g * out, axis) / a]

    def by_steps() -> list[object]:
        return [move_axis(_without_dividing(*(move_axis(each, axis, 0) for each in (g, out, a))), 0, axis)]

    is_normal = (np.abs(out) >= np.finfo(g.dtype).tiny) & np.isfinite(out) if g.dtype.kind == "f" else False
    return write_if(g.writer, np.all(is_normal), by_division, by_steps)[0]


def _without_dividing(g: Any, out: Any, a: Array) -> Array:
    """Go back along the first axis. With only sums and products, this has the right derivatives at a zero too."""

    def step(row: Any, later: object, result: object) -> list[object]:
        total = g[row] + later
        return [row - 1, total * a[row], call("index_set", result, row, total * out[row - 1])]

    start = [a.shape[0] - 1, np.zeros_like(g)[0], np.zeros_like(g)]
    _, later, result = write_loop(g.writer, start, lambda row, *_: row > 0, step)
    return call("index_set", result, 0, g[0] + later)
