"""Doolittle factorisation and two substitutions: products of a row slice and a column slice."""

# %%
import numpy as np


def lu_solve(a, b):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, n):
            a[i, j] -= a[i, :i] @ a[:i, j]
    y = np.zeros_like(b)
    x = np.zeros_like(b)
    for i in range(n):
        y[i] = b[i] - a[i, :i] @ y[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (y[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x


rng = np.random.default_rng(0)
matrix, load = rng.normal(size=(260, 260)) + 260 * np.eye(260), rng.normal(size=260)
# %% graphjit
displacement = lu_solve(matrix, load)
