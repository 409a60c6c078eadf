"""Incompressible flow by projection: helpers, an inner pressure loop and boundary assignments."""

# %%
import numpy as np


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def advance(f, u, v, h, dt, nu):
    transport = u[1:-1, 1:-1] * ddx(f, h) + v[1:-1, 1:-1] * ddy(f, h)
    return f[1:-1, 1:-1] + dt * (nu * (neighbours(f) - 4 * f[1:-1, 1:-1]) / h**2 - transport)


def solve_pressure(p, divergence, h):
    for _ in range(30):
        p[1:-1, 1:-1] = (neighbours(p) - h**2 * divergence) / 4
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0


def cavity(u, v, p, h, dt, nu, steps):
    for _ in range(steps):
        u[-1, :] = 1
        old_u, old_v = u.copy(), v.copy()
        u[1:-1, 1:-1] = advance(old_u, old_u, old_v, h, dt, nu)
        v[1:-1, 1:-1] = advance(old_v, old_u, old_v, h, dt, nu)
        solve_pressure(p, (ddx(u, h) + ddy(v, h)) / dt, h)
        u[1:-1, 1:-1] -= dt * ddx(p, h)
        v[1:-1, 1:-1] -= dt * ddy(p, h)
    return u, v, p


u, v, p = np.zeros((65, 65)), np.zeros((65, 65)), np.zeros((65, 65))
# %% graphjit
u, v, p = cavity(u, v, p, 1 / 64, 0.001, 0.02, 150)
