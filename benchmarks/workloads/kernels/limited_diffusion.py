"""A weather model's fourth-order filter: one pass in 3-D with flux limiters."""

# %%
import numpy as np


def limited_diffusion(q, strength):
    lap = q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2] - 4 * q[1:-1, 1:-1]
    east = lap[1:, 1:-1] - lap[:-1, 1:-1]
    east = np.where(east * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) < 0, east, 0.0)
    north = lap[1:-1, 1:] - lap[1:-1, :-1]
    north = np.where(north * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) < 0, north, 0.0)
    return q[2:-2, 2:-2] - strength * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1])


rng = np.random.default_rng(0)
humidity, strength = rng.random((204, 204, 80)), rng.uniform(0, 0.02, (200, 200, 80))
# %% graphjit
filtered = limited_diffusion(humidity, strength)
