"""fuser against its peers, as `tuner bench` recorded them."""

import os
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from tuner.bench.summary import Heat, contenders, grouped, heats
from tuner.bench.table import DEFAULT, FILE, OURS, TUNED, Table
from tuner.errors import TableError
from tuner.plots import canvas
from tuner.plots.canvas import RATIOS, Picture, plain, ruled
from tuner.tables import views
from tuner.tables.files import listing

_STYLES: dict[str, dict[str, Any]] = {
    DEFAULT: canvas.DEFAULT_MARK,
    TUNED: canvas.WINNER_MARK,
    "cupy": {"marker": "x", "color": canvas.GREY, "s": 18},
    "torch-eager": {"marker": "+", "color": "#444444", "s": 30},
    "xla": {"marker": "^", "color": canvas.GREEN, "s": 22},
    "torch-compile": {"marker": "s", "color": canvas.ORANGE, "s": 18},
    "max-autotune": {"marker": "D", "color": canvas.RED, "s": 14},
}


def benchmarks(folder: Path) -> dict[str, list[Heat]]:
    """The cases of each GPU model that has a benchmark in the folder."""
    found = (heats(Table(path).entries.values()) for path in sorted(listing(folder, FILE)) if path.name == FILE)
    return {
        cases[0].any.device: sorted(cases, key=lambda heat: (heat.any.family, heat.any.case))
        for cases in found
        if cases
    }


def read_bench(folder: str | os.PathLike[str] = "results", device: str | None = None) -> list[Heat]:
    """What `tuner bench --out` wrote to the folder, for `peers` and `peer_means`."""
    if not (found := benchmarks(Path(folder))):
        raise TableError(f"{folder} has no {FILE} with rows; `tuner bench` writes one")
    return found[views.one_device(found, device)]


def peers(cases: Sequence[Heat]) -> Picture:
    """A line for each case, with a mark for each verified time."""
    picture = Picture(10, 1.9 + 0.19 * len(cases))
    axes = ruled(picture.subplots())
    least = 1.0
    for name in contenders(cases):
        if ratios := _ratios(cases, name):
            axes.scatter(np.minimum(list(ratios.values()), RATIOS[-1]), list(ratios), label=name, **_STYLES[name])
            least = min(least, *ratios.values())
    for row in range(1, len(cases)):
        if cases[row].any.family != cases[row - 1].any.family:
            axes.axhline(row - 0.5, color="#888888", linewidth=0.6)
    canvas.ratio_scale(axes, least)
    canvas.lines(axes, (heat.any.case for heat in cases), size=7.5)
    for label, heat in zip(axes.get_yticklabels(), cases, strict=True):
        label.set_fontweight("bold" if heat.any.hard else "normal")
    axes.tick_params(top=True, labeltop=True)
    axes.spines["top"].set_visible(True)
    axes.set_xlabel(f"time over the copy floor on {plain(cases[0].any.device)}; hard cases in bold")
    picture.key(axes)
    return picture


def peer_means(cases: Sequence[Heat]) -> Picture:
    """Each contender's geometric mean over all cases, and over the hard ones."""
    groups, names = grouped(cases), contenders(cases)
    picture = Picture(10, 1.1 + 0.3 * len(names))
    panels = picture.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        for line, name in enumerate(names):
            if ratios := _ratios(group, name):
                mean = geometric_mean(ratios.values())
                bar = axes.barh(line, min(mean, RATIOS[-1]), 0.7, color=canvas.BLUE if name in OURS else canvas.GREY)
                axes.bar_label(bar, [f"{mean:.2f}" + f" (of {len(ratios)})" * (len(ratios) < len(group))], padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        canvas.mark(axes.xaxis, range(5), ["0", "floor", "2", "3", "≥ 4"])
        axes.set_xlim(0, 5)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    canvas.lines(panels[0], names, size=10)
    picture.supxlabel(f"time over the copy floor on {plain(cases[0].any.device)}, geometric mean", fontsize=10)
    return picture


def _ratios(cases: Sequence[Heat], name: str) -> dict[int, float]:
    return {row: ratio for row, heat in enumerate(cases) if (e := heat.timed(name)) and (ratio := e.over_floor)}
