"""NumPy's functions on traced arrays. Importing a module registers them with `fuser.trace.dispatch`."""

from fuser.trace.functions import (
    borrowed,
    creation,
    indexing,
    joins,
    pointwise,
    products,
    reductions,
    shapes,
    statistics,
    ufuncs,
)

__all__ = [
    "borrowed",
    "creation",
    "indexing",
    "joins",
    "pointwise",
    "products",
    "reductions",
    "shapes",
    "statistics",
    "ufuncs",
]
