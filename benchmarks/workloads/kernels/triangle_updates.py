"""Inner loops of row updates: the lower triangle of a matrix of overlaps."""

# %%
import numpy as np


def overlaps(factors):
    out = np.zeros((len(factors), len(factors)))
    for i in range(len(factors)):
        for k in range(factors.shape[1]):
            out[i, : i + 1] += 0.5 * factors[i, k] * factors[: i + 1, k]
    return out


rng = np.random.default_rng(0)
factors = rng.normal(size=(250, 200))
# %% graphjit
lower = overlaps(factors)
