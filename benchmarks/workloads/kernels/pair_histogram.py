"""A histogram filled one count at a time, from the distances between pairs of galaxies."""

# %%
import numpy as np


def pair_counts(galaxies, reach, bins):
    counts = np.zeros(bins, dtype=np.int64)
    for i in range(len(galaxies)):
        for j in range(i):
            distance = np.sqrt(((galaxies[i] - galaxies[j]) ** 2).sum())
            if distance < reach:
                counts[int(distance / reach * bins)] += 1
    return counts


galaxies = np.random.default_rng(0).random((300, 3))
# %% graphjit
counts = pair_counts(galaxies, 0.8, 40)
