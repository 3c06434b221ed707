"""Random operations on random programs. For a long run: python -m tests.hand.random_schedules CASES [SEED]"""

import random
import sys
from collections import Counter
from functools import partial

import numpy as np
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

import fuser
from fuser.loops.dependence import downstream, reads_from
from fuser.loops.nodes import Loop, Reduce, Scan, Store
from tests.hand.random_programs import random_program

FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 8, 16, 32)
TARGETS = ("threadIdx.x", "threadIdx.x", "threadIdx.y", "threadIdx.z", "blockIdx.x", "blockIdx.y", "clusterIdx.x")
LIMITS = ("are more than the", "elements in each thread", "must be resident")
"""What only `compile` refuses, since later operations may cure it."""


class Moves:
    """One method for each operation. It draws arguments that are plausible, and often legal."""

    def __init__(self, rng, nest, counts, say):
        self.rng, self.nest, self.counts, self.say = rng, nest, counts, say
        self.stage = None

    @property
    def statement(self):
        """The one that is being worked on."""
        if self.stage not in self.nest.stages:
            self.stage = self.pick([s for s in self.nest.statements if s.loops]).stage
        return self.nest.statement(self.stage)

    def attempt(self, kind, *arguments, **options):
        self.counts["tried"] += 1
        try:
            self.nest = getattr(self.nest, kind)(*arguments, **options)
        except fuser.ScheduleError:
            return False
        self.counts.update(["accepted", kind])
        self.say(f"{self.stage}: {kind} {arguments} {options}")
        return True

    def move(self, kind):
        arguments = list(getattr(self, kind)())
        options = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        self.attempt(kind, *arguments, **options)

    def deal(self):
        """The usual way to spread a stage, which single moves would seldom find."""
        loop, vector = self.loop(lambda loop: loop in self.statement.loops[-1:]), self.rng.choice((1, 2, 4, 8))
        if self.attempt("split_with_mask", loop, self.rng.choice((2, 3, 4, 8, 32, 40)), vector):
            thread, lane = self.nest.inside(loop, 2)
            self.attempt("bind", thread, self.rng.choice(TARGETS[:3]))
            self.attempt("vectorize", lane)

    def fuse(self):
        """Shares all that it can with a stage that reads this one."""
        for loop in self.pick([s for s in self.nest.statements if reads_from(s, self.statement)]).loops:
            for own in [x for x in self.statement.loops if (x.name, x.hi) == (loop.name, loop.hi)][:1]:
                self.attempt("share", own, loop)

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
        self.stage = self.of_kind(Scan).stage
        loop = self.pick(getattr(self.statement, "along", ())[:1], [self.loop()])
        self.attempt("split_with_mask", loop, self.rng.choice(FACTORS))
        return self.stage, loop

    def cache_window(self):
        rows, lane = [self.loop(), self.loop(), *self.statement.loops][-2:]
        if self.attempt("split_with_mask", lane, self.rng.choice((2, 4))):
            (lane,) = self.nest.inside(lane, 1)
            self.attempt("vectorize", lane)
        self.attempt("unroll", rows)
        return "x", rows, lane

    def hoist(self):
        loop, before = self.loop(), self.nest.stages
        self.attempt("cache", "x", loop)
        return self.pick([stage for stage in self.nest.stages if stage not in before], before), loop

    def unpair(self):
        self.stage = "total"
        self.fuse()
        return ("total",)

    def launch(self):
        return ({"cooperative": self.rng.random() < 0.7, "streaming": [self.rng.choice(self.nest.arrays).name]},)


WEIGHTS = {
    "compute_at": 6, "compute_inline": 2, "split_with_mask": 4, "split_with_tail": 3, "cut": 1, "shift": 1,
    "merge": 2, "reorder": 2, "reorder_axis": 2, "normalize": 1, "reverse": 1, "share": 2, "detach": 1, "bind": 10,
    "unroll": 2, "vectorize": 2, "cache": 4, "cache_write": 2, "rfactor": 3, "launch": 1, "cache_window": 1,
    "hoist": 1, "scan_in_pieces": 0, "unpair": 0,
}  # fmt: skip


def _schedule(rng, moves, steps):
    for step in range(steps):
        nest, kinds = moves.nest, [kind for kind, weight in WEIGHTS.items() for _ in range(weight)]
        kinds += ["deal", "deal", "fuse"] * 3
        if step < 2:
            kinds += ["compute_at", "compute_at", "fuse"] * 10 + ["unpair"] * 30 * ("total" in nest.stages)
            kinds += ["scan_in_pieces"] * 15 * any(isinstance(s, Scan) for s in nest.statements)
        kind, moves.stage = rng.choice(kinds), moves.stage if rng.random() < 0.5 else None
        moves.move(kind) if kind in WEIGHTS else getattr(moves, kind)()
    return moves.nest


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
    nest = _schedule(rng, Moves(rng, nest, counts, say), rng.randint(1, 4) if built_in else rng.randint(2, 12))
    say(nest)
    counts["cases"] += 1
    try:
        compiled = nest.compile()
    except (fuser.ScheduleError, fuser.LimitError) as error:
        assert isinstance(error, fuser.LimitError) or any(limit in str(error) for limit in LIMITS)
        counts["past a limit"] += 1
        say(str(error))
        return
    for ours, theirs in zip(_outcome(compiled, program), _outcome(program.function, program), strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def search(cases, number=0, failed=None):
    """Returns how often each operation was accepted. With `failed`, a wrong case is passed to that, and it goes on."""
    counts = Counter()

    @seed(number)
    @settings(max_examples=cases, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, 2**62))
    def run(case):
        try:
            try_schedule(random.Random(case), counts, lambda step: note(str(step)))
        except Exception as error:
            if not failed:
                raise
            counts["failed"] += 1
            failed(f"case {case}, after {counts['cases']}: {error!r:.300}")

    run()
    return counts


if __name__ == "__main__":
    totals = search(*map(int, sys.argv[1:]), failed=partial(print, flush=True))
    print(dict(totals.most_common()))
    sys.exit(bool(totals["failed"]))
