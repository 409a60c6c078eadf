"""Library calls in the middle of a cell: they fall back, and the maths around them is still fused."""

# %%
import numpy as np
from scipy import ndimage

x, y = np.random.default_rng(0).normal(size=(2, 3_000_000))
# %% graphjit
r = np.sqrt(x * x + y * y + 0.5 * x * y)
print("points:", len(r))
gate = ndimage.uniform_filter1d(r, 5)
energy = ((gate * x - y) ** 2 + (gate * y + x) ** 2 - 0.1 * r * gate).sum()
