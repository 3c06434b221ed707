"""The arguments of `tuner compare`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.console import refusing_in_one_line
from tuner.cli.options import Dtypes, Shapes
from tuner.cli.recorded import DeviceName, Folder


def command(
    folder: Folder = Path("results"),
    later: Annotated[
        Path | None, typer.Argument(metavar="[NEW]", help="A later run, to be held against DIR.", show_default=False)
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="WORKLOAD", help="Only these, named as for `tuner sweep`. Repeatable."),
    ] = None,
    shapes: Shapes = None,
    dtypes: Dtypes = None,
    device: DeviceName = None,
    rivals: Annotated[
        list[str] | None,
        typer.Option(
            "--heuristic",
            metavar="NAME",
            help="rule, model, table, refit, a model's .npz file, or yours as file.py::name. Repeatable; "
            "rule and model unless given.",
        ),
    ] = None,
    measure: Annotated[
        bool, typer.Option("--measure", help="Time the picks that have no row, and add them to DIR.")
    ] = False,
    least: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Timed candidates that a regret needs: 60 unless given.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="With NEW, the slowdown that is allowed on top of the noise: 5 unless given. "
            "Without, the mean regret that is allowed: any unless given.",
        ),
    ] = None,
) -> None:
    """Score heuristics by their regret on held-out kernels, or find the slowdowns from one run to the next.

    It exits with 1 if a candidate was wrong, 2 if something could not be compared, and 3 if something is slower.
    """
    from tuner.cli import heuristics
    from tuner.comparing.findings import ComparisonError
    from workloads import select

    with refusing_in_one_line():
        cases = select(names or [], shapes or [], dtypes or []) if shapes or dtypes else names or []
        if later is None:
            raise typer.Exit(heuristics.score(folder, rivals, cases, device, measure, least, threshold))
        if rivals or measure or least:
            raise ComparisonError("--heuristic, --measure and --least are for one folder; leave them out, or NEW")
        raise typer.Exit(heuristics.hold_against(folder, later, cases, device, threshold))
