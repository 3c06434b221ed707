"""A learned ranking of candidates for one GPU model, and its file: arrays in NumPy's format, with no pickle."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any

import numpy as np

from fuser.device import Device
from fuser.errors import FuserError
from fuser.heuristics.features import Candidates, Subject
from fuser.heuristics.forest import Forest
from fuser.heuristics.memory import Memory
from fuser.loops.fusion import Fusion
from fuser.schedulers import SCHEDULERS, Params, scheduler_for

FORMAT = 1
"""Raised when the file's layout changes, or a trait, a feature or their order."""
CAUTION = 0.75
"""Standard deviations of the members' scores against the rule's default, which count against a candidate."""
MARGIN = 0.08
"""Of the forest's score: another candidate must promise this much more than the rule's default to displace it."""


class ModelError(FuserError):
    """A model cannot be read or fitted."""


@dataclass(frozen=True)
class Model:
    device: str
    features: list[str]
    forest: Forest
    """Lower scores are faster."""
    memories: Mapping[str, Memory]
    """By scheduler."""
    learned: Mapping[str, float]
    """By the key of each kernel that it learned from, the regret there of a model that did not."""
    digest: str
    """Of all the features and times that it learned from."""

    def ranking(self, fusion: Fusion, device: Device) -> Iterator[Params]:
        """Legal candidates, the most promising first; none for a kernel that is far from the data."""
        if fusion.loops and scheduler_for(fusion).scheduler in self.memories:
            subject = Subject(fusion, device)
            for values in self.order(subject):
                if (params := subject.scheduler(*values.tolist())).legal(fusion, device):
                    yield params

    def order(self, subject: Subject) -> Candidates:
        """The shortlist, sorted. Apart from the rule's guesses, no candidate is unlike all that were timed."""
        memory = self.memories.get(subject.scheduler.scheduler)
        if memory is None or (candidates := memory.shortlist(subject)) is None:
            return np.empty((0, len(subject.fields)), np.int64)
        matrix = subject.matrix(candidates, self.features)
        within = (matrix >= memory.bounds[0, :, None]) & (matrix <= memory.bounds[1, :, None])
        usual = within.all(axis=0) | (np.arange(len(candidates)) < len(subject.guesses))
        votes = self.forest(matrix[:, usual])
        losses = votes - votes[:, :1]
        scores = losses.mean(axis=0) + CAUTION * losses.std(axis=0)
        scores[0] -= MARGIN
        return candidates[usual][scores.argsort(kind="stable")]

    def write(self, file: IO[bytes]) -> None:
        about = {name: getattr(self, name) for name in ("device", "features", "learned", "digest")}
        about |= {"format": FORMAT, "versions": {name: _edition(SCHEDULERS[name]) for name in self.memories}}
        parts = {"forest": self.forest, **self.memories}
        arrays = {f"{name}.{field}": array for name, part in parts.items() for field, array in vars(part).items()}
        np.savez_compressed(file, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)

    @classmethod
    def read(cls, path: Path) -> Model:
        """It forgets the schedulers whose version or parameters have changed since."""
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                about = json.loads(arrays["about"].tobytes())
                if about["format"] != FORMAT:
                    raise ValueError(f"it has format {about['format']}, and this fuser reads format {FORMAT}")
                current = [name for name, each in SCHEDULERS.items() if about["versions"].get(name) == _edition(each)]
                memories = {name: _part(Memory, name, arrays) for name in current}
                forest = _part(Forest, "forest", arrays)
                return cls(about["device"], about["features"], forest, memories, about["learned"], about["digest"])
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(f"cannot read the model {path} ({error}). Run `tuner fit` again, or delete it") from error


def _edition(scheduler: type[Params]) -> list[object]:
    return [scheduler.version, *(field.name for field in fields(scheduler))]


def _part(kind: Any, name: str, arrays: Mapping[str, Any]) -> Any:
    return kind(*(arrays[f"{name}.{field.name}"] for field in fields(kind)))
