"""Dynamic programming on small arrays: a broadcast, a maximum and an argmax per observation."""

# %%
import numpy as np


def viterbi(transition, emission, observed):
    best = emission[:, observed[0]]
    came_from = np.zeros((len(observed), len(transition)), dtype=np.int64)
    for t in range(1, len(observed)):
        scores = best[:, None] + transition
        came_from[t] = scores.argmax(axis=0)
        best = scores.max(axis=0) + emission[:, observed[t]]
    path = np.empty(len(observed), dtype=np.int64)
    path[-1] = best.argmax()
    for t in range(len(observed) - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


rng = np.random.default_rng(0)
transition, emission = np.log(rng.dirichlet(np.ones(16), 16)), np.log(rng.dirichlet(np.ones(6), 16))
observed = rng.integers(0, 6, 12_000)
# %% graphjit
states = viterbi(transition, emission, observed)
