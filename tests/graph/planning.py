"""Plans without running, for any device."""

import sys

import numpy as np

from fuser.device import H100
from fuser.planner import make_plan
from fuser.trace.tracer import trace
from fuser.trace.trees import flatten


def plan_of(function, *args, device=H100):
    arrays = []
    flatten(args, [], arrays, [])
    return make_plan(trace(function, args, {}, arrays)[0].program, device)


def blank(*shape, dtype=np.float32):
    """Its memory is never touched, so it may be large."""
    return np.empty(shape, dtype)


def whole(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact."""
    return np.random.default_rng(seed).integers(-8, 9, shape).astype(dtype)


def moved(plan):
    return sum(step.fusion.read_bytes + step.fusion.written_bytes for step in plan.kernels)


def calls_made(action):
    """A measure of work that does not depend on the machine."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def batch_norm(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)
