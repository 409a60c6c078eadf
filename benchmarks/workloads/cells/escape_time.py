"""Plain Python loops over floats, with while and break."""

# %%
import numpy as np

size = 400
counts = np.zeros((size, size), dtype=np.int64)
# %% graphjit
for row in range(size):
    for col in range(size):
        cr, ci = 3 * col / size - 2, 3 * row / size - 1.5
        x = y = 0.0
        n = 0
        while n < 100:
            if x * x + y * y > 4:
                break
            x, y = x * x - y * y + cr, 2 * x * y + ci
            n += 1
        counts[row, col] = n
