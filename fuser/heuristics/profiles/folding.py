"""What reductions, normalizations and scans share: one arrangement of threads."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fuser.device import WARP, WIDEST, Device
from fuser.heuristics.profiles.base import Columns, Footprint, Profile, between, nearest_power, power_above
from fuser.heuristics.traits import MOST_STREAMS, alignment
from fuser.integers import ceil_power, ceildiv
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers.common import bytes_read, widest_vector
from fuser.schedulers.folding import is_inner, run_length, state_bytes, turned_streams, whole_vector
from fuser.schedulers.normalization.needs import row_length
from fuser.schedulers.staged import LONGEST_ROW, flat_streams

_FEWEST_THREADS = 2 * WARP
_CLUSTER_MEETING = 3
"""What a cluster's barrier costs, in those of a block."""


class Grid(NamedTuple):
    along: Any
    """Threads of a block along the folded loops."""
    blocks: Any
    steps: Any


class FoldingProfile(Profile):
    def __init__(self, fusion: Fusion, device: Device) -> None:
        super().__init__(fusion, device)
        self.inner, self.rows, self.length = is_inner(fusion), volume(fusion.kept), volume(fusion.reduced)
        self.widest, self.run, self.state = widest_vector(fusion), run_length(fusion), state_bytes(fusion)
        self.read, self.turned = bytes_read(fusion), bool(turned_streams(fusion))
        self.side = fusion.reduced if self.inner else fusion.kept
        """The loops along which vectors lie."""
        self.has_rows = self.inner and bool(fusion.kept)
        self.stageable = self.length <= LONGEST_ROW and bool(flat_streams(fusion))

    def traits(self) -> dict[str, float]:
        return {
            "inner": self.inner,
            "single": not self.fusion.kept,
            "turned": self.turned,
            "rows": math.log2(self.rows / self.device.processors),
            "length": math.log2(self.length * self.read),
            "state": math.log2(self.state),
            "odd": self.run % self.widest != 0 and len(self.fusion.loops) > 1,
            "pieces": self.run < volume(self.side),
            "exponential": any(statement.reducer.term for statement in self.fusion.reductions),
        }

    def _tile(self, params: Columns, inner: Any) -> tuple[Any, Any, Any]:
        """Threads along the folded loops; and what a block covers at once of those loops, and of the kept ones."""
        vector, lanes, others = params["vector"], params["lanes"], params["threads"] // params["lanes"]
        along = np.where(inner, lanes, others)
        span = along * params["unroll"] * np.where(inner, vector, 1)
        return along, span, np.where(inner, others * params.get("batch", 1), lanes * vector)

    def _footprint(self, params: Columns, grid: Grid, sharers: Any, staged: Any = False, folds: Any = 1) -> Footprint:
        """`sharers` blocks share a result, and a block `folds` its threads' results so many times.

        A `staged` block has its rows whole in shared memory, and moves them in full vectors.
        """
        vector, lanes, batch = params["vector"], params["lanes"], params.get("batch", 1)
        rows, row_bytes = params["threads"] // lanes * batch, self.length * self.read
        results, barrier = (batch, grid.along > WARP) if self.inner else (vector, grid.along > 1)
        accesses = self.accesses(vector, self.side)
        accesses["accesses"] = np.where(staged, len(self.fusion.streams) * (1 + 1 / self.widest), accesses["accesses"])
        return Footprint(
            blocks=grid.blocks,
            held=np.where(staged, ceildiv(self.length, lanes), vector * params["unroll"]) * batch,
            steps=np.where(staged, 1, grid.steps),
            vector=np.where(staged, self.widest, vector),
            run=np.where(staged, rows * self.length, np.minimum(lanes * vector, self.run)),
            accesses=accesses,
            registers=self.state // 4 * results,
            shared=staged * rows * row_bytes,
            folding=results * self.state // 4 * np.log2(grid.along) * folds,
            meetings=(barrier + _CLUSTER_MEETING * (params.get("cluster", 1) > 1)) * folds,
            extras={
                "along": grid.along,
                "sharers": sharers,
                "partials": (sharers > 1) * sharers * self.state / row_bytes,
                "turned_run": rows * params["unroll"] * self.turned,
                "warp_bytes": WARP // np.minimum(lanes, WARP) * volume(self.side) * self.read,
                "row_share": lanes * vector / volume(self.side),
                "conflicts": staged * math.gcd(row_bytes // 4, WARP) / np.maximum(lanes * self.read / 4, 1),
                "lanes_share": lanes / params["threads"],
                "uneven_lanes": (WARP % lanes != 0) & (lanes % WARP != 0),
                "straddles": self.run % vector != 0,
            },
        )

    def _resized(self, params: Columns, itemsize: Any, whole: Any, staged: Any = False) -> Iterator[Columns]:
        """Those that took a row `whole` in one step do here too: once with another unroll, once with other threads."""
        most = min(WIDEST, ceil_power(volume(self.side)))
        vector = between(self.as_wide(params["vector"], itemsize), self._narrowest(), most)
        vector = np.where(vector >= self.widest, vector, np.minimum(vector, whole_vector(self.fusion)))
        params, cluster = params | {"vector": np.where(staged, 1, vector)}, params.get("cluster", 1)
        count: Any = self.length
        if self.inner:
            vectors = params["vector"].tolist()
            counts = {n: ceildiv(row_length(self.fusion, n), n) for n in set(vectors)}
            count = np.array([counts[n] for n in vectors])
            shapes = self._along_rows(params, count, whole & np.logical_not(staged))
        else:
            shapes = self._down_columns(params, whole)
        for threads, lanes in shapes:
            needed = ceildiv(count, (lanes if self.inner else threads // lanes) * cluster)
            unroll = np.where(staged, 1, np.where(whole, needed, np.minimum(params["unroll"], needed)))
            yield params | {"threads": threads, "lanes": lanes, "unroll": unroll}

    def _narrowest(self) -> int:
        """A neighbour's layout may have forced narrow vectors on it. On aligned rows they only lose."""
        last, streams = self.fusion.loops[-1], self.fusion.streams[:MOST_STREAMS]
        aligned = all(access.stride(last) == 1 and alignment(access, [last]) >= WIDEST for access in streams)
        return self.widest // 2 if self.inner and aligned and self.run % self.widest == 0 else 1

    def _along_rows(self, params: Columns, count: Any, whole: Any) -> Iterator[tuple[Any, Any]]:
        """Threads and lanes for rows of `count` vectors. A block that had one row has one here too."""
        threads, old = params["threads"], params["lanes"]
        wanted = np.where(whole, count / (params["unroll"] * params.get("cluster", 1)), old)
        scaled = old * nearest_power(wanted / old) // nearest_power(old / wanted)
        for lanes in (old, np.where(old % WARP == 0, scaled, nearest_power(wanted))):
            lanes = between(np.where(lanes > count, power_above(count), lanes), 1, self.device.max_threads)
            lanes = np.where(lanes % WARP == 0, lanes, nearest_power(lanes))
            alone = (old == threads) | (threads % lanes != 0) | (not self.has_rows)
            block = np.where(alone, np.maximum(lanes, _FEWEST_THREADS), threads)
            yield block, lanes if self.has_rows else block

    def _down_columns(self, params: Columns, whole: Any) -> Iterator[tuple[Any, Any]]:
        threads = params["threads"]
        lanes = np.minimum(power_above(params["lanes"]), np.minimum(threads, ceildiv(self.rows, params["vector"])))
        wanted = np.where(whole, lanes * self.length / (params["unroll"] * params.get("cluster", 1)), threads)
        fewest = np.maximum(_FEWEST_THREADS, power_above(lanes))
        yield threads, lanes
        yield between(nearest_power(wanted), fewest, self.device.max_threads), lanes
