"""Floyd and Warshall's algorithm: an outer sum and a minimum for every node, in int32."""

# %%
import numpy as np


def shortest_paths(distance):
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, np.add.outer(distance[:, k], distance[k, :]))
    return distance


roads = np.random.default_rng(0).integers(1, 1000, (550, 550), dtype=np.int32)
# %% graphjit
distance = shortest_paths(roads)
