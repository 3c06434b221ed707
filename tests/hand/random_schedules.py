"""Random operations on random programs. For a long run: python -m tests.hand.random_schedules CASES [SEED]"""

import sys
from collections import Counter

import numpy as np
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

import fuser
from fuser.loops.dependence import downstream
from fuser.loops.nodes import Loop, Reduce, Scan, Store
from tests.hand.random_programs import random_program

FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32)
TARGETS = ("threadIdx.x", "threadIdx.x", "threadIdx.y", "threadIdx.z", "blockIdx.x", "blockIdx.y", "clusterIdx.x")
LIMITS = ("are more than the", "elements in each thread", "cannot all run at once")
"""What only `compile` refuses, since later operations may cure it."""


class Moves:
    """One method for each operation. It draws arguments that are plausible, and often legal."""

    def __init__(self, rng, nest, focus):
        self.rng, self.nest = rng, nest
        stays = focus in nest.stages and rng.random() < 0.6
        self.statement = nest.statement(focus) if stays else self.pick([s for s in nest.statements if s.loops])

    def pick(self, preferred, otherwise=None):
        return self.rng.choice(preferred or otherwise or self.nest.statements)

    def loop(self, wanted=lambda loop: True, statement=None):
        loops = (statement or self.statement).loops or [Loop("stray", 2)]
        free = [x for x in loops if x.live and x.id not in self.nest.marks and wanted(x)]
        return self.pick(free if self.rng.random() < 0.85 else [], loops)

    def loops(self, most):
        loops = self.statement.loops
        return self.rng.sample(loops, min(len(loops), self.rng.randint(2, most)))

    def of_kind(self, kind):
        return self.pick([s for s in self.nest.statements if isinstance(s, kind) and not s.targets[0].array])

    def offset(self, loop):
        other = self.loop()
        return self.rng.randint(1, max(loop.hi, 1)) if other is loop or self.rng.random() < 0.6 else other * 3 % 4

    def compute_at(self):
        producer = self.of_kind(object)
        host = self.pick(downstream(self.nest.statements, [producer])[1:])
        return producer.stage, self.pick(host.loops, [self.loop()])

    def compute_inline(self):
        return (self.of_kind(Store).stage,)

    def split_with_mask(self):
        return self.loop(), *(self.rng.choice(FACTORS) for _ in range(self.rng.choice((1, 1, 1, 2))))

    def split_with_tail(self):
        return self.loop(), self.rng.choice(FACTORS)

    def cut(self):
        return (loop := self.loop()), self.offset(loop)

    shift = cut

    def merge(self):
        return self.loops(2)

    def reorder(self):
        return self.loops(4)

    def reorder_axis(self):
        return self.loop(), self.loop()

    def normalize(self):
        return (self.loop(lambda loop: loop.start),)

    def reverse(self):
        return (self.loop(),)

    def share(self):
        loop = self.loop()
        others = [x for s in self.nest.statements for x in s.loops if x not in self.statement.loops]
        same = [x for x in others if x.hi == loop.hi and self.rng.random() < 0.8]
        return loop, self.pick(same, [x for x in others if x.hi <= loop.hi] or [loop])

    def detach(self):
        return self.statement.stage, self.pick(self.statement.loops, [self.loop()])

    def bind(self):
        to = self.rng.choice(TARGETS)
        if self.rng.random() < 0.15:
            return self.loops(3), self.rng.choice(("thread", "block"))
        fits = {"t": lambda x: x.hi < 64, "b": lambda x: x in self.statement.kept, "c": lambda x: x.hi < 8}
        return self.loop(fits[to[0]]), to

    def unroll(self):
        return (self.loop(lambda loop: loop.hi < 16),)

    def vectorize(self):
        statement = self.pick([s for s in self.nest.statements if s.loops and s.loops[-1].hi in (1, 3, 7, 15)])
        return (statement.loops[-1] if statement.loops else self.loop(),)

    def cache(self):
        source = self.rng.choice([read.source.name for read in self.statement.reads] or ["x"])
        at, memory = self.pick([None, *self.statement.loops]), self.rng.choice(("register", "shared"))
        options = {"ahead": self.rng.choice((None, None, 0, 1, 2)), "own_loops": self.rng.random() < 0.6}
        return source, at, memory, options if memory == "shared" else {}

    def cache_write(self):
        return self.statement.stage, self.pick([None, *self.statement.loops]), self.rng.choice(("register", "shared"))

    def rfactor(self):
        fold = self.of_kind(Reduce)
        keep = [self.loop(lambda loop: loop in fold.reduced, fold)]
        fresh = [x for x in fold.loops if (x in keep or x in fold.kept) and self.rng.random() < 0.3]
        return fold.stage, keep, self.rng.choice((None, None, "register", "shared", "global")), {"fresh": fresh}

    def scan_in_pieces(self):
        scan = self.of_kind(Scan)
        return scan.stage, scan.along[0] if isinstance(scan, Scan) and scan.along else self.loop()

    def launch(self):
        return ({"cooperative": self.rng.random() < 0.7, "streaming": [self.rng.choice(self.nest.arrays).name]},)


