"""What a benchmark's rows add up to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from tuner.bench.peers import PEERS
from tuner.bench.table import DEFAULT, OURS, TUNED, Entry

BEST_PEER = "best peer"
MARGIN = 0.03
MARGIN_US = 0.3
"""fuser loses a case if it is behind by more than both."""


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    lines: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Heat:
    """One case's rows, by contender."""

    entries: dict[str, Entry]

    @property
    def any(self) -> Entry:
        return next(iter(self.entries.values()))

    def timed(self, contender: str) -> Entry | None:
        """Its row, if that is verified and has a time."""
        rivals = PEERS if contender == BEST_PEER else [contender]
        entries = [entry for name, entry in self.entries.items() if name in rivals and entry.over_floor]
        return min(entries, key=lambda entry: entry.time_us or 0.0, default=None)

    @property
    def ours(self) -> Entry | None:
        return self.timed(TUNED) or self.timed(DEFAULT)


def heats(entries: Iterable[Entry]) -> list[Heat]:
    by_case: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        by_case[entry.case][entry.contender] = entry
    return [Heat(rows) for rows in by_case.values()]


def contenders(cases: Sequence[Heat]) -> list[str]:
    return [name for name in (*OURS, *PEERS) if any(name in heat.entries for heat in cases)]


def grouped(cases: Sequence[Heat]) -> dict[str, Sequence[Heat]]:
    """What means are taken over, by title."""
    hard = [heat for heat in cases if heat.any.hard]
    return {f"all {len(cases)} cases": cases} | ({f"the {len(hard)} hard ones": hard} if hard else {})


def sections(cases: Sequence[Heat]) -> list[Section]:
    """Those that have something to say."""
    return [section for section in (_means(cases), _losses(cases), _memory(cases), _gaps(cases)) if section.lines]


def _means(cases: Sequence[Heat]) -> Section:
    groups, names = grouped(cases), contenders(cases)
    lines = [
        [name, *(_mean(group, name) for group in groups.values())]
        for name in [*names, *[BEST_PEER] * any(name in PEERS for name in names)]
    ]
    return Section("Time over the floor, geometric mean", ["contender", *groups], lines)


def _mean(cases: Sequence[Heat], contender: str) -> str:
    ratios = [entry.over_floor for heat in cases if (entry := heat.timed(contender)) and entry.over_floor]
    if not ratios:
        return "-"
    return f"{geometric_mean(ratios):.3f}" + (f" (of {len(ratios)})" if len(ratios) < len(cases) else "")


def _losses(cases: Sequence[Heat]) -> Section:
    losses, compared = [], 0
    for heat in cases:
        if (ours := heat.ours) and (peer := heat.timed(BEST_PEER)) and ours.time_us and peer.time_us:
            compared += 1
            if ours.time_us - peer.time_us > max(MARGIN * peer.time_us, MARGIN_US):
                times = ours.contender, f"{ours.time_us:.2f}", peer.contender, f"{peer.time_us:.2f}"
                behind = ours.time_us / peer.time_us - 1
                losses.append((behind, [ours.case, *times, f"{behind:.1%}"]))
    return Section(
        f"More than {MARGIN:.0%} and {MARGIN_US} µs behind the best peer: {len(losses)} of {compared} cases compared",
        ["case", "ours", "µs", "peer", "µs", "behind"],
        [line for _, line in sorted(losses, reverse=True)] or [["none"]] * bool(compared),
    )


def _memory(cases: Sequence[Heat]) -> Section:
    shares = [
        (entry.extra_bytes / (entry.read_bytes + entry.written_bytes), entry)
        for heat in cases
        if (entry := heat.ours) and entry.extra_bytes
    ]
    largest = sorted(shares, key=lambda pair: -pair[0])[:3]
    lines = [[entry.case, f"{entry.extra_bytes:,}", f"{share:.2%}"] for share, entry in largest]
    title = f"fuser takes extra device memory in {len(shares)} of {len(cases)} cases; the most"
    return Section(title, ["case", "bytes", "of the bytes moved"], lines)


def _gaps(cases: Sequence[Heat]) -> Section:
    """Rows that do not count, and rows that an interrupted run has yet to write."""
    gaps: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name in contenders(cases):
        for heat in cases:
            if not (entry := heat.entries.get(name)):
                gaps[name, "not run", ""].append(heat.any.case)
            elif not entry.counts:
                took = f"; it took {entry.time_us:.2f} µs" if entry.time_us else ""
                gaps[name, entry.status, entry.cause[:160] + took].append(entry.case)
    lines = [
        [name, status, found[0] + (f" and {len(found) - 1} more" if found[1:] else ""), cause]
        for (name, status, cause), found in gaps.items()
    ]
    return Section("Left out of these figures", ["contender", "status", "cases", "cause"], lines)
