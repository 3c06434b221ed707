"""What the rows of one kernel say: its default, its winner and its bugs."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.outcomes import BUGS, Verified
from tuner.tables.rows import Row


@dataclass(frozen=True)
class Standing:
    rows: Sequence[Row]
    """One for each candidate, in the order in which they were last written."""

    @property
    def verified(self) -> list[Row]:
        return [row for row in self.rows if row.status == Verified.status]

    @property
    def bugs(self) -> list[Row]:
        return [row for row in self.rows if row.status in BUGS]

    @property
    def default(self) -> Row | None:
        return next((row for row in self.rows if row.default), None)

    @property
    def ranking(self) -> list[Row]:
        """The timed rows, fastest first."""
        return sorted((row for row in self.verified if row.time_us is not None), key=lambda row: row.time_us or 0.0)

    @property
    def last_round(self) -> int:
        return max((row.round for row in self.rows), default=0)

    @property
    def winner(self) -> Row | None:
        """The fastest of the last final round."""
        last = self.last_round
        return next((row for row in self.ranking if row.round == last), None)
