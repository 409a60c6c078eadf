"""Forward substitution for many right-hand sides, one at a time."""

# %%
import numpy as np


def forward_substitute(lower, b):
    x = np.zeros_like(b)
    for case in range(b.shape[0]):
        for i in range(b.shape[1]):
            x[case, i] = (b[case, i] - np.sum(lower[i, :i] * x[case, :i])) / lower[i, i]
    return x


rng = np.random.default_rng(0)
lower, loads = np.tril(rng.normal(size=(300, 300))) + 300 * np.eye(300), rng.normal(size=(100, 300))
# %% graphjit
solutions = forward_substitute(lower, loads)
