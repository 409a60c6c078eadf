"""Timing of cells of everyday Python, beside plain Python, PyPy and Numba."""
