"""Outer products added to a large matrix, then products with it and its transpose."""

# %%
import numpy as np


def update_and_apply(hessian, s, y, gradient):
    hs = hessian @ s
    hessian += np.outer(y, y) / (y @ s) - np.outer(hs, hs) / (s @ hs)
    return hessian.T @ (hessian @ gradient)


rng = np.random.default_rng(0)
hessian, (s, y, gradient) = rng.random((3000, 3000)), rng.random((3, 3000))
# %% graphjit
direction = update_and_apply(hessian, s, y, gradient)
