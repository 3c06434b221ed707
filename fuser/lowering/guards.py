"""Turns masks into `If`s, shared between neighbours and moved out of the loops that they do not depend on."""

from collections.abc import Sequence
from dataclasses import replace

from fuser.ir import index
from fuser.ir.expr import Expr, loads
from fuser.lowering.nodes import TRUE, Assign, Call, Declare, For, If, Node, Routine


def _under(mask: Sequence[Expr], body: Sequence[Node], otherwise: Sequence[Node] = ()) -> list[Node]:
    bounds = tuple(bound for bound in dict.fromkeys(mask) if bound is not TRUE)
    if index.truth(False) in bounds:
        return list(otherwise)
    return [If(bounds, tuple(body), tuple(otherwise))] if bounds else list(body)


def _factored(body: Sequence[Node], loop: Expr | None = None) -> tuple[list[Expr], list[Node]]:
    """The bounds that all of the body stands under, and the body without them."""
    acting = [node for node in body if not isinstance(node, Declare)]
    masks = [node.mask if isinstance(node, If) and not node.otherwise else () for node in acting] or [()]
    common = [b for b in masks[0] if loop not in b.free and all(b in mask for mask in masks) and not loads(b)]
    if not common:
        return [], list(body)
    inner = (_under([b for b in n.mask if b not in common], n.body) if isinstance(n, If) else [n] for n in body)
    return common, [node for nodes in inner for node in nodes]


def _guarded(nodes: Sequence[Node]) -> list[Node]:
    out: list[Node] = []
    for node in nodes:
        match node:
            case Assign() | Call() if node.mask:
                made = _under(node.mask, [replace(node, mask=())])
            case For(loop, body):
                common, inner = _factored(_guarded(body), loop)
                made = _under(common, [replace(node, body=tuple(inner))]) if inner else []
            case If(mask, body, otherwise):
                made = _under(mask, _guarded(body), _guarded(otherwise))
            case _:
                made = [node]
        for new in made:
            last = out[-1] if out else None
            plain = isinstance(new, If) and isinstance(last, If) and not new.otherwise and not last.otherwise
            if plain and isinstance(new, If) and isinstance(last, If) and new.mask == last.mask:
                out[-1] = If(new.mask, last.body + new.body)
            else:
                out.append(new)
    return out


def place_guards(routine: Routine) -> Routine:
    return replace(routine, body=tuple(_guarded(routine.body)))
