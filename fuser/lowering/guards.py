"""Turns masks into `If`s, shared between neighbours and moved out of the loops that they do not depend on."""

from collections.abc import Sequence
from dataclasses import replace

from fuser.ir import index
from fuser.ir.dtypes import INDEX
from fuser.ir.expr import Expr, Op, loads
from fuser.loops.nodes import Loop
from fuser.lowering.nodes import TRUE, Assign, Call, Declare, For, If, Node, Routine


def _under(mask: Sequence[Expr], body: Sequence[Node], otherwise: Sequence[Node] = ()) -> list[Node]:
    bounds = tuple(bound for bound in dict.fromkeys(mask) if bound is not TRUE)
    if index.truth(False) in bounds:
        return list(otherwise)
    # A bound that reads memory, as a gather's does, may rely on the others for its own safety.
    reading = [bound for bound in bounds if loads(bound)]
    if reading and len(reading) < len(bounds):
        return _under([bound for bound in bounds if bound not in reading], _under(reading, body, otherwise), otherwise)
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


def _evident(bound: Expr, unrolled: Sequence[Loop]) -> Expr:
    """Adds the iterations of an unrolled loop for which the bound is proved, which the C++ compiler may not see."""
    if type(bound) is not Op or bound.name != "less" or bound.args[0].dtype is not INDEX:
        return bound
    (left, right), factors = bound.args, index.terms(bound.args[0])[0]
    for loop in (loop for loop in unrolled if loop in factors):
        sure = loop * factors[loop] + (left - loop * factors[loop]).hi < right
        if sure is not index.truth(False):
            return sure | bound
    return bound


def _guarded(nodes: Sequence[Node], unrolled: tuple[Loop, ...] = ()) -> list[Node]:
    out: list[Node] = []
    for node in nodes:
        match node:
            case Assign() | Call() if node.mask:
                made = _under([_evident(bound, unrolled) for bound in node.mask], [replace(node, mask=())])
            case For(loop, body, mark):
                common, inner = _factored(_guarded(body, (*unrolled, loop) if mark else unrolled), loop)
                made = _under(common, [replace(node, body=tuple(inner))]) if inner else []
            case If(mask, body, otherwise):
                made = _under(
                    [_evident(b, unrolled) for b in mask], _guarded(body, unrolled), _guarded(otherwise, unrolled)
                )
            case _:
                made = [node]
        for new in made:
            match out[-1] if out else None, new:
                case If(mask, first, ()), If(same, second, ()) if mask == same:
                    out[-1] = If(mask, first + second)
                case _:
                    out.append(new)
    return out


def place_guards(routine: Routine) -> Routine:
    return replace(routine, body=tuple(_guarded(routine.body)))
