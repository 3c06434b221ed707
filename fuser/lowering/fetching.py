"""Asynchronous copies: starting them some iterations early, and waiting for them as late as possible."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuser.ir import index
from fuser.ir.expr import Expr
from fuser.ir.rewrite import substituter
from fuser.loops.nodes import Loop
from fuser.lowering.nodes import Call, For, Node, Routine, Storage, map_assigns, nested, read, rewritten, written


def _ahead(node: Node) -> int | None:
    """For a subtree that only fills one asynchronous buffer, how early it does."""
    targets = list(written([node]))
    return targets[0].ahead if len(targets) == 1 else None


def _at(node: Node, loop: Loop, iteration: Expr) -> tuple[Node, ...]:
    rewrite, bounds = substituter({loop: iteration}), index.within([iteration], [loop.extent])
    return map_assigns([node], lambda assign: rewritten(assign, rewrite, *bounds))


def _pipelined(node: For, copies: dict[Node, int]) -> Iterator[Node]:
    """for s: copy(s); use(s)  →  copy(0 … k − 1); for s: copy(s + k); wait for all but k; use(s)"""
    most, early = max(copies.values()), Loop("early", max(copies.values()))
    first = [new for copy, ahead in copies.items() for new in _at(copy, node.loop, early + (ahead - most))]
    yield from nested([early], [*first, Call("commit_fetches")])
    later = [new for copy, ahead in copies.items() for new in _at(copy, node.loop, node.loop + ahead)]
    wait = [Call("commit_fetches"), Call("await_fetches", constants=(min(copies.values()),))]
    yield replace(node, body=(*later, *wait, *_expanded([n for n in node.body if n not in copies])))


def _expanded(nodes: Sequence[Node]) -> Iterator[Node]:
    flying: dict[Storage, None] = {}
    for node in nodes:
        if flying and not flying.keys().isdisjoint(read([node])):
            yield from (Call("commit_fetches"), Call("await_fetches", constants=(0,)))
            flying = {}
        if _ahead(node) == 0:
            flying |= written([node])
            yield node
        elif not isinstance(node, For):
            yield node
        elif copies := {child: ahead for child in node.body if (ahead := _ahead(child))}:
            yield from _pipelined(node, copies)
        else:
            yield replace(node, body=tuple(_expanded(node.body)))


def expand_fetches(routine: Routine) -> Routine:
    return replace(routine, body=tuple(_expanded(routine.body)))
