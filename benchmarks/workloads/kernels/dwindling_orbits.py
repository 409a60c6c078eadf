"""The points that escape are dropped, so every array shrinks at each step."""

# %%
import numpy as np


def escapes(c, steps):
    when = np.zeros(len(c), np.int64)
    place, z = np.arange(len(c)), c.copy()
    for step in range(steps):
        z = z * z + c
        gone = abs(z) > 2.0
        when[place[gone]] = step + 1
        stay = ~gone
        z, c, place = z[stay], c[stay], place[stay]
    return when


rng = np.random.default_rng(0)
c = rng.uniform(-2, 0.6, 120_000) + 1j * rng.uniform(-1.2, 1.2, 120_000)
# %% graphjit
when = escapes(c, 200)
