"""Finite volumes for a gas: a stacked state, helpers that return tuples, and an adaptive step."""

# %%
import numpy as np


def primitives(q):
    velocity = q[1] / q[0]
    return q[0], velocity, 0.4 * (q[2] - 0.5 * q[1] * velocity)


def shock_tube(q, dx, end):
    t = 0.0
    flux = np.empty_like(q)
    while t < end:
        rho, u, p = primitives(q)
        speed = np.abs(u) + np.sqrt(1.4 * p / rho)
        dt = min(0.8 * dx / speed.max(), end - t)
        flux[0] = rho * u
        flux[1] = rho * u**2 + p
        flux[2] = u * (q[2] + p)
        face = 0.5 * (flux[:, 1:] + flux[:, :-1]) - 0.5 * np.maximum(speed[1:], speed[:-1]) * (q[:, 1:] - q[:, :-1])
        q[:, 1:-1] -= dt / dx * (face[:, 1:] - face[:, :-1])
        q[:, 0] = q[:, 1]
        q[:, -1] = q[:, -2]
        t += dt
    return q


gas = np.where(np.arange(2000) < 1000, [[1.0], [0.0], [2.5]], [[0.125], [0.0], [0.25]])
# %% graphjit
final = shock_tube(gas, 1 / 2000, 0.2)
