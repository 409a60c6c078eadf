"""A training loop: small matrix products, with a print on a rare branch."""

# %%
import numpy as np

rng = np.random.default_rng(0)
features = rng.normal(size=(200, 10))
target = (features @ rng.normal(size=10) > 0).astype(float)
w = np.zeros(10)
# %% graphjit
for epoch in range(15_000):
    p = 1 / (1 + np.exp(-(features @ w)))
    w -= 0.01 * (features.T @ (p - target)) / len(target)
    if epoch % 5000 == 0:
        print(f"epoch {epoch}: error {np.abs(p - target).mean():.4f}")
