"""QR factorisation by columns: strided dot products and updates."""

# %%
import numpy as np


def gram_schmidt(a):
    m, n = a.shape
    q = np.zeros((m, n))
    r = np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= r[k, j] * q[:, k]
    return q, r


vectors = np.random.default_rng(0).normal(size=(300, 240))
# %% graphjit
basis, coefficients = gram_schmidt(vectors)
