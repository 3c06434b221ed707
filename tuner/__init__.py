"""Searches the parameters of fuser's kernels, verifies each candidate against NumPy, and records tables."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tuner.api import tune
    from tuner.tables.reader import load

__all__ = ["load", "tune"]
__version__ = "0.1.0"

_HOMES = {"load": "tuner.tables.reader", "tune": "tuner.api"}


def __getattr__(name: str) -> object:
    """Imports on first use, because compile workers and the command line need neither Optuna nor pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
