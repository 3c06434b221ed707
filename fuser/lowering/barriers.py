"""Inserts a barrier wherever threads pass data, or reuse a buffer that others may still be reading."""

from collections.abc import Sequence
from dataclasses import replace

from fuser.lowering.nodes import Barrier, Call, For, Node, Routine, Storage, read, written

Pending = frozenset[tuple[Storage, bool]]
"""What has been touched since the last barrier, and whether by writing."""


def _touched(node: Node) -> Pending:
    uses = [(storage, True) for storage in written([node])] + [(storage, False) for storage in read([node])]
    return frozenset(use for use in uses if not use[0].private)


def _clashes(pending: Pending, touched: Pending) -> list[Storage]:
    """Global temporaries are written once, so only shared ones can be overwritten too early."""
    return [s for s, writes in touched if (s, not writes) in pending and not (writes and s.memory == "global")]


def _after(barrier: Barrier, pending: Pending) -> Pending:
    return frozenset(use for use in pending if use[0].across_blocks and barrier.level != "grid")


def _guarded(nodes: Sequence[Node], pending: Pending, fetched: Pending) -> tuple[tuple[Node, ...], Pending]:
    """`fetched` are the asynchronous writes, which count as made only when they have been awaited."""
    out: list[Node] = []
    for node in nodes:
        touched = _touched(node)
        if clashes := _clashes(pending, touched):
            out.append(barrier := Barrier("grid" if any(storage.across_blocks for storage in clashes) else "block"))
            pending = _after(barrier, pending)
        if isinstance(node, Barrier):
            pending = _after(node, pending)
        elif isinstance(node, Call) and node.name == "await_fetches":
            pending |= fetched
        elif isinstance(node, For) and touched:
            # The second walk sees what one iteration leaves for the next.
            body, left = _guarded(node.body, pending, fetched)
            body, pending = _guarded(body, pending | left, fetched)
            node = replace(node, body=body)
        else:
            pending |= touched
        out.append(node)
    return tuple(out), pending


def insert_barriers(routine: Routine) -> Routine:
    if not (passed := [storage for storage in written(routine.body) if not storage.private]):
        return routine
    fetched = frozenset((storage, True) for storage in passed if storage.ahead is not None)
    return replace(routine, body=_guarded(routine.body, frozenset(), fetched)[0])
