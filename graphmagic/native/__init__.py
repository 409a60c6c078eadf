"""Turns the graph of an island into machine code, and calls it."""
