"""NumPy programs and the shapes that they are tuned on."""

from workloads.case import Case, Workload, WorkloadError, shape_text
from workloads.registry import WORKLOADS
from workloads.selection import select
from workloads.suite import EXTRA, SMALL, SUITE
from workloads.unseen import UNSEEN

__all__ = [
    "EXTRA",
    "SMALL",
    "SUITE",
    "UNSEEN",
    "WORKLOADS",
    "Case",
    "Workload",
    "WorkloadError",
    "select",
    "shape_text",
]
