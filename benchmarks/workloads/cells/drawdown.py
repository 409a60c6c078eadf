"""A recurrence whose accumulators start as Python numbers and become NumPy scalars."""

# %%
import numpy as np

prices = 100 + np.random.default_rng(0).normal(0, 0.01, 600_000).cumsum()
# %% graphjit
smooth = np.empty_like(prices)
level, peak, worst = 100, 0, 0
for i, price in enumerate(prices):
    level = 0.99 * level + 0.01 * price
    peak = max(peak, level)
    worst = max(worst, (peak - level) / peak)
    smooth[i] = level
