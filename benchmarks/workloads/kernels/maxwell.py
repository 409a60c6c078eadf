"""Three staggered fields that update each other, with a point source."""

# %%
import numpy as np


def maxwell(ez, hx, hy, source):
    for t in range(len(source)):
        hx[:, :-1] -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1, :] += 0.5 * (ez[1:, :] - ez[:-1, :])
        ez[1:, 1:] += 0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1])
        ez[150, 200] += source[t]
    return ez


ez, hx, hy = (np.random.default_rng(seed).normal(0, 0.01, (300, 400)) for seed in range(3))
source = np.sin(0.2 * np.arange(120))
# %% graphjit
field = maxwell(ez, hx, hy, source)
