"""The one lowering: a list of passes from a scheduled nest to the trees that the CUDA printer spells."""

from collections.abc import Callable, Sequence

from fuser.loops.nest import LoopNest
from fuser.lowering.arranging import arrange
from fuser.lowering.banks import spread_banks
from fuser.lowering.barriers import insert_barriers
from fuser.lowering.fetching import expand_fetches
from fuser.lowering.guards import place_guards
from fuser.lowering.nodes import Routine
from fuser.lowering.preparing import check_size, factor_scans, hoist_invariants, separate_accumulators
from fuser.lowering.reductions import expand_reductions
from fuser.lowering.widening import keep_packed, widen_accesses

NEST_PASSES = (factor_scans, hoist_invariants, separate_accumulators)
TREE_PASSES = (
    expand_reductions,
    expand_fetches,
    insert_barriers,
    spread_banks,
    widen_accesses,
    keep_packed,
    place_guards,
)

Observer = Callable[[str, LoopNest | Sequence[Routine]], None]


def _unobserved(name: str, result: LoopNest | Sequence[Routine]) -> None:
    pass


def arranged(nest: LoopNest, observe: Observer = _unobserved) -> list[Routine]:
    """The first half of lowering. What it accepts can fail later only by passing a limit on size."""
    for prepare in NEST_PASSES:
        nest = prepare(nest)
        observe(prepare.__name__, nest)
    routines = arrange(nest)
    observe(arrange.__name__, routines)
    return routines


def lower(nest: LoopNest, observe: Observer = _unobserved) -> list[Routine]:
    """One routine for each launch. `observe` sees each pass's name and result."""
    check_size(nest)
    routines = arranged(nest, observe)
    for routine in routines:
        routine.threads.check()
    for rewrite in TREE_PASSES:
        routines = [rewrite(routine) for routine in routines]
        observe(rewrite.__name__, routines)
    return routines
