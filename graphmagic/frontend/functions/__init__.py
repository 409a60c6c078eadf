"""Builds one graph for a whole call, with Python's objects taken apart at compile time.

The builder is one class, written in layers. Each module adds to the one before it: `outside`, `variables`, `fallbacks`,
`containers`, `expressions`, `operators`, `attributes`, `inlining`, `calls`, `builtins`, `claims`, `statements`,
`assignments`, `loops` and `builder`. The first extends the builder of cells.
"""
