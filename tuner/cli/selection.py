"""From the words of a command line to cases."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from fuser import runtime
from fuser.runtime import Backend
from tuner.targets import read_fields
from workloads import Case, select


@dataclass(frozen=True)
class Selection:
    names: list[str]
    shapes: list[str]
    dtypes: list[str]
    pinned: dict[str, int]
    kernel: int | None

    @staticmethod
    def parse(
        names: list[str] | None,
        shapes: list[str] | None,
        dtypes: list[str] | None,
        pinned: str | None,
        kernel: int | None,
    ) -> Selection:
        fields = {} if pinned is None else read_fields(pinned)
        return Selection(names or [], shapes or [], dtypes or [], fields, kernel)

    def cases(self, backend: Backend) -> list[Case]:
        """Without a GPU, each workload has its small shape unless others are given."""
        return select(self.names, self.shapes, self.dtypes, small=backend.gpu is None)


def quiet_backend() -> Backend:
    """Without the notice about the emulator, so that a refusal stays one line. Commands name their device later."""
    logging.disable(logging.WARNING)
    try:
        return runtime.backend()
    finally:
        logging.disable(logging.NOTSET)
