"""Gaussian elimination: argmax, row swaps by index lists and a shrinking outer product."""

# %%
import numpy as np


def log_determinant(a):
    n = len(a)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
    return np.log(np.abs(np.diag(a))).sum()


matrix = np.random.default_rng(0).normal(size=(550, 550))
# %% graphjit
volume = log_determinant(matrix)
