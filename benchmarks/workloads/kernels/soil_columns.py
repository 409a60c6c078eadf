"""Heat in columns of soil: a tridiagonal solve along the last axis of a 3-D grid."""

# %%
import numpy as np


def conduct(heat, conductance, steps):
    heat, upper, rest = heat.copy(), np.zeros_like(heat), np.zeros_like(heat)
    depth = heat.shape[2]
    for _ in range(steps):
        upper[:, :, 0] = -conductance[:, :, 0] / (1 + conductance[:, :, 0])
        rest[:, :, 0] = heat[:, :, 0] / (1 + conductance[:, :, 0])
        for k in range(1, depth):
            above, below = conductance[:, :, k - 1], conductance[:, :, k]
            scale = 1 / (1 + above + below + above * upper[:, :, k - 1])
            upper[:, :, k] = -below * scale
            rest[:, :, k] = (heat[:, :, k] + above * rest[:, :, k - 1]) * scale
        heat[:, :, -1] = rest[:, :, -1]
        for k in range(depth - 2, -1, -1):
            heat[:, :, k] = rest[:, :, k] - upper[:, :, k] * heat[:, :, k + 1]
    return heat


rng = np.random.default_rng(0)
heat, conductance = rng.random((60, 60, 40)), rng.random((60, 60, 40))
# %% graphjit
cooled = conduct(heat, conductance, 20)
