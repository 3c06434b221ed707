"""Finds sums that depend on another reduction of the same value, and makes each pair one reduction."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fuser.graph.nodes import Tensor
from fuser.graph.stages import Stage, makers_of
from fuser.ir import scalar
from fuser.ir.dtypes import kind
from fuser.ir.expr import Const, Expr, Load, Op, load
from fuser.ir.reducers import REDUCERS
from fuser.ir.rewrite import rewriter


def _count(stage: Stage) -> Expr:
    return scalar.const(math.prod([stage.shape[axis] for axis in stage.over]), stage.values[0].dtype)


def _partner(stage: Stage, x: Expr, result: Expr, reducer: str, makers: Mapping[Tensor, Stage]) -> Stage | None:
    """The stage behind `result`, if it folds `x` with `reducer` over the same elements as `stage`."""
    other = makers.get(result.source) if type(result) is Load and result.args == stage.element else None
    if other and other.reducer is REDUCERS[reducer] and not other.running:
        return other if (other.shape, other.over, other.values) == (stage.shape, stage.over, (x,)) else None
    return None


def _pair(stage: Stage, makers: Mapping[Tensor, Stage]) -> tuple[str, Expr, Stage] | None:
    match stage.values[0]:
        case Op("square" | "multiply", (Op("subtract", (x, Op("divide", (total, count)))) as gap, *again)):
            if all(factor is gap for factor in again) and count is _count(stage):
                other = _partner(stage, x, total, "add", makers)
                return ("moments", x, other) if other else None
        case Op("exp", (Op("subtract", (x, top)),)):
            match x, top:  # A maximum of 16-bit floats is one of them, so rounding it changes nothing.
                case Op("cast", (narrow,)), Op("cast", (Op("cast", (wide,)) as rounded,)) if (
                    rounded.dtype == narrow.dtype
                ):
                    top = wide
            other = _partner(stage, x, top, "maximum", makers)
            return ("max_exp_sum", x, other) if other else None
    return None


def join_pairs(stages: Sequence[Stage]) -> list[Stage]:
    """Σ (x − mean x)² joins its mean, and Σ exp(x − max x) its maximum, so that each takes one pass over x."""
    makers = makers_of(stages)
    joined: dict[Stage, Stage] = {}
    parts: dict[Tensor, tuple[str, Stage]] = {}
    for stage in stages:
        if stage.reducer is REDUCERS["add"] and not stage.running and kind(stage.values[0].dtype) == "f":
            pair = _pair(stage, makers)
            if pair and pair[2] not in joined:
                reducer, x, first = pair
                names = ("count", "mean", "deviations") if reducer == "moments" else ("top", "total")
                tensors = tuple(Tensor(stage.tensors[0].shape, x.dtype, name=name) for name in names)
                joined[first] = replace(first, tensors=tensors, reducer=REDUCERS[reducer])
                parts[first.tensors[0]] = names[-2], joined[first]
                parts[stage.tensors[0]] = names[-1], joined[first]
    if not joined:
        return list(stages)

    def from_pair(e: Expr) -> Expr:
        match e:
            case Op("divide", (Load(source, at), Const() as count)) if source in parts:
                part, pair = parts[source]
                return load(pair.tensors[1], at) if part == "mean" and count is _count(pair) else e
            case Load(source, at) if source in parts and parts[source][0] != "mean":
                part, pair = parts[source]
                top, last = load(pair.tensors[0], at), load(pair.tensors[-1], at)
                if part == "total":  # As written, a row of -inf sums exp(-inf + inf).
                    return scalar.where(scalar.op("equal", top, -np.inf), np.nan, last)
                return top if part == "top" else last
        return e

    rewrite = rewriter(from_pair)
    return [
        new.rewritten(rewrite) for stage in stages for new in (*([joined[stage]] if stage in joined else []), stage)
    ]
