"""A progressive tax through Series.apply."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(5)
people = pd.DataFrame({"income": rng.lognormal(10.6, 0.7, 500_000)})
BRACKETS = [(12_000, 0.0), (30_000, 0.2), (60_000, 0.3), (150_000, 0.4), (float("inf"), 0.45)]


def tax(income):
    owed, lower = 0, 0
    for upper, rate in BRACKETS:
        if income <= lower:
            break
        owed += (min(income, upper) - lower) * rate
        lower = upper
    return owed


# %% graphjit
people["tax"] = people["income"].apply(tax)
