"""Normalised cross-correlation: several reductions over each small window of an image."""

# %%
import numpy as np


def match(image, template):
    h, w = template.shape
    pattern = (template - template.mean()) / template.std()
    score = np.zeros((image.shape[0] - h + 1, image.shape[1] - w + 1))
    for i in range(score.shape[0]):
        for j in range(score.shape[1]):
            patch = image[i : i + h, j : j + w]
            score[i, j] = np.mean((patch - patch.mean()) * pattern) / patch.std()
    return score


image = np.random.default_rng(0).random((80, 80))
template = image[30:39, 40:49].copy()
# %% graphjit
score = match(image, template)
