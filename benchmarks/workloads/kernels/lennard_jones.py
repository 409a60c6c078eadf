"""Forces in a periodic box: each atom selects its neighbours with a mask."""

# %%
import numpy as np


def forces(atoms, box, cutoff):
    force = np.zeros_like(atoms)
    energy = 0.0
    for i in range(len(atoms)):
        d = atoms[i] - atoms
        d -= box * np.rint(d / box)
        r2 = np.sum(d * d, axis=1)
        near = (r2 < cutoff**2) & (r2 > 0)
        inverse6 = 1 / r2[near] ** 3
        force[i] = np.sum(d[near] * (24 * inverse6 * (2 * inverse6 - 1) / r2[near])[:, None], axis=0)
        energy += 2 * np.sum(inverse6 * (inverse6 - 1))
    return force, energy


atoms = 1.1 * np.indices((11, 11, 11)).reshape(3, -1).T.copy() + np.random.default_rng(0).normal(0, 0.05, (1331, 3))
# %% graphjit
force, energy = forces(atoms, 12.1, 2.5)
