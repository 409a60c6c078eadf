"""Element-wise maths with exp, log and sqrt, through a helper defined in an earlier cell."""

# %%
import numpy as np

rng = np.random.default_rng(0)
spot, strike = rng.uniform(50, 150, (2, 2_000_000))
years = rng.uniform(0.1, 2, 2_000_000)
rate, vol = 0.03, 0.25


def cdf(z):
    return 1 / (1 + np.exp(-1.5976 * z - 0.070566 * z * z * z))


# %% graphjit
d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * years) / (vol * np.sqrt(years))
call = spot * cdf(d1) - strike * np.exp(-rate * years) * cdf(d1 - vol * np.sqrt(years))
