"""The legal candidates of one kernel, as Optuna and the surrogate model see them."""

from collections.abc import Mapping, Sequence

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution


class Grid:
    """Candidates are known by their position in the list given, and all have the same integer fields."""

    def __init__(self, candidates: Sequence[Mapping[str, int]]) -> None:
        self.candidates = candidates
        self.fields = tuple(candidates[0])
        rows = [self._row(candidate) for candidate in candidates]
        self._positions = {row: position for position, row in enumerate(rows)}
        self.values = np.array(rows, dtype=np.int64).reshape(len(rows), len(self.fields))
        self.distributions: dict[str, BaseDistribution] = {
            field: CategoricalDistribution(np.unique(column).tolist())
            for field, column in zip(self.fields, self.values.T, strict=True)
        }

    def position(self, params: Mapping[str, int]) -> int:
        return self._positions[self._row(params)]

    def _row(self, params: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(params[field] for field in self.fields)
