"""Convolution by windows: a five-dimensional broadcast summed at every output pixel, in float32."""

# %%
import numpy as np


def convolve(images, filters, bias):
    size = filters.shape[0]
    height, width = images.shape[1] - size + 1, images.shape[2] - size + 1
    out = np.empty((images.shape[0], height, width, filters.shape[3]), dtype=np.float32)
    for i in range(height):
        for j in range(width):
            window = images[:, i : i + size, j : j + size, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * filters, axis=(1, 2, 3))
    return np.maximum(out + bias, 0)


rng = np.random.default_rng(0)
images = rng.random((8, 48, 48, 6), dtype=np.float32)
filters, bias = rng.standard_normal((3, 3, 6, 16), dtype=np.float32), rng.standard_normal(16, dtype=np.float32)
# %% graphjit
features = convolve(images, filters, bias)
