"""Which candidate to try next. This is the only package that knows Optuna."""

from tuner.search.study import Search

__all__ = ["Search"]
