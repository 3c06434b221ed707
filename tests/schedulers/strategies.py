"""One small program for each strategy of each scheduler, with the parameters that select it."""

from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

import fuser
from fuser.device import Device
from fuser.planner import make_plan
from fuser.schedulers import candidates

BF16 = ml_dtypes.bfloat16


def small(*shape, dtype=np.float32, seed=0):
    """Small integers, so that sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def softmax(x, axis=-1):
    z = x.astype(np.float32) if x.dtype == BF16 else x
    e = np.exp(z - z.max(axis, keepdims=True))
    return (e / e.sum(axis, keepdims=True)).astype(x.dtype)


def column_softmax(x):
    return softmax(x, 0)


def batch_norm(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1)


def rms_backward(g, x, w):
    return g * w - x * (g * w * x).sum(1, keepdims=True), (g * x).sum(0)


def stencil(x):
    return x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]


@dataclass(frozen=True)
class Strategy:
    name: str
    scheduler: str
    function: Any
    args: tuple
    wanted: Any
    """Picks parameters out of the search space."""

    def plan(self, device: Device):
        program = fuser.jit(self.function, device="emulator").bind(*self.args).plan.program
        plan = make_plan(program, device)
        (step,) = plan.kernels
        params = next((p for p in candidates(step.fusion, device) if self.wanted(p)), None)
        assert params and params.scheduler == self.scheduler, f"no {self.scheduler} candidate is {self.name}"
        return plan.with_params(0, params)

    def check(self, got):
        """Against float64, since NumPy's own float32 column sums are less accurate than the kernels."""
        plain, exact = self.function(*self.args), self.function(*(x.astype(float) for x in self.args))
        for mine, like, want in zip(got, *(x if isinstance(x, tuple) else (x,) for x in (plain, exact)), strict=True):
            assert (mine.shape, mine.dtype) == (like.shape, like.dtype)
            rounds = self.scheduler == "normalization" or "variance" in self.name
            tolerance = 0 if not rounds else 2**-8 if like.dtype == BF16 else 2**-20
            atol = tolerance if self.function is batch_norm else 0
            np.testing.assert_allclose(mine.astype(float), want, rtol=tolerance, atol=atol)


def _all(scheduler, *rows):
    return [Strategy(name, scheduler, function, args, wanted) for name, function, args, wanted in rows]


def _turn(x):
    return x.T.copy()


STRATEGIES = [
    *_all(
        "pointwise",
        ("flat", lambda x: x * 2, (small(5001),), lambda p: p.vector == 4 and p.unroll == 2),
        ("realigned", lambda x: x[3:] + x[:-3], (small(5001, dtype=BF16),), lambda p: p.vector == 8),
        ("periodic", lambda x, b: x + b, (small(70, 99), small(99)), lambda p: p.mapping == 1 and p.vector == 4),
        ("rows", lambda x: x[:, 2:] * 2, (small(19, 203),), lambda p: p.mapping == 2 and p.vector == 4),
        ("windows", stencil, (small(23, 135),), lambda p: p.mapping == 3 and p.unroll == 4),
    ),
    *_all(
        "reduction",
        ("in a thread", lambda x: x.sum(0), (small(5, 2000),), lambda p: p.lanes == p.threads),
        ("in part of a warp", lambda x: x.sum(1), (small(301, 32),), lambda p: p.lanes == 4 and not p.staged),
        ("in a block", lambda x: (x.max(1), x.argmin(1)), (small(9, 3001),), lambda p: p.lanes == 256),
        ("in a cluster", lambda x: x.argmax(), (small(30011),), lambda p: p.cluster == 4),
        ("across blocks", lambda x: x.sum(0), (small(3001, 24),), lambda p: p.split > 2 and p.streaming),
        ("middle", lambda x: x.sum(1), (small(3, 400, 33),), lambda p: p.wrapped and p.vector == 4),
        ("staged", lambda x: x.sum(1), (small(1001, 7),), lambda p: p.staged),
        ("variance of short runs", lambda x: x.var((0, 2)), (small(40, 19, 49),), lambda p: p.wrapped),
        ("turned", lambda x, y: (x.T * y).sum(1), (small(96, 200), small(200, 96)), lambda p: p.vector == 4),
        ("in tiles", lambda x, y: (x.T * y).sum(), (small(99, 201), small(201, 99)), lambda p: p.lanes < p.threads),
    ),
    *_all(
        "normalization",
        ("registers", softmax, (small(5, 2003, dtype=BF16),), lambda p: p.hold == 0 and p.vector == 8),
        ("unpaired", softmax, (small(5, 1000),), lambda p: p.unpaired and p.hold == 0),
        ("cluster", softmax, (small(2, 9001),), lambda p: p.hold == 0 and p.cluster == 4),
        ("shared", softmax, (small(2, 20004),), lambda p: p.hold == 1 and p.cluster == 2),
        ("reread", softmax, (small(2, 20001),), lambda p: p.hold == 2 and p.split == 1),
        ("short rows", softmax, (small(203, 37, dtype=BF16),), lambda p: p.hold == 3),
        ("columns", column_softmax, (small(700, 36),), lambda p: p.cluster == 2),
        ("cooperative", batch_norm, (small(2001, 16),), lambda p: p.split > 1 and p.rounds == 1),
        ("rounds", batch_norm, (small(2001, 32),), lambda p: p.rounds == 2 and p.hold == 1),
        ("parked", batch_norm, (small(4001, 32),), lambda p: p.parked and p.split > 1),
        ("rows and columns", rms_backward, (small(67, 200), small(67, 200, seed=1), small(200)), lambda p: p.ahead),
    ),
    *_all(
        "transpose",
        ("tile", _turn, (small(136, 200),), lambda p: p.lines == 1),
        ("bytes", _turn, (small(272, 144, dtype=np.uint8),), lambda p: p.vector_in == p.vector_out == 16),
        ("shifted", _turn, (small(131, 203, dtype=BF16),), lambda p: p.lines == 2),
        ("halo", lambda x, y: x.T + y, (small(131, 203), small(203, 131)), lambda p: p.lines == 3),
        ("small dimensions", lambda x: x.transpose(2, 1, 0).copy(), (small(14, 101, 20),), lambda p: p.vector_in > 1),
    ),
    *_all(
        "scan",
        ("along rows", lambda x: x.cumsum(1), (small(7, 3001),), lambda p: p.lanes > 32 and not p.steps),
        ("down columns", lambda x: x.cumsum(0), (small(601, 36),), lambda p: not p.steps),
        ("in pieces", lambda x: x.cumsum(), (small(40009),), lambda p: p.steps),
    ),
]


def few_processors(device: Device) -> Device:
    """The device's features, on so few processors that small shapes reach every strategy."""
    return replace(device, processors=4, l2_bytes=2**20)
