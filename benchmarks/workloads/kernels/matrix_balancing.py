"""Several passes over one large matrix in a row."""

# %%
import numpy as np


def balance(table, rounds):
    table = table.copy()
    for _ in range(rounds):
        table /= table.sum(axis=1, keepdims=True)
        table /= table.sum(axis=0)
        spread = (table @ np.linspace(0, 1, table.shape[1])).max()
    return table, spread


rng = np.random.default_rng(0)
table = rng.random((1200, 1200)) ** 4 * rng.random(1200)
# %% graphjit
balanced, spread = balance(table, 20)
