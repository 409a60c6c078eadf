"""Alternating tridiagonal sweeps, vectorised across the lines of a grid."""

# %%
import numpy as np


def sweep(rhs, r):
    n = rhs.shape[0]
    c = np.zeros(n)
    x = np.empty_like(rhs)
    c[0] = -r / (1 + 2 * r)
    x[0] = rhs[0] / (1 + 2 * r)
    for i in range(1, n):
        pivot = 1 + 2 * r + r * c[i - 1]
        c[i] = -r / pivot
        x[i] = (rhs[i] + r * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def diffuse(field, r, steps):
    for _ in range(steps):
        field = sweep(sweep(field, r).T, r).T
    return field


dye = np.random.default_rng(0).random((200, 200))
# %% graphjit
spread = diffuse(dye, 0.8, 60)
