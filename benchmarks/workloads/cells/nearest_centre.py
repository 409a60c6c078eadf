"""Broadcasting into a reduction: the three-dimensional temporary need never exist."""

# %%
import numpy as np

rng = np.random.default_rng(0)
points, centres = rng.normal(size=(100_000, 8)), rng.normal(size=(32, 8))
# %% graphjit
labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
