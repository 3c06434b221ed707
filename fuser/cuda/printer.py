"""The one CUDA printer: lowered routines in, a `Kernel` out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from fuser.cuda.expressions import c_type, enclosed, literal, operation
from fuser.cuda.kernel import ALONE, Kernel, Launch, Link, Pointer
from fuser.errors import ScheduleError
from fuser.integers import ceildiv
from fuser.ir.dtypes import C_TYPES
from fuser.ir.expr import Const, Expr, Load, Var, walk
from fuser.ir.rewrite import evaluate
from fuser.loops.nest import LoopNest
from fuser.lowering import lower
from fuser.lowering.nodes import (
    TRUE,
    Assign,
    Barrier,
    Call,
    Declare,
    For,
    If,
    Node,
    Routine,
    Storage,
    descend,
    expressions,
    written,
)

_LINE = 72
"""Longer subexpressions get a name."""
_SHARED_ALIGNMENT = 128
_MOST_LOCAL_BYTES = 64 * 1024
_BARRIERS = {"block": "__syncthreads();", "cluster": "cluster_arrive(); cluster_wait();", "grid": "grid_sync();"}


def identifier(name: str) -> str:
    """Any text as a harmless C name, once it has a suffix."""
    return re.sub(r"[^0-9A-Za-z]+", "_", name).strip("_")[:48].lstrip("0123456789_") or "v"


class _Names:
    """Names from the user's code end in `_` or `_<n>`, as no keyword and nothing in the prelude does."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._counts: Counter[str] = Counter()

    def __call__(self, thing: Hashable, name: str) -> str:
        if thing not in self._given:
            base = identifier(name)
            self._counts[base] += 1
            self._given[thing] = f"{base}_" if self._counts[base] == 1 else f"{base}_{self._counts[base]}"
        return self._given[thing]


Known = dict[Expr, tuple[str, frozenset[Storage]]]
"""The values that have a name here, and the storage that they were read from."""
_NOWHERE: frozenset[Storage] = frozenset()


