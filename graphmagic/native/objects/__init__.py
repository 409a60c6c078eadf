"""Lowers the operations on real Python objects."""
