"""The transpose scheduler, as the model sees it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fuser.device import SECTOR, WIDEST, Device
from fuser.heuristics.profiles.base import Columns, Footprint, Profile, between
from fuser.heuristics.traits import alignment
from fuser.integers import ceildiv
from fuser.loops.fusion import Fusion, volume
from fuser.schedulers.folding import contiguous_run
from fuser.schedulers.transpose import HALO, LINES, RUNS, SHIFTED, Transpose, main_sides, tiled
from fuser.schedulers.turning import LINE, own_order

_TILES = 8
"""So many of the neighbours' tiles are tried, since each takes a tenth of a millisecond to lay out."""


class _Tile(NamedTuple):
    size: Any
    blocks: Any
    dimensions: Any
    merges: Any
    """Of loops into one dimension. Each costs a division."""
    run_in: Any
    run_out: Any
    aligned_in: Any
    aligned_out: Any


def _tiles(params: Columns) -> list[tuple[int, int]]:
    return list(zip(params["tile_in"].tolist(), params["tile_out"].tolist(), strict=True))


class TransposeProfile(Profile):
    def __init__(self, fusion: Fusion, device: Device) -> None:
        super().__init__(fusion, device)
        self.sides = main_sides(fusion)
        self.orders = own_order(self.sides[0]), list(fusion.loops[::-1])
        self.turned_bytes = sum(access.itemsize for access in tiled(fusion))
        self.alignments = [self._alignment(side) for side in (0, 1)]
        self._known: dict[tuple[int, int], _Tile] = {}

    def _alignment(self, side: int) -> int:
        """In bytes, of the runs that end where the other side's fastest loop begins."""
        order, other = self.orders[side], self.orders[1 - side][0]
        run = order[: order.index(other) or 1] if other in order else order
        return alignment(self.sides[side], run[::-1])

    def traits(self) -> dict[str, float]:
        return {
            "shared_loop": self.orders[0][0] is self.orders[1][0],
            "turned_bytes": math.log2(self.turned_bytes),
            "extent_in": math.log2(self.orders[0][0].extent.hi),
            "run_in": math.log2(contiguous_run(self.sides[0], self.orders[0][::-1])),
            "aligned_in": math.log2(self.alignments[0]),
            "aligned_out": math.log2(self.alignments[1]),
        }

    def _tile(self, tile_in: int, tile_out: int) -> _Tile:
        params, blocks = Transpose(tile_in, tile_out), volume(self.fusion.loops)
        groups = params.tile(self.fusion)
        for loops, size in groups:
            blocks = blocks // volume(loops) * ceildiv(volume(loops), size)
        fastest, runs = {loops[-1]: (volume(loops), size) for loops, size in groups}, [1, 1]
        for side, order in enumerate(self.orders):
            for whole, size in (fastest.get(loop, (0, 1)) for loop in order):
                runs[side] *= size
                if size != whole:
                    break
        size, merges = math.prod(size for _, size in groups), sum(len(loops) - 1 for loops, _ in groups)
        aligned_in, aligned_out = (params.aligned(self.fusion, side) for side in self.sides)
        return _Tile(size, blocks, len(groups), merges, runs[0], runs[1], aligned_in, aligned_out)

    def _laid_out(self, params: Columns) -> _Tile:
        tiles = _tiles(params)
        self._known |= {sides: self._tile(*sides) for sides in set(tiles) - self._known.keys()}
        return _Tile(*np.array([self._known[sides] for sides in tiles]).T)

    def footprint(self, params: Columns) -> Footprint:
        tile = self._laid_out(params)
        vector_in, vector_out, (source, output) = params["vector_in"], params["vector_out"], self.sides
        read_fit, write_fit = vector_in / tile.aligned_in, vector_out / tile.aligned_out
        accesses = (1 + (read_fit > 1)) / vector_in + 1 / vector_out + 1
        return Footprint(
            blocks=tile.blocks,
            held=ceildiv(tile.size, params["threads"]),
            vector=vector_in,
            run=tile.run_in,
            accesses={"accesses": accesses, "read_fit": read_fit, "write_fit": write_fit},
            shared=tile.size * self.turned_bytes,
            meetings=1,
            extras={
                "halo": (params["lines"] == HALO) * SECTOR / (tile.run_out * output.itemsize),
                "shift": (params["lines"] >= SHIFTED) * SECTOR / (self.orders[1][0].extent.hi * output.itemsize),
                "split_sectors": (params["lines"] < SHIFTED)
                * (WIDEST / output.itemsize / tile.aligned_out - 1)
                / tile.run_out,
                "dimensions": tile.dimensions,
                "merges": tile.merges,
                "aspect": tile.run_out / tile.run_in,
                "run_out": tile.run_out * output.itemsize,
                "store_bytes": vector_out * output.itemsize,
                "stores": tile.size / (params["threads"] * vector_out),
                "vector_ratio": vector_out * output.itemsize / (vector_in * source.itemsize),
                "ragged_in": tile.run_in % vector_in != 0,
                "ragged_out": tile.run_out % vector_out != 0,
                "split_in": self.orders[0][0].extent.hi % vector_in != 0,
                "split_out": self.orders[1][0].extent.hi % vector_out != 0,
                "sectors_in": np.gcd(tile.run_in * source.itemsize, self.alignments[0]),
                "sectors_out": np.gcd(tile.run_out * output.itemsize, self.alignments[1]),
                "banks_in": np.gcd(tile.run_in * source.itemsize, LINE),
            },
        )

    def adapted(self, params: Columns, itemsize: Any, blocks: Any, steps: Any) -> Iterator[Columns]:
        """With the blocks in both orders. Runs are shifted only where the tile leaves them misaligned."""
        common = [tile for tile, _ in Counter(_tiles(params)).most_common(_TILES)]
        tile_in, tile_out = np.array([tile if tile in common else common[0] for tile in _tiles(params)]).T
        params = params | {"tile_in": tile_in, "tile_out": tile_out}
        tile, (widest_in, widest_out) = self._laid_out(params), (WIDEST // side.itemsize for side in self.sides)
        shifted = (params["lines"] >= SHIFTED) & (tile.aligned_out < widest_out)
        vector_out = self.as_wide(params["vector_out"], itemsize)
        vector_out = between(vector_out, 1, np.where(shifted, widest_out, tile.aligned_out))
        params |= {
            "vector_in": between(self.as_wide(params["vector_in"], itemsize), 1, widest_in),
            "vector_out": vector_out,
            "lines": np.where(
                shifted, params["lines"], np.where(vector_out > 1, np.minimum(params["lines"], LINES), RUNS)
            ),
        }
        yield params
        yield params | {"order": 1 - params["order"]}
