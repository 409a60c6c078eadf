"""Builds the graph of a whole call, by evaluating at compile time whatever is not arithmetic on arrays."""
