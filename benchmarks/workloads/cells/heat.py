"""A stencil on slices that overlap the array being updated."""

# %%
import numpy as np

u = np.random.default_rng(0).random((700, 700))
# %% graphjit
for step in range(100):
    u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
