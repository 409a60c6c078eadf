"""A Kalman filter: many products of tiny matrices, and an inverse."""

# %%
import numpy as np


def track(seen, move, look):
    state, spread, path = np.zeros(4), np.eye(4), np.empty((len(seen), 4))
    for t in range(len(seen)):
        state = move @ state
        spread = move @ spread @ move.T + 0.01 * np.eye(4)
        gain = spread @ look.T @ np.linalg.inv(look @ spread @ look.T + 0.5 * np.eye(2))
        state = state + gain @ (seen[t] - look @ state)
        spread = spread - gain @ look @ spread
        path[t] = state
    return path


rng = np.random.default_rng(0)
seen, move, look = rng.normal(size=(4000, 2)).cumsum(axis=0), np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
# %% graphjit
path = track(seen, move, look)
