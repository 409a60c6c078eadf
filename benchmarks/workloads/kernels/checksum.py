"""Bit twiddling on scalars: CRC-32, one bit at a time."""

# %%
import numpy as np


def crc32(message):
    crc = 0xFFFFFFFF
    for byte in message:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ 0xEDB88320
            else:
                crc >>= 1
    return crc ^ 0xFFFFFFFF


message = np.random.default_rng(0).integers(0, 256, 130_000, dtype=np.uint8)
# %% graphjit
crc = crc32(message)
