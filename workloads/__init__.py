"""NumPy programs and the shapes that they are tuned on."""

from workloads.case import Case, Workload, WorkloadError, shape_text
from workloads.registry import WORKLOADS
from workloads.selection import select
from workloads.suite import EXTRA, SMALL, SUITE

__all__ = ["EXTRA", "SMALL", "SUITE", "WORKLOADS", "Case", "Workload", "WorkloadError", "select", "shape_text"]
