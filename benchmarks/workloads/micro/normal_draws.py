"""A scalar loop around rng.normal()."""

# %%
import numpy as np

steps = 1_000_000

# %% graphjit
rng = np.random.default_rng(0)
x = 0.0
for i in range(steps):
    x = 0.99 * x + 0.1 * rng.normal()