class _Body:
    def __init__(self, routine: Routine, names: _Names) -> None:
        self.names, self.lines, self.serial = names, list[str](), 0
        calls = (node for node in descend(routine.body) if isinstance(node, Call))
        self.packed = {x for call in calls for x in call.operands if isinstance(x, Storage) and x.memory == "register"}

    def name(self, storage: Storage) -> str:
        return self.names(storage.array or storage, storage.name)

    def element(self, storage: Storage, position: str) -> str:
        single = storage.memory == "register" and storage.size.hi == 1 and storage not in self.packed
        return self.name(storage) if single else f"{self.name(storage)}[{position}]"

    def spell(
        self, roots: Sequence[Expr], known: Known, uses: Counter[Expr], pad: str, force: Sequence[Expr] = ()
    ) -> list[str]:
        """The text of each root, after lines that name what is long or needed again."""
        spelled: Known = {}

        def text(e: Expr) -> str:
            return (known.get(e) or spelled[e])[0]

        for e in walk(*roots, skip=known):
            sources = _NOWHERE.union(*[(known.get(arg) or spelled[arg])[1] for arg in e.args])
            match e:
                case Const(value):
                    spelled[e] = literal(value, e.dtype), sources
                    continue
                case Var():
                    spelled[e] = self.names(e, e.name), sources
                    continue
                case Load(storage, (position, guard)):
                    value, sources = self.element(storage, text(position)), sources | {storage}
                    value = value if guard is TRUE else f"{enclosed(text(guard))} ? {value} : {c_type(e)}{{}}"
                case _:
                    value = operation(e, text)
            if e in force or len(value) > _LINE or (uses[e] > 1 and not value.isidentifier()):
                self.serial += 1
                self.lines.append(f"{pad}const {c_type(e)} t{self.serial} = {value};")
                known[e] = f"t{self.serial}", sources
            else:
                spelled[e] = value, sources
        return [text(root) for root in roots]

    def declare(self, storage: Storage, pad: str) -> None:
        c_name, size, name = C_TYPES[storage.dtype], storage.size.hi, self.name(storage)
        if size * storage.dtype.itemsize > _MOST_LOCAL_BYTES:
            raise ScheduleError(
                f"{storage.name} needs {size:,} elements in each thread; spread its loops over more threads"
            )
        plain = f"{c_name} {name}{f'[{size}]' if size > 1 else ''} = {{}};"
        self.lines.append(pad + (f"Packed<{c_name}, {size}> {name};" if storage in self.packed else plain))

    def assign(self, node: Assign, known: Known, uses: Counter[Expr], pad: str) -> None:
        roots = [*node.values, *(place.args[0] for place in node.places)]
        texts = self.spell(roots, known, uses, pad, force=node.values if len(node.places) > 1 else ())
        for place, value, position in zip(node.places, texts, texts[len(node.values) :], strict=False):
            if place.source in self.packed:
                self.lines.append(f"{pad}{self.name(place.source)}.set({position}, {value});")
            else:
                self.lines.append(f"{pad}{self.element(place.source, position)} = {value};")

    def call(self, node: Call, known: Known, uses: Counter[Expr], pad: str) -> None:
        texts = iter(self.spell(expressions(node), known, uses, pad))
        operands = (self.name(x) if isinstance(x, Storage) else next(texts) for x in node.operands)
        constants = f"<{', '.join(map(str, node.constants))}>" if node.constants else ""
        self.lines.append(f"{pad}{node.name}{constants}({', '.join(operands)});")

    def block(self, nodes: Sequence[Node], outer: Known, pad: str) -> None:
        known, roots = dict(outer), [e for node in nodes for e in expressions(node)]
        uses = Counter([*roots, *(arg for e in walk(*roots) for arg in e.args)])

        def forget(node: Node) -> None:
            if loaded := {e: sources for e, (_, sources) in known.items() if sources}:
                changed = written([node])
                for e in (e for e, sources in loaded.items() if not sources.isdisjoint(changed)):
                    del known[e]

        for node in nodes:
            match node:
                case Declare(storage):
                    self.declare(storage, pad)
                case Assign():
                    self.assign(node, known, uses, pad)
                case Call():
                    self.call(node, known, uses, pad)
                case Barrier(level):
                    self.lines.append(pad + _BARRIERS[level])
                case For(loop, body, mark):
                    forget(node)
                    (extent,), name = self.spell([loop.extent], known, uses, pad), self.names(loop, loop.name)
                    self.lines.append(f"{pad}#pragma unroll{'' if mark else ' 1'}")
                    self.lines.append(
                        f"{pad}for ({c_type(loop.extent)} {name} = 0; {name} < {enclosed(extent)}; {name}++) {{"
                    )
                    self.block(body, known, pad + "  ")
                    self.lines.append(pad + "}")
                case If(mask, body, otherwise):
                    self.lines.append(
                        f"{pad}if ({' && '.join(_bound(t) for t in self.spell(mask, known, uses, pad))}) {{"
                    )
                    self.block(body, known, pad + "  ")
                    self.lines += [pad + "} else {"] if otherwise else []
                    self.block(otherwise, known, pad + "  ")
                    self.lines.append(pad + "}")
            forget(node)


def _bound(text: str) -> str:
    return enclosed(text) if re.search(r"[?|]", text) else text


@dataclass(frozen=True)
class Printed:
    """A kernel whose grids and scratch arrays may still depend on run-time sizes."""

    kernel: Kernel
    sizes: tuple[Var, ...]
    blocks: tuple[Expr, ...]
    scratch: tuple[Expr, ...]

    def bound(self, values: Sequence[int] = ()) -> Kernel:
        known: Mapping[Var, int] = dict(zip(self.sizes, values, strict=True))
        grids = (int(evaluate(blocks, known)) for blocks in self.blocks)
        launches = tuple(replace(launch, blocks=n) for launch, n in zip(self.kernel.launches, grids, strict=True))
        scratch = tuple(int(evaluate(size, known)) for size in self.scratch)
        return replace(self.kernel, launches=launches, scratch=scratch, sizes=tuple(values))


