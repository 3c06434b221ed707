"""Tuned parameters: the tuner installs each kernel's winner here, and the planner looks it up.

One small JSON file holds one winner, so a look-up opens one file, writers need no lock, and damage stays local.
"""

import json
import os
import re
import uuid
from collections.abc import Mapping
from pathlib import Path

from fuser.folders import data_folder

generation = 0
"""Raised by each `install` in this process, so that plans made earlier are made again."""


def lookup(key: str, device: str, scheduler: str, version: int) -> dict[str, int] | None:
    """The winner for the fusion with this key, if there is a readable one. The caller checks that it is legal."""
    try:
        params = json.loads(_file(key, device, scheduler, version).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return params if isinstance(params, dict) and all(type(value) is int for value in params.values()) else None


def install(key: str, device: str, scheduler: str, version: int, params: Mapping[str, int]) -> None:
    """Makes `params` the winner, for this process and later ones. Readers see the old file or the new, whole."""
    global generation
    file = _file(key, device, scheduler, version)
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex}.draft")
    draft.write_text(json.dumps(dict(params)) + "\n", encoding="utf-8")
    os.replace(draft, file)
    generation += 1


def winners_folder() -> Path:
    return data_folder() / "winners"


def folder_name(device: str) -> str:
    """`NVIDIA H100 80GB HBM3` → `nvidia-h100-80gb-hbm3`"""
    return "-".join(re.findall("[a-z0-9]+", device.lower()))


def _file(key: str, device: str, scheduler: str, version: int) -> Path:
    return winners_folder().joinpath(folder_name(device), f"{scheduler}-{version}", f"{key}.json")
