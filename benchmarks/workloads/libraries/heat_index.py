"""Derived weather columns, as arithmetic on a million readings."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(8)
n = 1_000_000
df = pd.DataFrame({"t": rng.normal(85, 8, n), "rh": rng.uniform(20, 100, n), "wind": rng.gamma(2, 4, n)})

# %% graphjit
t, rh = df["t"], df["rh"]
df["heat"] = (
    -42.379
    + 2.049 * t
    + 10.143 * rh
    - 0.2248 * t * rh
    - 0.00684 * t * t
    - 0.0548 * rh * rh
    + 0.00123 * t * t * rh
    + 0.00085 * t * rh * rh
    - 0.000002 * t * t * rh * rh
)
df["chill"] = 35.74 + 0.6215 * t - 35.75 * df["wind"] ** 0.16 + 0.4275 * t * df["wind"] ** 0.16
df["feels"] = np.where(t > 80, df["heat"], np.where((t < 50) & (df["wind"] > 3), df["chill"], t))
df["jump"] = (df["feels"].diff().abs() / df["feels"].shift()).clip(0, 1)
