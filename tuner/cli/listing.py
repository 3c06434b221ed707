"""`tuner workloads`"""

from rich.table import Table

from tuner.cli.console import out, show
from workloads import EXTRA, SUITE, WORKLOADS, shape_text


def run() -> None:
    table = Table("workload", "family", "shape", "dtype", "in", "shape without a GPU", box=None, pad_edge=False)
    for label, workload in WORKLOADS.items():
        for case in (case for case in (*SUITE, *EXTRA) if case.definition is workload):
            groups = "suite, hard" if case.hard else "suite" if case in SUITE else ""
            table.add_row(
                label, case.family, shape_text(case.shape), case.dtype.name, groups, shape_text(workload.small)
            )
    show(table)
    out.print("\nSelect by workload (softmax-ax1), program (softmax), family (norm), 'suite' or 'hard'.")
