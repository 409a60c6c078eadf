"""Dynamic programming with scalar indexing and the builtin min."""

# %%
import numpy as np

left, right = np.random.default_rng(0).integers(0, 4, (2, 900))
# %% graphjit
table = np.zeros((len(left) + 1, len(right) + 1), dtype=np.int64)
table[:, 0] = np.arange(len(left) + 1)
table[0, :] = np.arange(len(right) + 1)
for i in range(1, len(left) + 1):
    for j in range(1, len(right) + 1):
        cost = 0 if left[i - 1] == right[j - 1] else 1
        table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
distance = table[-1, -1]
