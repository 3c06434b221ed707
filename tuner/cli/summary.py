"""The table that ends a sweep."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from rich.table import Column, Table

from fuser.heuristics.table import winners_folder
from tuner.cli.console import out, show
from tuner.engine import Result
from tuner.standings import Standing


class Figures(NamedTuple):
    default_us: float | None
    best_us: float | None
    gain: float | None
    over_floor: float | None

    def cells(self) -> list[str]:
        return ["-" if figure is None else f"{figure:.2f}" for figure in self]


def summarize(results: Sequence[Result], folder: Path) -> None:
    winners = [result for result in results if result.standing.winner]
    headers = ["default µs", "best µs", "gain", "× floor"] if winners else []
    numbers = (Column(header, justify="right") for header in ("verified", *headers))
    mixed = len({result.device for result in results}) > 1
    table = Table(*["device"] * mixed, "workload", "shape", "dtype", "scheduler", *numbers, box=None, pad_edge=False)
    figures = [_figures(result.standing) for result in results]
    for result, own in zip(results, figures, strict=True):
        target, labels, standing = result.target, result.target.job.labels, result.standing
        cells = [*[result.device] * mixed, target.workload, labels.shape, labels.dtype, target.default.scheduler]
        table.add_row(*cells, f"{len(standing.verified)}/{len(standing.rows)}", *own.cells()[: len(headers)])
    if len(winners) > 1 and not mixed:
        means = Figures(*(_mean(column) for column in zip(*figures, strict=True)))
        table.add_row("geometric mean", "", "", "", "", *means.cells(), style="bold")
    show(table)
    out.print(f"\nThe rows are in {folder}; read them with tuner.load({str(folder)!r}).")
    if any(result.installed for result in results):
        out.print(f"The winners are installed in {winners_folder()}.")


def _figures(standing: Standing) -> Figures:
    default, best = standing.default, standing.winner
    default_us = default.time_us if default else None
    best_us, floor_us = (best.time_us, best.floor_us) if best else (None, None)
    return Figures(default_us, best_us, _ratio(default_us, best_us), _ratio(best_us, floor_us))


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure]
    return geometric_mean(known) if known else None
