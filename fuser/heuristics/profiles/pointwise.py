"""The pointwise scheduler, as the model sees it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fuser.device import WARP, WIDEST, Device
from fuser.heuristics.profiles.base import Columns, Footprint, Profile, between
from fuser.integers import ceildiv
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers.common import widest_vector
from fuser.schedulers.pointwise import FLAT, PERIODIC, ROWS, WINDOWS, breaks_at_rows, operand_period, stencil_arrays


class PointwiseProfile(Profile):
    def __init__(self, fusion: Fusion, device: Device) -> None:
        super().__init__(fusion, device)
        self.period, self.stencil = operand_period(fusion), bool(stencil_arrays(fusion))

    def traits(self) -> dict[str, float]:
        return {
            "periodic": self.period > 0,
            "stencil": self.stencil,
            "broken": breaks_at_rows(self.fusion, widest_vector(self.fusion)),
            "period": math.log2(1 + self.period),
        }

    def footprint(self, params: Columns) -> Footprint:
        vector, unroll, threads, mapping = (params[name] for name in ("vector", "unroll", "threads", "mapping"))
        points, last = volume(self.fusion.loops), self.fusion.loops[-1].extent.hi
        width: Any = np.where(mapping >= ROWS, last, np.maximum(threads * vector, self.period * (mapping == PERIODIC)))
        vectors = ceildiv(width, vector)
        lanes: Any = np.where(vectors <= threads, vectors, np.where(mapping >= ROWS, WARP, threads))
        flat, in_rows = self.accesses(vector, self.fusion.loops), self.accesses(vector, self.fusion.loops[-1:])
        straddles = (last % vector != 0) & (len(self.fusion.loops) > 1)
        return Footprint(
            accesses={name: np.where(mapping >= ROWS, in_rows[name], flat[name]) for name in flat},
            blocks=ceildiv(vectors, lanes) * ceildiv(ceildiv(points, width), threads // lanes * unroll),
            held=vector * unroll,
            vector=vector,
            run=np.minimum(width, threads * vector),
            extras={"straddles": straddles, "crosses": straddles & (mapping < ROWS)},
        )

    def adapted(self, params: Columns, itemsize: Any, blocks: Any, steps: Any) -> Iterator[Columns]:
        """With each mapping that this kernel takes."""
        vector = between(self.as_wide(params["vector"], itemsize), 1, WIDEST)
        possible = {FLAT: True, PERIODIC: self.period, ROWS: len(self.fusion.loops) > 1, WINDOWS: self.stencil}
        for mapping in (mapping for mapping in possible if possible[mapping]):
            same_as_flat = (params["unroll"] == 1) & (mapping == PERIODIC)
            yield params | {"vector": vector, "mapping": np.where(same_as_flat, FLAT, mapping)}
