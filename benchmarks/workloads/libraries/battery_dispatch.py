"""A home battery, hour by hour, written with .loc on a DatetimeIndex."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(2)
hours = pd.date_range("2023-01-01", periods=2_500, freq="h")
df = pd.DataFrame({"load": rng.gamma(2, 0.3, len(hours)), "solar": rng.random(len(hours)) * 1.5}, index=hours)
df["charge"] = 0.0
df["grid"] = 0.0

# %% graphjit
charge = 5.0
for t in df.index:
    surplus = df.loc[t, "solar"] - df.loc[t, "load"]
    if surplus > 0:
        flow = min(surplus, 3.0, 10.0 - charge)
    elif t.hour >= 17:
        flow = max(surplus, -3.0, -charge)
    else:
        flow = 0.0
    charge += flow
    df.loc[t, "charge"] = charge
    df.loc[t, "grid"] = flow - surplus
