"""Expressions as people read them in a printed nest or an error."""

from collections.abc import Callable, Mapping, Sequence

from fuser.ir.expr import Affine, Const, Expr, Load, Op, Var, ordered

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
_LONGEST = 2_000


def affine_text(
    operands: Sequence[str], factors: Sequence[int], offset: int, number: Callable[[int], str] = str
) -> str:
    """a * 4 - b + 1, positive terms first."""
    signed = [
        (k, text if abs(k) == 1 else f"{text} * {number(abs(k))}") for text, k in zip(operands, factors, strict=True)
    ]
    signed += [(offset, number(abs(offset)))] if offset else []
    signed.sort(key=lambda term: term[0] < 0)
    joined = "".join(f" {'-' if k < 0 else '+'} {text}" for k, text in signed)
    return joined[3:] if signed[0][0] > 0 else "-" + joined[3:]


def show(root: Expr, names: Mapping[Expr, str] | None = None) -> str:
    """Subexpressions in `names` are shown by name."""
    named = names or {}
    text: dict[Expr, str] = {}

    def nested(e: Expr) -> str:
        compound = type(e) is Affine or (type(e) is Op and e.name in _INFIX)
        return f"({text[e]})" if compound and e not in named else text[e]

    for e in ordered([root], lambda e: () if e in named else e.args):
        match e:
            case _ if e in named:
                shown = named[e]
            case Const(value):
                shown = repr(value)
            case Var():
                shown = e.name
            case Affine():
                shown = affine_text([nested(arg) for arg in e.args], e.factors, e.offset)
            case Load(source, args):
                shown = f"{source.name}[{', '.join(text[arg] for arg in args)}]"
            case Op(name, (a, b)) if name in _INFIX:
                shown = f"{nested(a)} {_INFIX[name]} {nested(b)}"
            case Op(name, args):
                called = e.dtype.name.replace("object", "index") if name == "cast" else name
                shown = f"{called}({', '.join(text[arg] for arg in args)})"
        text[e] = shown if len(shown) <= _LONGEST else shown[:_LONGEST] + "…"
    return text[root]
