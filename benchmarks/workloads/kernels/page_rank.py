"""Power iteration on an edge list: gathers, and a scatter by np.add.at."""

# %%
import numpy as np


def page_rank(sources, targets, degree, damping, steps):
    n = len(degree)
    rank = np.full(n, 1 / n)
    for _ in range(steps):
        incoming = np.zeros(n)
        np.add.at(incoming, targets, rank[sources] / degree[sources])
        rank = (1 - damping) / n + damping * (incoming + rank[degree == 0].sum() / n)
    return rank


sources, targets = np.random.default_rng(0).integers(0, 50_000, (2, 400_000))
degree = np.bincount(sources, minlength=50_000)
# %% graphjit
rank = page_rank(sources, targets, degree, 0.85, 30)
