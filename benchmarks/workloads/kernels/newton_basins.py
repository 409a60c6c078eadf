"""Complex iteration on scalars: Newton's method from every point of a grid."""

# %%
import numpy as np


def basins(xs, ys, limit):
    steps = np.zeros((len(ys), len(xs)), dtype=np.int32)
    for i in range(len(ys)):
        for j in range(len(xs)):
            z = complex(xs[j], ys[i])
            for n in range(limit):
                correction = (z**3 - 1) / (3 * z**2)
                z -= correction
                if abs(correction) < 1e-8:
                    steps[i, j] = n
                    break
    return steps


xs, ys = np.linspace(-1.5, 1.5, 200), np.linspace(-1.5, 1.5, 200)
# %% graphjit
steps = basins(xs, ys, 40)
