"""Rewrites a graph into one without variables, jumps or mutation, for the transforms and for export."""
