"""Convolution and pooling by windows, a dense layer and softmax."""

# %%
import numpy as np


def convolve(x, filters):
    side = x.shape[1] - 2
    out = np.empty((len(x), side, side, filters.shape[3]))
    for i in range(side):
        for j in range(side):
            out[:, i, j] = np.sum(x[:, i : i + 3, j : j + 3, :, None] * filters, axis=(1, 2, 3))
    return out


def pool(x):
    side = x.shape[1] // 2
    out = np.empty((len(x), side, side, x.shape[3]))
    for i in range(side):
        for j in range(side):
            out[:, i, j] = np.max(x[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2], axis=(1, 2))
    return out


def classify(x, first, second, dense):
    x = pool(np.maximum(convolve(x, first), 0))
    x = pool(np.maximum(convolve(x, second), 0))
    scores = x.reshape(len(x), -1) @ dense
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


rng = np.random.default_rng(0)
digits, dense = rng.random((64, 30, 30, 1)), rng.normal(0, 0.02, (576, 10))
first, second = rng.normal(size=(3, 3, 1, 12)), rng.normal(size=(3, 3, 12, 16))
# %% graphjit
chances = classify(digits, first, second, dense)
