"""The tensor operators, a file per family. Importing this package fills the table."""

from graphmagic.tensors.operators import arithmetic, creation, indexing, neural, reductions, shapes, windows

__all__ = ["arithmetic", "creation", "indexing", "neural", "reductions", "shapes", "windows"]
