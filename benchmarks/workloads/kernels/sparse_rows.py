"""A compressed-row matrix times a vector: a gather and a short dot product per row."""

# %%
import numpy as np


def multiply(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        first, last = starts[row], starts[row + 1]
        y[row] = values[first:last] @ x[columns[first:last]]
    return y


rng = np.random.default_rng(0)
starts = np.concatenate(([0], rng.integers(1, 30, 50_000).cumsum())).astype(np.int32)
columns = rng.integers(0, 50_000, starts[-1], dtype=np.int32)
values, x = rng.normal(size=starts[-1]), rng.normal(size=50_000)
# %% graphjit
product = multiply(starts, columns, values, x)
