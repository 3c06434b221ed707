"""The tree between two passes of lowering, as text."""

from collections.abc import Iterator, Sequence

from fuser.ir.expr import Expr, Load, load
from fuser.ir.rewrite import load_replacer
from fuser.ir.text import show
from fuser.loops.marking import mark_text
from fuser.loops.text import indented, quoted
from fuser.lowering.nodes import TRUE, Accumulate, Assign, Barrier, Call, Declare, For, If, Node, Routine, Storage


def _element(access: Load) -> Expr:
    """The position, and then the guard if there is one."""
    storage = access.source
    named = Storage(quoted(storage.name), storage.dtype, storage.memory, storage.size)
    return load(named, (arg for arg in access.args if arg is not TRUE))


def _listed(values: Sequence[Expr | Storage], between: str = ", ") -> str:
    rewrite = load_replacer(_element)
    return between.join(quoted(x.name) if isinstance(x, Storage) else show(rewrite(x)) for x in values)


def _masked(mask: Sequence[Expr], line: str) -> list[str]:
    return indented(f"if {_listed(mask, ' and ')}", [line]) if mask else [line]


def _lines(nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        match node:
            case Accumulate(places, values, mask):
                fold = f"{node.scan} {node.reducer.name}".strip()
                yield from _masked(mask, f"{_listed(places)} /* {fold} */ <- {_listed(values)};")
            case Assign(places, values, mask):
                yield from _masked(mask, f"{_listed(places)} = {_listed(values)};")
            case Call(name, operands, constants, mask):
                fixed = f"<{', '.join(map(str, constants))}>" if constants else ""
                yield from _masked(mask, f"{name}{fixed}({_listed(operands)});")
            case Declare(storage):
                yield f"{storage.dtype.name} {quoted(storage.name)}[{storage.size}];"
            case Barrier(level):
                yield f"barrier({level});"
            case For(loop, body, mark):
                option = f" /* {mark_text(mark)} */" if mark else ""
                yield from indented(f"for {loop.name} in 0..{loop.extent}{option}", _lines(body))
            case If(mask, body, otherwise):
                yield from indented(f"if {_listed(mask, ' and ')}", _lines(body))
                yield from indented("else", _lines(otherwise)) if otherwise else ()


def routines_text(routines: Sequence[Routine]) -> str:
    lines = []
    for routine in routines:
        threads = routine.threads
        bound = [f"let {loop.name} = {value};" for loop, value in threads.values.items()]
        head = f"launch /* {threads.blocks} blocks of {threads.threads} threads */"
        lines += indented(head, [*bound, *_lines(routine.body)])
    return "\n".join(lines)
