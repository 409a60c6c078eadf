"""Small integers, booleans and np.roll."""

# %%
import numpy as np

board = (np.random.default_rng(0).random((1000, 1000)) < 0.3).astype(np.uint8)
# %% graphjit
for step in range(100):
    rows = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
    around = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - board
    board = ((around == 3) | ((board == 1) & (around == 2))).astype(np.uint8)
