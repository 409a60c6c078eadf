"""The detail energy of each image at five scales, from reshapes and transposes."""

# %%
import numpy as np


def energies(images):
    out = np.zeros((len(images), 5))
    for i in range(len(images)):
        image = images[i]
        for level in range(5):
            half = len(image) // 2
            tiles = image.reshape(half, 2, half, 2).transpose(1, 3, 0, 2)
            coarse = (tiles[0, 0] + tiles[0, 1] + tiles[1, 0] + tiles[1, 1]) / 4
            detail = image - np.repeat(np.repeat(coarse, 2, axis=0), 2, axis=1)
            out[i, level] = (detail * detail).sum()
            image = coarse
    return out


rng = np.random.default_rng(0)
images = rng.random((300, 128, 128))
# %% graphjit
found = energies(images)
