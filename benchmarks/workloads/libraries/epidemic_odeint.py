"""A sweep over the contact rate of an SEIR model, through odeint."""

# %%
import numpy as np
from scipy.integrate import odeint

days = np.linspace(0, 720, 721)


def seir(y, t, beta, sigma, gamma):
    s, e, i, r = y
    contact = beta * (1 + 0.3 * np.cos(2 * np.pi * t / 365))
    return [-contact * s * i + r / 200, contact * s * i - sigma * e, sigma * e - gamma * i, gamma * i - r / 200]


# %% graphjit
peaks = []
for beta in np.linspace(0.2, 0.9, 120):
    path = odeint(seir, [0.999, 0.001, 0, 0], days, args=(beta, 0.25, 0.14))
    peaks.append(path[:, 2].max())
