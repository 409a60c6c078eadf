"""A seven-point stencil in three dimensions, with three rotating time levels."""

# %%
import numpy as np


def propagate(now, before, courant, steps):
    after = np.zeros_like(now)
    for _ in range(steps):
        centre = now[1:-1, 1:-1, 1:-1]
        laplacian = (
            now[2:, 1:-1, 1:-1]
            + now[:-2, 1:-1, 1:-1]
            + now[1:-1, 2:, 1:-1]
            + now[1:-1, :-2, 1:-1]
            + now[1:-1, 1:-1, 2:]
            + now[1:-1, 1:-1, :-2]
            - 6 * centre
        )
        after[1:-1, 1:-1, 1:-1] = 2 * centre - before[1:-1, 1:-1, 1:-1] + courant[1:-1, 1:-1, 1:-1] ** 2 * laplacian
        before, now, after = now, after, before
    return now


rng = np.random.default_rng(0)
pressure = np.pad(rng.normal(size=(70, 70, 70)), 1)
previous, courant = pressure.copy(), rng.uniform(0.2, 0.5, pressure.shape)
# %% graphjit
wavefield = propagate(pressure, previous, courant, 40)
