"""Index arithmetic in a normal form: a sum of atoms, each with a proved interval.

Division rounds down and a remainder is never negative, as in Python. Every rule here holds for all
values in the operands' intervals, so a bound that disappears has been proved.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import gcd

from fuser.ir import expr
from fuser.ir.dtypes import BOOL, INDEX

Terms = dict["expr.Expr", int]

_REMEMBERED = 4096
"""Answers kept. Each sum asks for its quotients again, which would take time exponential in their nesting."""


def const(value: int) -> expr.Expr:
    return expr.intern(value, expr.Const, value, INDEX)


def wrap(value: expr.Expr | int) -> expr.Expr:
    return value if isinstance(value, expr.Expr) else const(int(value))


def truth(value: bool) -> expr.Expr:
    return expr.intern((BOOL, value), expr.Const, value, BOOL)


def terms(x: expr.Expr) -> tuple[Terms, int]:
    """The factor of each atom, larger ones first, and the constant."""
    if type(x) is expr.Affine:
        return dict(zip(x.args, x.factors, strict=True)), x.offset
    return ({}, x.lo) if x.lo == x.hi else ({x: 1}, 0)


def _precedence(atom: expr.Expr) -> tuple[object, ...]:
    """Orders the atoms of a sum by what they are before by their age, which depends on what else was compiled."""
    if isinstance(atom, expr.Var):
        return [atom.serial], 0, "", atom.hi
    return sorted([var.serial for var in atom.free]), 1, getattr(atom, "name", ""), atom.hi, atom.lo, atom.serial


def _sum(parts: Terms, offset: int) -> expr.Expr:
    atoms = [atom for atom, k in parts.items() if k]
    if not atoms:
        return const(offset)
    if len(atoms) > 1:
        weights = {atom: -abs(parts[atom]) for atom in atoms}
        if len(set(weights.values())) < len(atoms):
            atoms.sort(key=_precedence)
        atoms.sort(key=weights.__getitem__)
    elif not offset and parts[atoms[0]] == 1:
        return atoms[0]
    key = tuple(atoms), tuple(map(parts.__getitem__, atoms)), offset
    return expr.intern(key, expr.Affine, *key)


def _gather(parts: Terms, x: expr.Expr, factor: int) -> int:
    """Adds factor·x to `parts`, and returns its constant."""
    if type(x) is expr.Affine:
        for atom, k in zip(x.args, x.factors, strict=True):
            parts[atom] = parts.get(atom, 0) + k * factor
        return x.offset * factor
    if x.lo == x.hi:
        return x.lo * factor
    parts[x] = parts.get(x, 0) + factor
    return 0


def _divisor(atom: expr.Expr, name: str) -> int:
    """c if the atom is x // c or x % c, as `name` says, for a constant c; otherwise 0."""
    if type(atom) is expr.Op and atom.name == name and type(atom.args[1]) is expr.Const:
        return atom.args[1].value
    return 0


def _without_remainder(parts: Terms, atom: expr.Expr) -> tuple[Terms, int]:
    """The sum with the atom x % c spelled x − c·(x // c), and the constant that this adds."""
    x, c = atom.args[0], atom.args[1].lo
    spelled = dict(parts)
    k = spelled.pop(atom)
    offset = _gather(spelled, x, k) + _gather(spelled, floordiv(x, c), -k * c)
    return {a: f for a, f in spelled.items() if f}, offset


def _with_next_digit(parts: Terms, atom: expr.Expr) -> tuple[Terms, int]:
    """The sum with x // c % m · c + x % c spelled x % (c·m), for the atom x % c; and the constant that this adds."""
    x, c = atom.args[0], atom.args[1].lo
    for other, k in parts.items():
        if (m := _divisor(other, "remainder")) and k == parts[atom] * c and mod(floordiv(x, c), m) is other:
            joined = {a: f for a, f in parts.items() if a is not atom and a is not other}
            return joined, _gather(joined, mod(x, c * m), parts[atom])
    return parts, 0


def _compounds(parts: Terms) -> int:
    return list(map(type, parts)).count(expr.Op)


def linear(parts: Iterable[tuple[expr.Expr, int]], offset: int = 0) -> expr.Expr:
    """Σ x·k + offset, with x // c · c + x % c folded to x."""
    total: Terms = {}
    for x, k in parts:
        offset += _gather(total, x, k)
    if not all(total.values()):
        total = {atom: k for atom, k in total.items() if k}
    while (count := _compounds(total)) > 1:
        for atom in total:
            if _divisor(atom, "remainder"):
                spelled, extra = _without_remainder(total, atom)
                cancels = not any(type(a) is expr.Op and a in spelled for a in terms(floordiv(*atom.args))[0])
                if not cancels:
                    spelled, extra = _with_next_digit(total, atom)
                if _compounds(spelled) < count:
                    total, offset = spelled, offset + extra
                    break
        else:
            break
    return _sum(total, offset)


