"""A Fourier transform written as reshapes, transposes, repeats and small complex products."""

# %%
import numpy as np


def transform(signal):
    size, pair = len(signal), np.array([[1, 1], [1, -1]], complex)
    y, done = signal, 1
    while done < size:
        left = size // (2 * done)
        turns = np.repeat(np.exp(-1j * np.pi * np.arange(done) / done), left)
        halves = y.reshape(done, 2, left).transpose(1, 0, 2).copy().reshape(2, -1)
        halves[1] *= turns
        y, done = (pair @ halves).reshape(size), 2 * done
    return y


def spectra(signals):
    out = np.empty_like(signals)
    for i in range(len(signals)):
        out[i] = transform(signals[i])
    return out


rng = np.random.default_rng(0)
signals = rng.normal(size=(100, 4096)) + 0j
# %% graphjit
found = spectra(signals)
