"""Row reductions between element-wise steps, in float32, inside a function."""

# %%
import numpy as np

scores = np.random.default_rng(0).normal(size=(20_000, 512)).astype(np.float32)


def normalised_softmax(x):
    centred = x - x.mean(axis=1, keepdims=True)
    z = centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


# %% graphjit
weights = normalised_softmax(scores)
