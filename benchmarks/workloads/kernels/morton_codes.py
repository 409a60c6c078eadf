"""Bit twiddling on arrays: three coordinates interleaved into one key."""

# %%
import numpy as np


def spread_bits(v):
    v = v & 0x3FF
    v = (v | (v << 16)) & 0x030000FF
    v = (v | (v << 8)) & 0x0300F00F
    v = (v | (v << 4)) & 0x030C30C3
    return (v | (v << 2)) & 0x09249249


def morton(points):
    cells = (points * 1024).astype(np.uint32)
    return spread_bits(cells[:, 0]) | (spread_bits(cells[:, 1]) << 1) | (spread_bits(cells[:, 2]) << 2)


points = np.random.default_rng(0).random((2_500_000, 3))
# %% graphjit
keys = morton(points)
