"""Great-circle distances through apply(axis=1) and a lambda."""

# %%
from math import asin, cos, radians, sin, sqrt

import numpy as np
import pandas as pd

rng = np.random.default_rng(4)
n = 40_000
trips = pd.DataFrame(
    {
        name: centre + rng.normal(0, 0.05, n)
        for name, centre in [("lat1", 40.7), ("lon1", -74), ("lat2", 40.7), ("lon2", -74)]
    }
)
trips["passengers"] = rng.integers(1, 5, n)


def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(radians, [lat1, lon1, lat2, lon2])
    a = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    return 6371 * 2 * asin(sqrt(a))


# %% graphjit
trips["km"] = trips.apply(lambda row: haversine(row.lat1, row.lon1, row.lat2, row.lon2), axis=1)
