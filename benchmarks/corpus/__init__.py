"""Other people's public notebooks, run with and without `%graphjit on`. Run `python -m benchmarks.corpus`."""
