"""Every workload, by its label."""

from workloads import backward, movement, normalizations, pointwise, reductions, scans, training, transposes
from workloads.case import Workload

WORKLOADS: dict[str, Workload] = {
    workload.label: workload
    for module in (pointwise, reductions, normalizations, backward, transposes, scans, movement, training)
    for workload in module.WORKLOADS
}
