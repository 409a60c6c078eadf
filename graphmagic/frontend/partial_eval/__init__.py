"""Builds one closed graph for a whole call, with Python's objects taken apart at compile time."""
