"""What all plots share: their look, their scales, and the rows that they may draw."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from tuner.errors import TableError
from tuner.tables import views

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#999999"
COLOURS = BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9", GREY
"""Okabe and Ito's, which colour-blind readers can tell apart."""
RATIOS = 1, 1.1, 1.25, 1.5, 2, 3, 4
DEFAULT_MARK: dict[str, Any] = {"marker": "o", "edgecolors": BLUE, "facecolors": "none", "s": 44, "zorder": 3}
WINNER_MARK: dict[str, Any] = {"marker": "o", "color": BLUE, "s": 26, "zorder": 4}
_LONGEST_NAME = 56


class Picture(Figure):
    """A figure that a notebook shows with no help from pyplot."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=96)
        return image.getvalue()

    def key(self, axes: Axes) -> None:
        """A legend above the plot, where it hides no mark."""
        handles, names = axes.get_legend_handles_labels()
        if handles:
            self.legend(handles, names, loc="outside upper center", ncols=7, frameon=False, handletextpad=0.3)


def plain(name: object) -> str:
    """A user's name as matplotlib must get it: no formula, nothing that a legend hides, and short enough to fit."""
    text, half = str(name), _LONGEST_NAME // 2
    text = text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def marker(number: int) -> Any:
    return "os^vD"[number % 5]


def ruled(axes: Axes) -> Axes:
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def mark(axis: Axis, ticks: Iterable[float], names: Iterable[str]) -> None:
    axis.set_ticks(list(ticks), list(names))
    axis.set_minor_locator(NullLocator())


def ratio_scale(axes: Axes, least: float, ticks: tuple[float, ...] = RATIOS) -> None:
    """Along x. Draw what lies past the last tick on it."""
    margin = ticks[-1] ** 0.025
    axes.set(xscale="log", xlim=(min(least, 1) / margin, ticks[-1] * margin))
    mark(axes.xaxis, ticks, [*(f"{tick:g}" for tick in ticks[:-1]), f"≥ {ticks[-1]:g}"])
    axes.axvline(1, color="black", linewidth=0.8)


def lines(axes: Axes, names: Iterable[object], size: float = 9) -> None:
    """A line for each name, from the top down."""
    labels = [plain(name) for name in names]
    axes.set_yticks(np.arange(len(labels)), labels, fontsize=size)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def measured(table: pd.DataFrame, device: str | None) -> pd.DataFrame:
    """One GPU model's current rows that are verified and timed."""
    rows = views.timed(views.current(views.of_one_device(table, device)))
    if rows.empty:
        raise TableError("no row has a time, so there is nothing to plot; only a sweep on a GPU records times")
    return rows.reset_index(drop=True)
