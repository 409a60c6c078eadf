"""All-pairs forces between forty beads, from columns and their transposes."""

# %%
import numpy as np


def push(place, charge):
    x, y = place[:, 0:1], place[:, 1:2]
    dx, dy = x.T - x, y.T - y
    weight = dx**2 + dy**2
    weight[weight > 0] = (weight[weight > 0] + 0.05) ** -1.5
    return -np.hstack(((dx * weight) @ charge, (dy * weight) @ charge))


def relax(place, charge, steps):
    place = place.copy()
    for _ in range(steps):
        place += 0.001 * (push(place, charge) - place)
    return place


rng = np.random.default_rng(0)
place, charge = rng.normal(size=(40, 2)), rng.uniform(0.1, 0.2, (40, 1))
# %% graphjit
settled = relax(place, charge, 1500)
