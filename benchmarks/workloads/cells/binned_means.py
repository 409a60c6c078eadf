"""Boolean masks that feed reductions. The Numba rewrite sums in another order, so it is not exact."""

# %%
import numpy as np

age, income = np.random.default_rng(0).uniform(0, 100, (2, 1_000_000))
# %% graphjit
means = np.zeros(50)
for k in range(50):
    means[k] = income[(age >= 2 * k) & (age < 2 * k + 2)].mean()
