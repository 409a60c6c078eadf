"""A Metropolis sampler for a straight-line fit, with small arrays of draws from a Generator."""

# %%
import numpy as np

data_rng = np.random.default_rng(0)
x = np.linspace(0, 10, 40)
y = 1.5 * x - 2 + data_rng.normal(0, 1.2, size=len(x))
n_samples = 40_000


def log_posterior(theta):
    slope, intercept, sigma = theta
    if sigma <= 0:
        return -np.inf
    residuals = y - (slope * x + intercept)
    return -(len(x) + 1) * np.log(sigma) - np.sum(residuals**2) / (2 * sigma**2)


# %% graphjit
rng = np.random.default_rng(21)
theta = np.array([1.0, 0.0, 1.0])
current = log_posterior(theta)
chain, accepted = [], 0
for i in range(n_samples):
    proposal = theta + rng.normal(scale=0.08, size=3)
    proposed = log_posterior(proposal)
    if np.log(rng.uniform()) < proposed - current:
        theta, current = proposal, proposed
        accepted += 1
    chain.append(theta)
estimate = np.array(chain[5000:]).mean(axis=0)
