"""The arguments of `tuner fit`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.console import refusing_in_one_line
from tuner.cli.recorded import DeviceName, Folder


def command(
    folder: Folder = Path("results"),
    device: DeviceName = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="WORKLOAD", help="Hold these out: a workload, program, family or group. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the model there, and leave your defaults as they are.")
    ] = None,
) -> None:
    """Learn from recorded tables which parameters are fast, and make that the default on this GPU model.

    It exits with 3, and installs nothing, if the fit validates worse than the current defaults.
    """
    from tuner.cli import heuristics

    with refusing_in_one_line():
        raise typer.Exit(heuristics.fit(folder, device, exclude or [], out))
