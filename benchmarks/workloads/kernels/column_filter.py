"""A second-order recursive filter that runs across the columns of a recording, forwards and back."""

# %%
import numpy as np


def smooth(signal, passes):
    out = signal.copy()
    for _ in range(passes):
        for j in range(2, out.shape[1]):
            out[:, j] = 0.25 * out[:, j] + 0.9 * out[:, j - 1] - 0.15 * out[:, j - 2]
        for j in range(out.shape[1] - 3, -1, -1):
            out[:, j] = 0.25 * out[:, j] + 0.9 * out[:, j + 1] - 0.15 * out[:, j + 2]
    return out


rng = np.random.default_rng(0)
signal = rng.normal(size=(300, 500))
# %% graphjit
smoothed = smooth(signal, 15)
