"""Time spent inside BLAS and LAPACK: there is nothing to win and nothing may be lost."""

# %%
import numpy as np

a = np.random.default_rng(0).normal(size=(1200, 1200))
# %% graphjit
gram = a @ a.T + 1200 * np.eye(1200)
solution = np.linalg.solve(gram, a)
