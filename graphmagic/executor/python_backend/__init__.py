"""Runs whole graphs, by writing them as NumPy functions that the executor treats like the user's own."""
