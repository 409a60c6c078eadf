"""Factorisation in place: one small dot product of two row slices per entry."""

# %%
import numpy as np


def cholesky(a):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return np.tril(a)


samples = np.random.default_rng(0).normal(size=(450, 450))
covariance = samples @ samples.T + 450 * np.eye(450)
# %% graphjit
lower = cholesky(covariance)
