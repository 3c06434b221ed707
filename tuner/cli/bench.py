"""`tuner bench`"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich import box
from rich.table import Table as Grid

from fuser.errors import DeviceError
from fuser.heuristics.table import folder_name
from fuser.runtime import Backend
from tuner.bench.crew import Crew
from tuner.bench.host import figures
from tuner.bench.host.contenders import CONTENDERS
from tuner.bench.host.figures import CALLS, MEMORY
from tuner.bench.host.probes import Effort
from tuner.bench.host.running import Host
from tuner.bench.host.summary import sections as host_sections
from tuner.bench.peers import PEERS
from tuner.bench.summary import Heat, Section, heats, sections
from tuner.bench.table import FILE, OURS, Entry, Status, Table
from tuner.bench.tasks import task_of
from tuner.cli.console import Exit, complain, errors, out, show
from tuner.cli.selection import quiet_backend
from tuner.engine.budget import check_seconds
from tuner.errors import TableError
from tuner.tables.files import writing
from tuner.tables.reader import Record
from tuner.tables.writer import require_writable
from tuner.workers.pool import CORES
from workloads import Case, WorkloadError, select


def run(
    names: list[str],
    parts: Sequence[str],
    peers: str | None,
    tables: Path,
    folder: Path,
    workers: int | None,
    limit_s: float,
) -> Exit:
    check_seconds("limit", limit_s)
    cases, rivals, backend = select(names), _peers(peers), quiet_backend()
    if backend.gpu is None:
        raise DeviceError("a benchmark needs an NVIDIA GPU; without one, --markdown shows a table recorded elsewhere")
    place, bugs = folder / folder_name(backend.device.name), 0
    require_writable(place)
    host = Host(backend, workers or _spare_cores(), limit_s, Effort())
    for part, file, work in (("calls", CALLS, partial(host.calls, cases, rivals)), ("memory", MEMORY, host.memory)):
        if part in parts:
            errors.print(f"Measuring {part} on the host, for up to a minute or two.")
            figures.write(place / file, found := work())
            _show(host_sections(found), None)
            bugs += sum(bool(x.cause) and CONTENDERS[x.contender].package == "fuser" for x in found)
    if "device" in parts:
        measured = _report(measure(cases, rivals, backend, tables, folder, workers, limit_s), cases, None)
        ours = [entry for heat in measured for entry in heat.entries.values() if entry.contender in OURS]
        bugs += sum(entry.status in (Status.WRONG, Status.FAILED) for entry in ours)
    out.print(f"The rows are in {place}.")
    if bugs:
        complain(f"fuser did not pass {bugs} of its runs; their causes are above")
    return Exit.BUG if bugs else Exit.DONE


def markdown(names: list[str], parts: Sequence[str], folder: Path) -> Exit:
    cases, shown = select(names), False
    wanted = {case.name for case in cases}
    for place in sorted(folder.glob("*/")):
        table = Table(place / FILE)
        if "device" in parts and any(case in wanted for case, _ in table.entries):
            shown = bool(_report(table, cases, box.MARKDOWN))
        files = [file for part, file in (("calls", CALLS), ("memory", MEMORY)) if part in parts]
        if found := [figure for file in files for figure in figures.read(place / file)]:
            out.print(f"On the host of {found[0].device}.\n")
            _show(host_sections(found), box.MARKDOWN)
            shown = True
    if not shown:
        raise TableError(f"{folder} holds no benchmark of these cases; give the folder that `tuner bench --out` wrote")
    return Exit.DONE


def measure(
    cases: Sequence[Case],
    peers: Sequence[str],
    backend: Backend,
    tables: Path,
    folder: Path,
    workers: int | None,
    limit_s: float,
) -> Table:
    """Fills in the rows that the folder's table lacks."""
    record = Record(tables, backend.device.name) if tables.exists() else None
    table = Table(folder / folder_name(backend.device.name) / FILE)
    table.begin()
    began = time.monotonic()

    def keep(entry: Entry) -> None:
        table.append(entry)
        figures = f" {entry.time_us:.2f} µs, {entry.over_floor:.2f} × floor" if entry.over_floor else ""
        cause = "" if entry.counts else f": {entry.cause[:300]}"
        errors.print(f"{time.monotonic() - began:4.0f} s {entry.case} {entry.contender} {entry.status}{figures}{cause}")

    longest_first = sorted(cases, key=lambda case: (not case.hard, -case.read_bytes))
    tasks = (task_of(case, peers, backend, record, table) for case in longest_first)
    size = min(workers or _spare_cores(), len(cases))
    Crew(backend, size, limit_s, keep).run(filter(None, tasks))
    return table


def _peers(text: str | None) -> list[str]:
    names = list(PEERS) if text is None else [] if text == "none" else text.replace(",", " ").split()
    if unknown := [name for name in names if name not in PEERS]:
        raise WorkloadError(f"no peer is called {unknown[0]!r}; choose from {', '.join(PEERS)}, or none")
    return [name for name in PEERS if name in names]


def _report(table: Table, cases: Sequence[Case], style: box.Box | None) -> list[Heat]:
    """Prints the summary of these cases, and draws their plot."""
    from tuner import plots

    measured = heats(entry for case in cases for entry in table.entries.values() if entry.case == case.name)
    out.print(f"On {measured[0].any.device}.\n")
    _show(sections(measured), style)
    with writing(table.path.parent):
        plots.peers(measured).savefig(table.path.with_suffix(".png"), dpi=130)
        plots.peer_means(measured).savefig(table.path.with_name("means.png"), dpi=130)
    return measured


def _show(found: Sequence[Section], style: box.Box | None) -> None:
    for section in found:
        grid = Grid(*section.header, box=style, pad_edge=bool(style))
        for line in section.lines:
            grid.add_row(*(text.replace("|", "\\|") if style else text for text in line))
        out.print(f"{section.title}:")
        show(grid)
        if not style:
            out.print()


def _spare_cores() -> int:
    return max(CORES - 1, 1)
