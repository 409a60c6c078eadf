"""Only the points that have not escaped take the next step."""

# %%
import numpy as np


def orbits(c, steps):
    z = np.zeros_like(c)
    age = np.zeros(c.shape, np.int64)
    for step in range(steps):
        inside = abs(z) < 2.0
        age[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return age


c = np.linspace(-2, 0.6, 240) + 1j * np.linspace(-1.2, 1.2, 200)[:, None]
# %% graphjit
age = orbits(c, 150)