WEIGHTS = {
    "compute_at": 6, "compute_inline": 2, "split_with_mask": 5, "split_with_tail": 3, "cut": 1, "shift": 1,
    "merge": 2, "reorder": 2, "reorder_axis": 2, "normalize": 1, "reverse": 1, "share": 4, "detach": 1, "bind": 10,
    "unroll": 2, "vectorize": 3, "cache": 4, "cache_write": 2, "rfactor": 3, "scan_in_pieces": 0, "launch": 1,
}  # fmt: skip


def _kinds(nest, last):
    kinds = [kind for kind, weight in WEIGHTS.items() for _ in range(weight)]
    if last is None:
        kinds += ["compute_at"] * 40
    elif last.startswith("split"):
        kinds += ["bind", "bind", "vectorize", "compute_at"] * 12
    return kinds + ["scan_in_pieces"] * 30 * any(isinstance(s, Scan) and len(s.along) > 1 for s in nest.statements)


def _outcome(function, program):
    arguments = program.arguments()
    fuser.random.seed(1)
    result = function(*arguments)
    return [*(result if isinstance(result, tuple) else [result]), *arguments]


def try_schedule(rng, counts, say):
    """Schedules a random program at random, and holds it against NumPy. The emulator raises on any race."""
    program = random_program(rng)
    say(f"{program.source}\n{program.shape} {program.dtype} at {program.offset}")
    jitted = fuser.jit(program.function, device="emulator")
    built_in = rng.random() < 0.1
    nest = rng.choice(jitted.schedules(*program.arguments())) if built_in else jitted.loops(*program.arguments())
    kind = focus = None
    for _ in range(rng.randint(1, 4) if built_in else rng.randint(3, 16)):
        kind, moves = rng.choice(_kinds(nest, kind)), Moves(rng, nest, focus)
        focus, arguments = moves.statement.stage, list(getattr(moves, kind)())
        options = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        counts["tried"] += 1
        try:
            nest = getattr(nest, kind)(*arguments, **options)
        except fuser.ScheduleError:
            continue
        counts.update(["accepted", kind])
        say(f"{kind} {arguments} {options}")
    say(repr(nest))
    counts["cases"] += 1
    try:
        compiled = nest.compile()
    except (fuser.ScheduleError, fuser.LimitError) as error:
        assert isinstance(error, fuser.LimitError) or any(limit in str(error) for limit in LIMITS)
        counts["past a limit"] += 1
        say(str(error))
        return
    for ours, theirs in zip(_outcome(compiled, program), _outcome(program.function, program), strict=True):
        tolerance = {"rtol": 1e-4, "atol": 1e-6} if theirs.dtype.kind == "f" else None
        np.testing.assert_allclose(ours, theirs, **tolerance) if tolerance else np.testing.assert_array_equal(
            ours, theirs
        )
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


def search(cases, number=0):
    """Returns how often each operation was accepted."""
    counts = Counter()

    @seed(number)
    @settings(max_examples=cases, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=True))
    def run(rng):
        try_schedule(rng, counts, note)

    run()
    return counts


if __name__ == "__main__":
    print(dict(search(*map(int, sys.argv[1:])).most_common()))
