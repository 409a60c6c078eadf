"""Benchmarks of graphmagic beside plain NumPy, Numba, numexpr and JAX. Run `python -m benchmarks`."""
