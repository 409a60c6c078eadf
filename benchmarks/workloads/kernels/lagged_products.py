"""Inner loops of short dot products: the autocorrelation of many short frames."""

# %%
import numpy as np


def autocorrelations(frames, lags):
    out = np.zeros((len(frames), lags))
    for i in range(len(frames)):
        for lag in range(lags):
            out[i, lag] = np.dot(frames[i, lag:], frames[i, : frames.shape[1] - lag])
    return out


rng = np.random.default_rng(0)
frames = rng.normal(size=(3000, 80))
# %% graphjit
found = autocorrelations(frames, 24)
