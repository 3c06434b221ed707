"""Rewriting and evaluating expressions, without recursion and once per shared node."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fuser.ir.expr import Affine, Const, Expr, Load, Op, Var, ordered, walk
from fuser.ir.ops import OPS
from fuser.ir.scalar import rebuild

Rewrite = Callable[[Expr], Expr]


def rewriter(rule: Rewrite) -> Rewrite:
    """Applies `rule` to every node, operands first. The function remembers its work from one call to the next."""
    done: dict[Expr, Expr] = {}

    def apply(root: Expr) -> Expr:
        if root not in done:
            for e in walk(root, skip=done):
                if not e.args or (args := tuple(map(done.__getitem__, e.args))) == e.args:
                    done[e] = rule(e)
                    continue
                new = rebuild(e, args)
                # A node that simplifies to something inside it, as where(c, a, a) does, has had its turn.
                inside = new in args or (type(new) is not type(e) and isinstance(new, (Load, Var)))
                done[e] = new if inside else rule(new)
        return done[root]

    return apply


def substituter(values: Mapping[Any, Expr]) -> Rewrite:
    """Replaces variables, all at once, and skips what does not depend on them."""
    done: dict[Expr, Expr] = {var: value for var, value in values.items() if var is not value}
    changed = frozenset(done)

    def pending(e: Expr) -> list[Expr]:
        return [arg for arg in e.args if arg not in done and not changed.isdisjoint(arg.free)]

    def apply(root: Expr) -> Expr:
        if root not in done and not changed.isdisjoint(root.free):
            for e in ordered([root], pending):
                done[e] = rebuild(e, tuple(map(done.get, e.args, e.args)))
        return done.get(root, root)

    return apply


def load_replacer(rule: Callable[[Load], Expr]) -> Rewrite:
    return rewriter(lambda e: rule(e) if type(e) is Load else e)


def evaluate(root: Expr, values: Mapping[Any, Any]) -> Any:
    """An index or a condition, on integers or arrays of them. A variable left open takes its lowest value."""
    known: dict[Expr, Any] = {}
    for e in walk(root):
        args = [known[arg] for arg in e.args]
        match e:
            case Const(value):
                known[e] = value
            case Affine():
                known[e] = sum(arg * k for arg, k in zip(args, e.factors, strict=True)) + e.offset
            case Op("where"):
                known[e] = np.where(*args)
            case Op(name) if name != "cast" and (ufunc := OPS[name].ufunc) and e.args[0].dtype.kind in "Ob":
                known[e] = ufunc(*args)
            case Var():
                known[e] = values.get(e, e.lo)
            case _:
                known[e] = 0
    return known[root]
