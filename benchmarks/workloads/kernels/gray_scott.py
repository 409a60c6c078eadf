"""Two reacting fields in float32 on a periodic grid, with np.roll along an axis."""

# %%
import numpy as np


def laplacian(z):
    return np.roll(z, 1, axis=0) + np.roll(z, -1, axis=0) + np.roll(z, 1, axis=1) + np.roll(z, -1, axis=1) - 4 * z


def react(u, v, feed, kill, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v
    return u, v


rng = np.random.default_rng(0)
u, v = rng.uniform(0.4, 0.6, (256, 256)).astype(np.float32), rng.uniform(0.2, 0.3, (256, 256)).astype(np.float32)
# %% graphjit
substrate, activator = react(u, v, 0.035, 0.06, 250)
