"""Tuned parameters: the tuner installs each kernel's winner here, and the planner looks it up.

One small JSON file holds one winner, so a look-up opens one file, writers need no lock, and damage stays local.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fuser.folders import data_folder, replacing

if TYPE_CHECKING:
    from fuser.loops.fusion import Fusion

Winner = dict[str, int]

NEAR = 3
"""So many shapes lend a search their winners."""

generation = 0
"""Raised by each `install` in this process, so that plans made earlier are made again."""


class Outline(NamedTuple):
    """What relates a kernel to the same program at other shapes."""

    structure: str
    """A digest of the operations, dtypes and layouts, without the sizes."""
    extents: tuple[int, ...]

    @classmethod
    def of(cls, fusion: Fusion) -> Outline:
        digest = hashlib.sha256(repr(fusion.encoded.structure).encode()).hexdigest()[:24]
        return cls(digest, tuple(loop.extent.hi for loop in fusion.loops))


def lookup(key: str, device: str, scheduler: str, version: int) -> Winner | None:
    """The winner for the fusion with this key, if there is a readable one. The caller checks that it is legal."""
    return _read(_folder(device, scheduler, version) / f"{key}.json")


def near(outline: Outline, device: str, scheduler: str, version: int, count: int = NEAR) -> list[Winner]:
    """The winners of up to `count` kernels of this structure, from the nearest extents on."""
    folder = _folder(device, scheduler, version) / outline.structure
    names = (re.fullmatch(r"\d+(x\d+)*", file.stem) for file in folder.glob("*.json"))
    known = sorted((distance(outline.extents, tuple(map(int, name[0].split("x")))), name[0]) for name in names if name)
    return list(itertools.islice(filter(None, (_read(folder / f"{name}.json") for _, name in known)), count))


def distance(extents: Sequence[int], others: Sequence[int]) -> float:
    """In doublings. The innermost extent decides most parameters, so it counts twice, and so does its alignment."""
    if not extents or len(extents) != len(others):
        return math.inf
    gaps = [abs(math.log2(max(one, 1) / max(other, 1))) for one, other in zip(extents, others, strict=True)]
    return sum(gaps) + gaps[-1] + abs(math.log2(math.gcd(extents[-1], 8) / math.gcd(others[-1], 8)))


def install(
    key: str, device: str, scheduler: str, version: int, params: Mapping[str, int], outline: Outline | None = None
) -> None:
    """Makes `params` the winner, for this process and later ones. With an outline, `near` finds it too."""
    global generation
    folder = _folder(device, scheduler, version)
    _write(folder / f"{key}.json", params)
    generation += 1
    if outline and outline.extents:
        _write(folder / outline.structure / f"{'x'.join(map(str, outline.extents))}.json", params)


def winners_folder() -> Path:
    return data_folder() / "winners"


def folder_name(name: str) -> str:
    """`NVIDIA H100 80GB HBM3` → `nvidia-h100-80gb-hbm3`"""
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def _folder(device: str, scheduler: str, version: int) -> Path:
    return winners_folder() / folder_name(device) / f"{folder_name(scheduler)}-{version}"


def _read(file: Path) -> Winner | None:
    try:
        params = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return params if isinstance(params, dict) and all(type(value) is int for value in params.values()) else None


def _write(file: Path, params: Mapping[str, int]) -> None:
    with replacing(file) as draft:
        draft.write_text(json.dumps(dict(params)) + "\n", encoding="utf-8")
