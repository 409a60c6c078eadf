"""An insurer's chance of ruin, with Poisson claim counts and lognormal claims from a Generator."""

# %%
import numpy as np

capital, premium, n_months, n_runs = 60.0, 7.4, 120, 700
lines = {"motor": (2.5, 0.0, 0.6), "home": (0.8, 0.7, 0.9), "flood": (0.03, 3.0, 1.0)}

# %% graphjit
rng = np.random.default_rng(99)
ruin_months = []
paid = {line: 0.0 for line in lines}
for run in range(n_runs):
    surplus = capital
    for month in range(1, n_months + 1):
        surplus += premium
        for line, (rate, mu, sigma) in lines.items():
            claims = sum(rng.lognormal(mu, sigma) for _ in range(rng.poisson(rate)))
            paid[line] += claims
            surplus -= claims
        if surplus < 0:
            ruin_months.append(month)
            break
ruin_probability = len(ruin_months) / n_runs
print(f"P(ruin) = {ruin_probability:.3f}, median month {np.median(ruin_months):.0f}")
