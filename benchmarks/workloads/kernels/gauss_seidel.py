"""Relaxation in place by scalar loops, until the change is small."""

# %%
import numpy as np


def relax(phi, charge, omega, tolerance):
    change = 1.0
    while change > tolerance:
        change = 0.0
        for i in range(1, phi.shape[0] - 1):
            for j in range(1, phi.shape[1] - 1):
                target = 0.25 * (phi[i - 1, j] + phi[i + 1, j] + phi[i, j - 1] + phi[i, j + 1] + charge[i, j])
                delta = omega * (target - phi[i, j])
                phi[i, j] += delta
                change = max(change, abs(delta))
    return phi


phi, charge = np.zeros((45, 45)), np.random.default_rng(0).normal(size=(45, 45))
# %% graphjit
potential = relax(phi, charge, 1.85, 1e-4)
