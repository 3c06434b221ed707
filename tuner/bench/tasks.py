"""What is left to measure of each case."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256

from fuser import __version__
from fuser.graph.nodes import Constant, Input
from fuser.heuristics.choice import untuned
from fuser.plan import Plan
from fuser.planner import make_plan
from fuser.runtime import Backend
from fuser.runtime.steps import tensors_of
from fuser.schedulers import Params
from tuner.bench.peers import PEERS, library_version
from tuner.bench.table import DEFAULT, TUNED, Entry, Status, Table
from tuner.errors import TableError, reason
from tuner.jobs import KernelTarget, job_of
from tuner.standings import Standing
from tuner.tables.reader import Record
from tuner.tables.rows import parameter_numbers
from workloads import Case


@dataclass(frozen=True)
class Task:
    case: Case
    entries: Sequence[Entry]
    """One to fill in for each contender, fuser's first."""
    params: dict[str, list[Params]] = field(default_factory=dict)
    """Of each of fuser's contenders, for each kernel."""

    @property
    def moved_bytes(self) -> int:
        return self.entries[0].read_bytes + self.entries[0].written_bytes


def task_of(case: Case, peers: Sequence[str], backend: Backend, record: Record | None, table: Table) -> Task | None:
    """None if the table has it all. Contenders that cannot run get their row here."""
    blank = Entry(
        case=case.name,
        family=case.family,
        hard=case.hard,
        contender="",
        read_bytes=case.read_bytes,
        written_bytes=case.written_bytes,
        device=backend.device.name,
    )
    entries, params = [], {}
    for contender in (DEFAULT, TUNED):
        entry = replace(blank, contender=contender, version=__version__)
        try:
            targets = job_of(case, backend).targets()
            params[contender] = [
                untuned(t.fusion, backend.device)[0] if contender == DEFAULT else _winner(t, record) for t in targets
            ]
            entries.append(_described(entry, plan_of(case, backend, contender, params[contender])))
        except Exception as error:  # one case that the compiler cannot plan must not cost the others their turn
            status = Status.UNAVAILABLE if isinstance(error, TableError) else Status.FAILED
            entries.append(replace(entry, status=status, cause=reason(error)))
    for peer in peers:
        version = library_version(PEERS[peer].library, backend)
        entry = replace(blank, contender=peer, version=version or "")
        missing = replace(entry, status=Status.UNAVAILABLE, cause=f"{PEERS[peer].library} is not installed")
        entries.append(entry if version else missing)
    open_entries = [entry for entry in entries if not _settled(entry, table.entries.get((case.name, entry.contender)))]
    for entry in open_entries:
        if entry.cause:
            table.append(entry)
    wanted = [entry for entry in open_entries if not entry.cause]
    return Task(case, wanted, params) if wanted else None


def plan_of(case: Case, backend: Backend, contender: str, params: Sequence[Params]) -> Plan:
    """As a user gets it: a default kernel may serve many shapes, and a tuned one is built for its own."""
    plan = job_of(case, backend).plan
    if contender == DEFAULT:
        return make_plan(plan.program, plan.device, dict(enumerate(params)))
    for number, winner in enumerate(params):
        plan = plan.with_params(number, winner)
    return plan


def extra_bytes(plan: Plan) -> int:
    """Of all that a call allocates besides its results."""
    made = {tensor for step in plan.steps for tensor in tensors_of(step) if not isinstance(tensor, Input | Constant)}
    temporaries = sum(tensor.nbytes for tensor in made.difference(plan.outputs))
    return temporaries + sum(sum(step.kernel.scratch) for step in plan.kernels)


def _winner(target: KernelTarget, record: Record | None) -> Params:
    row = Standing(record.rows(**target.identity)).winner if record else None
    values = parameter_numbers(row.params) if row else {}
    if values.keys() != target.default.values().keys():
        raise TableError("the tables have no winner for it; run `tuner sweep`, or give their folder with --tables")
    return replace(target.default, **values)


def _described(entry: Entry, plan: Plan) -> Entry:
    return replace(
        entry,
        extra_bytes=extra_bytes(plan),
        params="; ".join(f"{step.params.scheduler} {step.params}" for step in plan.kernels),
        code=sha256(repr([step.kernel for step in plan.kernels]).encode()).hexdigest()[:12],
    )


def _settled(entry: Entry, recorded: Entry | None) -> bool:
    """A verdict stands while the code is the same, and also if the peer has been removed since."""
    if not recorded or recorded.status in (Status.FAILED, Status.UNAVAILABLE):
        return recorded == entry
    return entry.code == recorded.code and entry.version in (recorded.version, "")
