"""Pictures of measurements."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from tuner.bench.summary import Heat, contenders
from tuner.bench.table import DEFAULT, TUNED

TICKS = 1, 1.1, 1.25, 1.5, 2, 3, 4
"""Of time over the floor. Anything slower than the last stands on it."""

STYLES: dict[str, dict[str, Any]] = {
    DEFAULT: {"marker": "o", "edgecolors": "#0072b2", "facecolors": "none", "s": 44, "zorder": 3},
    TUNED: {"marker": "o", "color": "#0072b2", "s": 26, "zorder": 4},
    "cupy": {"marker": "x", "color": "#999999", "s": 18},
    "torch-eager": {"marker": "+", "color": "#444444", "s": 30},
    "xla": {"marker": "^", "color": "#009e73", "s": 22},
    "torch-compile": {"marker": "s", "color": "#e69f00", "s": 18},
    "max-autotune": {"marker": "D", "color": "#d55e00", "s": 14},
}


def plot_bench(cases: Sequence[Heat], path: Path) -> None:
    """A line for each case, with a mark for each verified time."""
    figure = Figure(figsize=(10, 1.9 + 0.19 * len(cases)), layout="constrained")
    axes = figure.subplots()
    least = 0.97
    for name in contenders(cases):
        ratios = {row: ratio for row, heat in enumerate(cases) if (e := heat.timed(name)) and (ratio := e.over_floor)}
        if ratios:
            axes.scatter([min(ratio, TICKS[-1]) for ratio in ratios.values()], list(ratios), label=name, **STYLES[name])
            least = min(least, *ratios.values())
    for row in range(1, len(cases)):
        if cases[row].any.family != cases[row - 1].any.family:
            axes.axhline(row - 0.5, color="#888888", linewidth=0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(least * 0.98, TICKS[-1] * 1.04), ylim=(len(cases) - 0.4, -0.6))
    axes.set_xticks(TICKS, [*(f"{tick:g}" for tick in TICKS[:-1]), f"≥ {TICKS[-1]}"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(cases)), [heat.any.case for heat in cases], fontsize=7.5, parse_math=False)
    for label, heat in zip(axes.get_yticklabels(), cases, strict=True):
        label.set_fontweight("bold" if heat.any.hard else "normal")
    axes.tick_params(top=True, labeltop=True)
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.set_xlabel(f"time over the copy floor on {cases[0].any.device}; hard cases in bold", parse_math=False)
    if axes.collections:
        figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False, fontsize=9, handletextpad=0.1)
    figure.savefig(path, dpi=130)
