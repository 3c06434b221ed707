"""Decides which new contents of an argument a kernel can write in place, and which wait in a temporary."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from fuser.graph.addresses import address, span
from fuser.graph.nodes import Input, Tensor, positions
from fuser.graph.segments import Group, Member
from fuser.graph.stages import Stage
from fuser.ir.expr import Expr, Load, load


def _aliases(source: Tensor, target: Input) -> bool:
    if not isinstance(source, Input):
        return False
    if source.argument != target.argument or source.dtype != target.dtype:
        return source.argument in (target.argument, *target.overlaps)
    a, b = span(source), span(target)
    return a.start < b.stop and b.start < a.stop


def old_contents(tensors: Iterable[Tensor], updates: Mapping[Tensor, Input]) -> dict[Tensor, list[Input]]:
    """For each update, those of the tensors that lie in memory which it overwrites."""
    views: dict[int, list[Input]] = defaultdict(list)
    for tensor in dict.fromkeys(tensors):
        if isinstance(tensor, Input):
            views[tensor.argument].append(tensor)
    return {
        new: [view for n in (target.argument, *sorted(target.overlaps)) for view in views[n] if _aliases(view, target)]
        for new, target in updates.items()
    }


def _apart(read: Load, target: Input, place: Expr) -> bool:
    """Whether the read never meets the target's elements at `place`: outright, or modulo one of its strides."""
    here = address(read)
    pairs = [(here, place), *((here % abs(step), place % abs(step)) for step in target.strides if step)]
    return any(a.hi < b.lo or b.hi < a.lo for a, b in pairs)


def _safe(group: Group, writer: Member, target: Input, updates: Mapping[Tensor, Input]) -> bool:
    """Whether each element of the old contents is read only by the thread that then overwrites it."""
    place = address(load(target, writer.element))
    for member in group.members:
        for read in (read for read in member.reads if _aliases(read.source, target)):
            if (read.source.argument, read.dtype) != (target.argument, target.dtype):
                return False
            if address(read) is not place:
                if _apart(read, target, place):
                    continue
                return False
            # Beside a fold, or without any loop, several threads compute what one of them stores.
            repeated = group.folds or not group.axes
            if (
                member is not writer
                and repeated
                and (writer.axes != set(group.axes) or member.stage.tensors[0] in updates)
            ):
                return False
    return True


def place_updates(groups: list[Group], updates: Mapping[Tensor, Input]) -> dict[Tensor, Input]:
    """The tensors to write straight into arguments. For the others, appends groups that copy them there."""
    last_read = {source: position for position, group in enumerate(groups) for source in group.sources}
    overwritten = old_contents(last_read, updates)
    direct: dict[Tensor, Input] = {}
    copies: list[Group] = []
    for position, group in enumerate(groups):
        written: set[int] = set()
        for tensor in (tensor for tensor in group.made if tensor in updates):
            target = updates[tensor]
            if any(last_read[old] > position for old in overwritten[tensor]):
                reason = "a later kernel still reads its old contents"
            elif not _safe(group, group.made[tensor], target, updates):
                reason = "other threads still read its old contents"
            elif written & target.overlaps:
                reason = "the kernel that computes it writes another argument in the same memory"
            else:
                direct[tensor] = target
                written.add(target.argument)
                continue
            copy = Tensor(tensor.shape, tensor.dtype, name=target.name)
            stage = Stage((copy,), tensor.shape, (load(tensor, positions(tensor.shape)),))
            copies.append(Group(stage, f"{target.name} is updated from a temporary: {reason}"))
            direct[copy] = target
    groups += copies
    return direct
