"""Complex iteration on whole arrays, with a mask of the points that have not escaped."""

# %%
import numpy as np


def julia(z, c, limit):
    counts = np.zeros(z.shape, dtype=np.int64)
    for n in range(limit):
        inside = np.abs(z) < 2
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c
    return counts


plane = np.linspace(-1.6, 1.6, 500) + 1j * np.linspace(-1, 1, 400)[:, None]
# %% graphjit
counts = julia(plane, -0.8 + 0.156j, 100)
