"""The ways to extend a draft. Each takes it and one of its arrays, and adds a step or a pattern of them."""

from tests.fuzz.moves import elementwise, movement, reductions, updates  # noqa: F401  (they register moves)
from tests.fuzz.moves.registry import MOVES

__all__ = ["MOVES"]