def _entry(routine: Routine, name: str, parameters: str, names: _Names, link: Link) -> tuple[str, Launch]:
    nest, threads, body = routine.nest, routine.threads, _Body(routine, names)
    thread, block = names(threads.thread, "thread"), names(threads.block, "block")
    body.lines += [f"  const int {thread} = threadIdx.x, {block} = blockIdx.x;"]
    body.lines += [f"  assume({thread} < {threads.threads} && {block} <= {threads.block.hi});"]
    body.lines += [f"  const {c_type(size)} {names(size, size.name)} = size{n};" for n, size in enumerate(nest.sizes)]
    for loop, value in threads.values.items():
        (text,) = body.spell([value], {}, Counter(), "  ")
        body.lines.append(f"  const {c_type(loop)} {names(loop, loop.name)} = {text};")
    shared = 0
    for storage in written(routine.body):
        if storage.memory == "shared":
            c_name = C_TYPES[storage.dtype]
            body.lines.append(f"  {c_name}* const {body.name(storage)} = ({c_name}*)(shared_memory() + {shared});")
            shared += ceildiv(storage.size.hi * storage.dtype.itemsize, _SHARED_ALIGNMENT) * _SHARED_ALIGNMENT
    if shared > nest.device.shared_per_block:
        raise ScheduleError(
            f"{shared:,} bytes of shared memory are more than the {nest.device.shared_per_block:,} "
            f"of {nest.device.name}; use smaller tiles"
        )
    cooperative = any(isinstance(node, Barrier) and node.level == "grid" for node in descend(routine.body))
    overlaps = nest.device.capability >= 90 and not cooperative
    if overlaps:
        body.lines += ["  await_previous();"] * link.follows + ["  release_next();"] * link.leads
    body.block(routine.body, {}, "  ")
    cluster = f" CLUSTER({threads.cluster})" if threads.cluster > 1 else ""
    # Told to fit one block, ptxas takes every register it can get; told nothing, it is frugal.
    resident = min(nest.resident, nest.device.threads_per_processor // threads.threads) if nest.resident > 1 else 0
    head = f"KERNEL({threads.threads}, {resident}){cluster} {name}({parameters}) {{"
    launch = Launch(name, 0, threads.threads, shared, threads.cluster, cooperative, link.follows and overlaps)
    return "\n".join([head, *body.lines, "}\n"]), launch


def print_kernel(nest: LoopNest, link: Link = ALONE) -> Printed:
    # A read of memory that is promised not to change may be moved ahead of the wait for the kernel that writes it.
    unchanging = "" if link.follows else " __restrict__"
    routines, names = lower(replace(nest, streaming=frozenset()) if link.follows else nest), _Names()
    scratch = [s for s in written(node for r in routines for node in r.body) if s.memory == "global" and not s.array]
    parameters = [
        *(f"{'' if a.written else 'const '}{C_TYPES[a.dtype]}*{unchanging} {names(a, a.name)}" for a in nest.arrays),
        *(f"{C_TYPES[s.dtype]}* {names(s, s.name)}" for s in scratch),
        *(f"{C_TYPES[var.dtype]} {names(var, var.name)}" for var in nest.scalars),
        *(f"i64 size{n}" for n in range(len(nest.sizes))),
    ]
    entries = [
        _entry(
            routine,
            f"{identifier(nest.name)}_kernel{n or ''}",
            ", ".join(parameters),
            names,
            Link(link.follows or n > 0, link.leads or n + 1 < len(routines)),
        )
        for n, routine in enumerate(routines)
    ]
    kernel = Kernel(
        "\n".join(text for text, _ in entries),
        tuple(launch for _, launch in entries),
        tuple(Pointer(array.name, array.dtype, array.written) for array in nest.arrays),
        scalars=tuple(var.dtype for var in nest.scalars),
    )
    sizes = tuple(storage.size * storage.dtype.itemsize for storage in scratch)
    return Printed(kernel, nest.sizes, tuple(routine.threads.blocks for routine in routines), sizes)
