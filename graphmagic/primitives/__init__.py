"""The operations that compute, a file per family. Importing this package fills the table."""

from graphmagic.primitives import (
    broadcasting,
    creation,
    elementwise,
    failures,
    indexing,
    library,
    products,
    reductions,
    scalar_functions,
    scalar_operators,
    scattering,
    shapes,
    structures,
)

__all__ = [
    "broadcasting",
    "creation",
    "elementwise",
    "failures",
    "indexing",
    "library",
    "products",
    "reductions",
    "scalar_functions",
    "scalar_operators",
    "scattering",
    "shapes",
    "structures",
]
