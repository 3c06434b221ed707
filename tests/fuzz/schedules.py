"""Draws legal parameters for each kernel that the planner asks about."""

from dataclasses import fields, replace
from random import Random

from fuser.loops.fusion import volume
from fuser.schedulers import Scan, candidates, default

_COUNTS = ("cluster", "split", "batch", "rounds")
"""Parameters that turn a strategy on when they pass 1."""


def strategies(params):
    """Labels to count by. A parameter that may be 0 picks a strategy."""
    labels = []
    for parameter in fields(params):
        value, allowed = getattr(params, parameter.name), parameter.metadata["allowed"]
        if value != allowed[0] and (allowed[0] == 0 or parameter.name in _COUNTS):
            labels.append(f"{parameter.name}={value}" if allowed[0] == 0 and len(allowed) < 8 else parameter.name)
    return [params.scheduler, *(f"{params.scheduler} {label}" for label in labels)]


def _affordable(params, fusion):
    """Millions of idle threads would take the emulator minutes."""
    if isinstance(params, Scan):
        padded = volume(fusion.kept) * max(params.steps, 1) * params.span(fusion)
        return padded < 2**18 + 8 * volume(fusion.loops)
    if not hasattr(params, "split"):
        return True
    return params.kept_blocks(fusion) * params.split * params.cluster * params.threads < 2**17 + volume(fusion.loops)


def _mutated(random, params, fusion, device):
    """Any record that `legal` accepts, a few steps from `params`."""
    for _ in range(random.choice((3, 8, 20))):
        changes = {}
        for parameter in random.sample(fields(params), random.choice((1, 1, 2, 3))):
            allowed = parameter.metadata["allowed"]
            changes[parameter.name] = random.choice(allowed[: random.choice((2, 4, 8, 8, 16, 40))])
        threads = changes.get("threads", params.threads)
        if hasattr(params, "lanes") and ("lanes" in changes or not fusion.kept) and random.random() < 0.5:
            changes["lanes"] = threads // (random.choice((1, 2, 4, 32)) if fusion.kept else 1)
        changed = replace(params, **changes)
        options = [changed, *(replace(changed, unroll=n) for n in (1, 2, 3, 4, 6, 8, 16) if hasattr(params, "unroll"))]
        params = next((x for x in options if x.legal(fusion, device) and _affordable(x, fusion)), params)
    return params


class Chooser:
    """Stands in for `fuser.heuristics.choose`. A kernel keeps its parameters from call to call while they are legal,
    as pinned ones would, so that calls share kernels."""

    def __init__(self, schedules, description):
        self.chosen = []
        self._given = iter(schedules) if isinstance(schedules, tuple) else iter(())
        self._random = Random(0 if isinstance(schedules, tuple) else schedules)
        self._way = self._random.choice(("default", "candidate", "near the default", "near a candidate"))
        self._description, self._earlier = description, {}

    def __call__(self, fusion, device):
        rule = default(fusion, self._description)
        assert rule.legal(fusion, self._description), f"the default {rule!r} is illegal"
        params = next(self._given, None) or self._draw(fusion, rule)
        if type(params) is not type(rule) or not params.legal(fusion, device):
            params = default(fusion, device)
        self.chosen.append(params)
        self._earlier[fusion.name] = params
        return params, "rule"

    def _draw(self, fusion, rule):
        earlier, device = self._earlier.get(fusion.name), self._description
        if self._way == "default":
            return rule
        if type(earlier) is type(rule) and earlier.legal(fusion, device):
            return earlier
        if self._way == "near the default":
            return _mutated(self._random, rule, fusion, device)
        by_strategy = {}
        for params in candidates(fusion, device):
            by_strategy.setdefault(tuple(strategies(params)), []).append(params)
        params = self._random.choice(self._random.choice(list(by_strategy.values())))
        return params if self._way == "candidate" else _mutated(self._random, params, fusion, device)
