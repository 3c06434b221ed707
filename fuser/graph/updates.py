"""Decides which new contents of an argument a kernel can write in place, and which wait in a temporary."""

from collections.abc import Mapping, Sequence

from fuser.graph.addresses import address
from fuser.graph.nodes import Input, Tensor, positions
from fuser.graph.segments import Group, Member
from fuser.graph.stages import Stage
from fuser.ir.expr import load


def aliases(source: Tensor, target: Input) -> bool:
    if not isinstance(source, Input):
        return False
    if source.argument != target.argument or source.dtype != target.dtype:
        return source.argument in (target.argument, *target.overlaps) or target.argument in source.overlaps
    a, b = (address(load(view, positions(view.shape))) for view in (source, target))
    return a.lo <= b.hi and b.lo <= a.hi


def _safe(group: Group, writer: Member, target: Input, updates: Mapping[Tensor, Input]) -> bool:
    """Whether each element of the old contents is read only by the thread that then overwrites it."""
    place = address(load(target, writer.element))
    for member in group.members:
        for read in member.reads:
            if not aliases(read.source, target):
                continue
            if (read.source.argument, read.dtype) != (target.argument, target.dtype) or address(read) is not place:
                return False
            partial = writer.axes != set(group.axes)
            if member is not writer and group.folds and (partial or member.stage.tensors[0] in updates):
                return False
    return True


def place_updates(groups: list[Group], updates: Mapping[Tensor, Input]) -> dict[Tensor, Input]:
    """The tensors to write straight into arguments. For the others, appends groups that copy them there."""
    direct: dict[Tensor, Input] = {}
    copies: list[Group] = []
    sources: Sequence[Mapping[Tensor, None]] = [group.sources for group in groups] if updates else []
    for position, group in enumerate(groups):
        for tensor in (tensor for tensor in group.made if tensor in updates):
            target = updates[tensor]
            later = any(aliases(source, target) for names in sources[position + 1 :] for source in names)
            if not later and _safe(group, group.made[tensor], target, updates):
                direct[tensor] = target
                continue
            copy, at = Tensor(tensor.shape, tensor.dtype, name=target.name), positions(tensor.shape)
            copies.append(Group(tensor.shape, f"other threads or kernels still read the old contents of {target.name}"))
            member = copies[-1].member(Stage((copy,), tensor.shape, (load(tensor, at),)), at)
            assert isinstance(member, Member)
            copies[-1].add(member)
            direct[copy] = target
    groups += copies
    return direct
