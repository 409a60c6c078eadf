"""Medium products on slices, with a softmax between them."""

# %%
import numpy as np


def attend(queries, keys, values, width):
    out = np.empty_like(queries)
    for b in range(len(queries)):
        for start in range(0, queries.shape[2], width):
            head = slice(start, start + width)
            scores = queries[b, :, head] @ keys[b, :, head].T / np.sqrt(width)
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            out[b, :, head] = odds / odds.sum(axis=1, keepdims=True) @ values[b, :, head]
    return out


rng = np.random.default_rng(0)
queries, keys, values = (rng.normal(size=(150, 48, 128)) for _ in range(3))
# %% graphjit
mixed = attend(queries, keys, values, 16)
