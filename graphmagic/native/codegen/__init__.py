"""Decides when waiting arrays are computed, and writes the machine code of their kernels."""
