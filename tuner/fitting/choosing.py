"""Which recorded kernels a user's names mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tuner.fitting.records import Labels, case_of
from tuner.tables.views import program, unnumbered
from workloads import Case, find, select

Names = str | Case | Sequence[str | Case]


@dataclass
class Chosen:
    labels: set[Labels] = field(default_factory=set)
    """Of the recorded kernels that are meant."""
    cases: dict[Labels, Case] = field(default_factory=dict)
    """Those that were named as cases, be they recorded or not."""

    @property
    def missing(self) -> list[Labels]:
        recorded = set(map(case_of, self.labels))
        return [labels for labels in self.cases if labels not in recorded]

    def case(self, labels: Labels) -> Case | None:
        """None for a user's function that was not named with its file."""
        return self.cases.get(case_of(labels)) or find(*labels)


def choose(names: Names, families: Mapping[Labels, str]) -> Chosen:
    """`families` has every recorded kernel. A workload, program or family that is among them means all its kernels.
    Any other name means the cases that `tuner sweep` would take it for."""
    chosen = Chosen()
    for name in [names] if isinstance(names, str | Case) else names:
        if found := [x for x, family in families.items() if name in (x[0], unnumbered(x[0]), program(x[0]), family)]:
            chosen.labels.update(found)
            continue
        for case in [name] if isinstance(name, Case) else select([name]):
            chosen.cases[case.workload, case.shape_label, case.dtype_label] = case
    chosen.labels.update(labels for labels in families if case_of(labels) in chosen.cases)
    return chosen
