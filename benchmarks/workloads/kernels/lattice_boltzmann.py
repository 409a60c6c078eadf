"""Nine populations that stream by rolling and bounce off a masked obstacle."""

# %%
import numpy as np

cx, cy = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
weights = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36
opposite = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])


def flow(f, solid, tau, steps):
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = (f * cx[:, None, None]).sum(axis=0) / rho
        uy = (f * cy[:, None, None]).sum(axis=0) / rho
        post = np.empty_like(f)
        for k in range(9):
            cu = 3 * (cx[k] * ux + cy[k] * uy)
            equilibrium = weights[k] * rho * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
            post[k] = np.where(solid, f[opposite[k]], f[k] + (equilibrium - f[k]) / tau)
        for k in range(9):
            f[k] = np.roll(post[k], (cy[k], cx[k]), axis=(0, 1))
    return f


y, x = np.mgrid[:80, :200]
solid = (x - 50) ** 2 + (y - 40) ** 2 < 100
f = (weights * (1 + 0.15 * cx))[:, None, None] * np.ones((80, 200))
# %% graphjit
populations = flow(f, solid, 0.7, 70)