def add(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    return a if b.lo == b.hi == 0 and a.lo != a.hi else linear(((a, 1), (b, 1)))


def subtract(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    return linear(((a, 1), (b, -1)))


def multiply(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    if b.lo == b.hi == 1 and a.lo != a.hi:
        return a
    if a.lo == a.hi or b.lo == b.hi:
        return linear([(a, b.lo) if b.lo == b.hi else (b, a.lo)])
    (left, p), (right, q) = terms(a), terms(b)
    products = [(_product(x, y), j * k) for x, j in left.items() for y, k in right.items()]
    return linear([*products, (a, q), (b, p)], -p * q)


def _product(x: expr.Expr, y: expr.Expr) -> expr.Expr:
    corners = [i * j for i in (x.lo, x.hi) for j in (y.lo, y.hi)]
    return expr.node("multiply", tuple(sorted((x, y), key=_precedence)), INDEX, min(corners), max(corners))


def _digits(x: expr.Expr, modulus: int) -> Iterator[tuple[int, expr.Expr, expr.Expr]]:
    """Ways to write x as g·high + low with 0 ≤ low < g, where g > 1 divides `modulus` (0 allows any g)."""
    parts, offset = terms(x)
    items, g = list(parts.items()), modulus
    for count, (_, k) in enumerate(items, 1):
        g = gcd(g, k)
        if g == 1:
            return
        rest = items[count:]
        lo = offset + sum(f * (atom.lo if f > 0 else atom.hi) for atom, f in rest)
        hi = offset + sum(f * (atom.hi if f > 0 else atom.lo) for atom, f in rest)
        if (carry := lo // g) == hi // g:
            yield g, _sum({atom: f // g for atom, f in items[:count]}, carry), _sum(dict(rest), offset - carry * g)


def _multiples(x: expr.Expr, c: int) -> tuple[expr.Expr, expr.Expr]:
    """q and r with x = c·q + r, where no term of r is a multiple of c."""
    parts, offset = terms(x)
    whole = _sum({atom: k // c for atom, k in parts.items() if k % c == 0}, offset // c)
    return whole, _sum({atom: k for atom, k in parts.items() if k % c}, offset % c)


def _as_narrow(new: expr.Expr, *old: expr.Expr) -> bool:
    """Whether `new` fits a type that the others need anyway. Scaling without this check would overflow."""
    bits = 31 if all(max(x.hi, -x.lo) < 2**31 for x in old) else 62
    return max(new.hi, -new.lo) < 2**bits


def _scaled_up(x: expr.Expr, sign: int) -> tuple[expr.Expr, int] | None:
    """If x's only quotient is the term sign·(y // d): z and d such that x = z // d, unless z needs more bits."""
    parts, offset = terms(x)
    quotients = [atom for atom in parts if _divisor(atom, "floor_divide")]
    if len(quotients) != 1 or parts.pop(quotients[0]) != sign:
        return None
    y, d = quotients[0].args[0], quotients[0].args[1].lo
    z = linear(((y, sign), (_sum(parts, offset), d)), 0 if sign > 0 else d - 1)
    return (z, d) if _as_narrow(z, x, y) else None


def _positive(by: expr.Expr | int) -> expr.Expr:
    if (divisor := wrap(by)).hi < 1:
        raise ValueError(f"an index can be divided only by a positive number, not by {divisor}")
    return divisor


def floordiv(x: expr.Expr, by: expr.Expr | int) -> expr.Expr:
    """x // by, for a positive divisor."""
    return _floordiv(x, _positive(by))


@lru_cache(maxsize=_REMEMBERED)
def _floordiv(x: expr.Expr, c: expr.Expr) -> expr.Expr:
    if c.lo != c.hi:
        corners = [i // j for i in (x.lo, x.hi) for j in (c.lo, c.hi)]
        bounds = min(corners), max(corners)
        return const(bounds[0]) if bounds[0] == bounds[1] else expr.node("floor_divide", (x, c), INDEX, *bounds)
    if c.lo == 1:
        return x
    whole, rest = _multiples(x, c.lo)
    return add(whole, _quotient(rest, c.lo))


def _quotient(x: expr.Expr, c: int) -> expr.Expr:
    if x.lo // c == x.hi // c:
        return const(x.lo // c)
    for g, high, _ in _digits(x, c):
        return floordiv(high, c // g)
    if nested := _scaled_up(x, 1):
        return floordiv(nested[0], nested[1] * c)
    if (m := _divisor(x, "remainder")) and m % c == 0:
        return mod(floordiv(x.args[0], c), m // c)
    return expr.node("floor_divide", (x, const(c)), INDEX, x.lo // c, x.hi // c)


def mod(x: expr.Expr, by: expr.Expr | int) -> expr.Expr:
    """x % by, for a positive divisor."""
    return _mod(x, _positive(by))


@lru_cache(maxsize=_REMEMBERED)
def _mod(x: expr.Expr, divisor: expr.Expr) -> expr.Expr:
    if divisor.lo != divisor.hi:
        return x if 0 <= x.lo <= x.hi < divisor.lo else _remainder(x, divisor)
    c = divisor.lo
    rest = _multiples(x, c)[1]
    if rest.lo // c == rest.hi // c:
        return linear([(rest, 1)], -(rest.lo // c) * c)
    for g, high, low in _digits(rest, c):
        return linear(((mod(high, c // g), g), (low, 1)))
    parts, offset = terms(rest)
    for atom, k in parts.items():
        if (m := _divisor(atom, "remainder")) and k * m % c == 0:
            plain = linear([(a.args[0] if a is atom else a, f) for a, f in parts.items()], offset)
            if _as_narrow(plain, rest, atom.args[0]):
                return mod(plain, c)
    return _remainder(rest, const(c))


def _remainder(x: expr.Expr, by: expr.Expr) -> expr.Expr:
    return expr.node("remainder", (x, by), INDEX, 0, by.hi - 1)


def ceildiv(x: expr.Expr, c: int) -> expr.Expr:
    return floordiv(linear([(x, 1)], c - 1), c)


def less(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    """a < b, in the form sum < constant, with the digits that cannot decide it dropped."""
    if a.hi < b.lo or a.lo >= b.hi:
        return truth(a.hi < b.lo)
    gap = subtract(a, b)
    if gap.hi < 0 or gap.lo >= 0:
        return truth(gap.hi < 0)
    for _, high, _ in _digits(gap, 0):
        return less(high, const(0))
    if nested := _scaled_up(gap, 1) or _scaled_up(gap, -1):
        return less(nested[0], const(0))
    parts, offset = terms(gap)
    return expr.node("less", (_sum(parts, 0), const(-offset)), BOOL)


def minimum(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    gap = subtract(a, b)
    if gap.hi <= 0 or gap.lo >= 0:
        return a if gap.hi <= 0 else b
    return expr.node("minimum", (a, b), INDEX, min(a.lo, b.lo), min(a.hi, b.hi))


def maximum(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    gap = subtract(a, b)
    if gap.hi <= 0 or gap.lo >= 0:
        return b if gap.hi <= 0 else a
    return expr.node("maximum", (a, b), INDEX, max(a.lo, b.lo), max(a.hi, b.hi))


def xor(a: expr.Expr, b: expr.Expr) -> expr.Expr:
    """a ^ b, for indices that are not negative."""
    if a.hi == 0 or b.hi == 0:
        return add(a, b)
    if a.lo == a.hi and b.lo == b.hi:
        return const(a.lo ^ b.lo)
    return expr.node("bitwise_xor", (a, b), INDEX, 0, (1 << max(a.hi, b.hi).bit_length()) - 1)


def shifted(a: expr.Expr, by: expr.Expr) -> expr.Expr:
    """a << by, for indices that are not negative."""
    return linear([(a, 1 << by.lo)]) if by.lo == by.hi else expr.node("left_shift", (a, by), INDEX, a.lo, a.hi << by.hi)


def residue(x: expr.Expr, modulus: int) -> tuple[int, int]:
    """The largest divisor g of `modulus` for which x % g is proved constant, and that constant."""
    parts, offset = terms(x)
    best = gcd(modulus, *parts.values()), offset
    for atom in parts:
        if _divisor(atom, "remainder"):
            spelled, extra = _without_remainder(parts, atom)
            best = max(best, (gcd(modulus, *spelled.values()), offset + extra), key=lambda found: found[0])
    return best[0], best[1] % best[0]


@lru_cache(maxsize=_REMEMBERED)
def stride(x: expr.Expr, var: expr.Var) -> int | None:
    """How much x grows when `var` grows by one, or None if that varies."""
    if var not in x.free:
        return 0
    parts, _ = terms(x)
    return None if any(atom is not var and var in atom.free for atom in parts) else parts.get(var, 0)


def product(sizes: Iterable[expr.Expr | int]) -> expr.Expr:
    total = const(1)
    for size in sizes:
        total = multiply(total, wrap(size))
    return total


def ravel(indices: Sequence[expr.Expr], shape: Sequence[expr.Expr | int]) -> expr.Expr:
    """The position of an element in C order."""
    flat = const(0)
    for at, size in zip(indices, shape, strict=True):
        flat = add(multiply(flat, wrap(size)), at)
    return flat


def unravel(flat: expr.Expr, shape: Sequence[expr.Expr | int]) -> tuple[expr.Expr, ...]:
    """The inverse of `ravel`. A position out of range shows in the first index."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(mod(flat, size))
        flat = floordiv(flat, size)
    return (flat, *reversed(indices)) if shape else ()


def within(indices: Sequence[expr.Expr], shape: Sequence[expr.Expr | int]) -> tuple[expr.Expr, ...]:
    """The conditions for lying inside `shape` that intervals do not prove."""
    bounds = [less(const(-1), at) for at in indices]
    bounds += [less(at, wrap(size)) for at, size in zip(indices, shape, strict=True)]
    return tuple(bound for bound in dict.fromkeys(bounds) if bound is not truth(True))
