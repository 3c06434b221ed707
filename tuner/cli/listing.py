"""`tuner workloads`"""

from rich.table import Table

from tuner.cli.console import out, show
from workloads import EXTRA, SUITE, UNSEEN, WORKLOADS, shape_text


def run() -> None:
    table = Table("workload", "family", "shape", "dtype", "in", "shape without a GPU", box=None, pad_edge=False)
    known = [case for workload in WORKLOADS.values() for case in (*SUITE, *EXTRA) if case.definition is workload]
    for case in (*known, *UNSEEN):
        groups = "suite, hard" if case.hard else "suite" if case in SUITE else "unseen" if case in UNSEEN else ""
        small = shape_text(case.definition.small)
        table.add_row(case.workload, case.family, shape_text(case.shape), case.dtype.name, groups, small)
    show(table)
    out.print("\nSelect by workload (softmax-ax1), program (softmax), family (norm), 'suite', 'hard' or 'unseen'.")
