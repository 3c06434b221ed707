"""The `tuner` command. Each subcommand imports what it needs when it runs, so that `--help` answers at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tuner import __version__
from tuner.cli.console import Exit, complain

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="SHAPE", help="Such as 4096x1024, in place of the workload's own. Repeatable."),
]
Dtypes = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="DTYPE", help="Such as bfloat16, in place of the workload's own. Repeatable."),
]
Pinned = Annotated[
    str | None,
    typer.Option("--params", metavar="'NAME=N ...'", help="Only this candidate. Fields left out keep their value."),
]
KernelNumber = Annotated[
    int | None, typer.Option("--kernel", min=0, metavar="N", help="Only this kernel of each case, counted from 0.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tuner {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tune the CUDA kernels that fuser makes of NumPy functions."""


@app.command("sweep")
def run_sweep(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="WORKLOAD",
            help="Workloads, programs, families, case names, 'suite', 'hard' or 'unseen'. "
            "With none: all but the unseen on a GPU, and one small case for each scheduler without.",
        ),
    ] = None,
    shapes: Shapes = None,
    dtypes: Dtypes = None,
    trials: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Candidates for each kernel: 60 on a GPU, 6 without.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the table goes.")] = Path("results"),
    pinned: Pinned = None,
    kernel: KernelNumber = None,
) -> None:
    """Search, verify and time candidates, record them, and install the winners.

    The same command again resumes. It exits with 1 if a candidate shows a compiler bug, and 2 if a case cannot run.
    """
    from tuner.cli import sweep
    from tuner.cli.selection import Selection

    with _refusing_in_one_line():
        raise typer.Exit(sweep.run(Selection.parse(names, shapes, dtypes, pinned, kernel), trials, out))


@app.command("bench")
def run_bench(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="WORKLOAD", help="As for sweep. With none: the suite.")
    ] = None,
    peers: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,...", help="Some of cupy, torch-eager, xla, torch-compile and max-autotune, or 'none'."
        ),
    ] = None,
    tables: Annotated[Path, typer.Option(metavar="DIR", help="The sweep whose winners to time.")] = Path("results"),
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the table and the plot go.")] = Path("results"),
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes that share the GPU: one less than the cores.")
    ] = None,
    limit: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For one contender on one case.")] = 300,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Measure nothing, and print the table's summary as Markdown.")
    ] = False,
) -> None:
    """Verify and time fuser and its peers beside the copy floor, and write a table and a plot.

    The same command again resumes. It exits with 1 if fuser fails a case, and 2 if it cannot run.
    """
    from tuner.cli import bench

    names = names or ["suite"]
    with _refusing_in_one_line():
        raise typer.Exit(
            bench.markdown(names, out) if markdown else bench.run(names, peers, tables, out, workers, limit)
        )


@app.command("explain")
def run_explain(
    name: Annotated[str, typer.Argument(metavar="WORKLOAD", help="A workload, program, family or case name.")],
    shapes: Shapes = None,
    dtypes: Dtypes = None,
    pinned: Pinned = None,
    kernel: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The kernel that --params is for, counted from 0.")
    ] = None,
) -> None:
    """Show a workload's kernels, their parameters and where those came from, and the CUDA source."""
    from tuner.cli import explain
    from tuner.cli.selection import Selection

    with _refusing_in_one_line():
        raise typer.Exit(explain.run(Selection.parse([name], shapes, dtypes, pinned, kernel)))


@app.command("workloads")
def list_workloads() -> None:
    """List the workloads, with their families and the shapes that they are tuned on."""
    from tuner.cli import listing

    listing.run()


@contextmanager
def _refusing_in_one_line() -> Iterator[None]:
    from fuser.errors import FuserError

    try:
        yield
    except FuserError as error:
        complain(str(error))
        raise typer.Exit(Exit.COULD_NOT_RUN) from error


def main() -> None:
    app(prog_name="tuner")
