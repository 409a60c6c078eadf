"""A numeric loop in a cell, and a call that no compiler knows."""

# %%
import zlib

steps = 200_000

# %% graphjit
x, y, z, checksum = 1.0, 1.0, 1.0, 0
for i in range(steps):
    mx = x + 0.005 * 10.0 * (y - x)
    my = y + 0.005 * (x * (28.0 - z) - y)
    mz = z + 0.005 * (x * y - 2.5 * z)
    x += 0.01 * 10.0 * (my - mx)
    y += 0.01 * (mx * (28.0 - mz) - my)
    z += 0.01 * (mx * my - 2.5 * mz)
    checksum = zlib.crc32(b"step", checksum)
