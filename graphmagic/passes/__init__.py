"""Analyses and rewrites of whole graphs."""
