"""Element-wise trigonometry on long arrays."""

# %%
import numpy as np


def haversine(lat1, lon1, lat2, lon2):
    a = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * np.arctan2(np.sqrt(a), np.sqrt(1 - a))


lat1, lon1, lat2, lon2 = np.random.default_rng(0).uniform(-1.5, 1.5, (4, 1_200_000))
# %% graphjit
kilometres = haversine(lat1, lon1, lat2, lon2)
