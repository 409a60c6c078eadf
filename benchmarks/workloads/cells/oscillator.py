"""Many steps on tiny arrays: call overhead and allocation are the whole cost."""

# %%
import numpy as np

state, dt = np.array([1.0, 0.0]), 1e-3


def slope(s):
    return np.array([s[1], 0.5 * (1 - s[0] * s[0]) * s[1] - s[0]])


# %% graphjit
path = np.empty((20_000, 2))
for step in range(len(path)):
    k1 = slope(state)
    k2 = slope(state + dt / 2 * k1)
    k3 = slope(state + dt / 2 * k2)
    k4 = slope(state + dt * k3)
    state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    path[step] = state
