"""Runs the user's code: as it stands on NumPy, and natively wherever an island has been compiled."""
