"""Weighted and plain histograms of a detector image, by distance from the beam."""

# %%
import numpy as np


def radial_profile(frame, row, column, bins):
    y = np.arange(frame.shape[0]).reshape(-1, 1) - row
    x = np.arange(frame.shape[1]) - column
    radius = np.sqrt(x**2 + y**2)
    totals = np.histogram(radius, bins, weights=frame)[0]
    counts = np.histogram(radius, bins)[0]
    return totals / counts


frame = np.random.default_rng(0).exponential(size=(1600, 1600))
# %% graphjit
profile = radial_profile(frame, 790.3, 811.6, 200)
