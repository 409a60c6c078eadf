"""N bodies by leapfrog: pairwise arrays, with a mask that drops each body's pull on itself."""

# %%
import numpy as np


def acceleration(position, mass):
    dx = position[:, 0] - position[:, 0:1]
    dy = position[:, 1] - position[:, 1:2]
    dz = position[:, 2] - position[:, 2:3]
    r2 = dx**2 + dy**2 + dz**2
    apart = r2 > 0
    pull = np.zeros_like(r2)
    pull[apart] = (r2[apart] + 0.01) ** -1.5
    return np.column_stack(((dx * pull) @ mass, (dy * pull) @ mass, (dz * pull) @ mass))


def orbit(position, velocity, mass, dt, steps):
    a = acceleration(position, mass)
    for _ in range(steps):
        velocity += 0.5 * dt * a
        position += dt * velocity
        a = acceleration(position, mass)
        velocity += 0.5 * dt * a
    return position


rng = np.random.default_rng(0)
position, velocity, mass = rng.normal(size=(150, 3)), rng.normal(0, 0.3, (150, 3)), rng.random(150) / 75
# %% graphjit
final = orbit(position, velocity, mass, 0.01, 200)
