"""The operations that compute, a file per family. Importing this package fills the table."""

from graphmagic.primitives import (
    creation,
    elementwise,
    indexing,
    library,
    products,
    reductions,
    scalar_functions,
    scalar_operators,
    shapes,
    structures,
)

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "library",
    "products",
    "reductions",
    "scalar_functions",
    "scalar_operators",
    "shapes",
    "structures",
]
