"""Many small products on slices, added into one matrix."""

# %%
import numpy as np


def assemble(shapes, material):
    size = 6 * len(shapes) // 20 + 12
    whole = np.zeros((size, size))
    for e in range(len(shapes)):
        at = 6 * (e // 20)
        whole[at : at + 12, at : at + 12] += shapes[e].T @ material @ shapes[e]
    return whole


rng = np.random.default_rng(0)
shapes, material = rng.normal(size=(4000, 6, 12)), np.eye(6) + 0.3
# %% graphjit
whole = assemble(shapes, material)
