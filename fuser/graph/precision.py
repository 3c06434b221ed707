"""Picks cheaper instructions: rough ones where their error stays far under the rounding of the 16-bit outputs that
it reaches, and a corrected reciprocal where many elements share a divisor."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import IntEnum

from fuser.graph.nodes import Tensor
from fuser.graph.stages import Stage
from fuser.ir.dtypes import FLOAT32, is_half
from fuser.ir.expr import Const, Expr, Load, Op, loads, walk
from fuser.ir.quotients import quotient, rough_quotient
from fuser.ir.reducers import REDUCERS
from fuser.ir.scalar import op, rebuild


class Slack(IntEnum):
    NONE = 0
    ULPS = 1
    """A few float32 ulp, as the math library has anyway: only continuous operations follow."""
    RELATIVE = 2
    """2⁻¹⁷ of the value: nothing that follows cancels."""


_SCALING = {"multiply", "divide", "negative", "absolute", "square", "sqrt", "maximum", "minimum"}
_CONTINUOUS = {"add", "subtract", "exp", "log", "log1p", "expm1", "tanh", "erf"}


def _not_negative(stages: Sequence[Stage]) -> set[Expr | Tensor]:
    found: set[Expr | Tensor] = set()
    for stage in stages:
        for e in walk(*stage.values):
            match e:
                case Const(value) if not value < 0:
                    found.add(e)
                case Load(source) if source in found:
                    found.add(e)
                case Op("exp" | "square" | "sqrt" | "absolute"):
                    found.add(e)
                case Op("add" | "multiply" | "divide" | "where", (*_, a, b)) if a in found and b in found:
                    found.add(e)
        keeps_sign = not stage.operands and stage.reducer in (None, REDUCERS["add"])
        if stage.reducer is REDUCERS["max_exp_sum"] or (keeps_sign and found.issuperset(stage.values)):
            found.add(stage.tensors[-1])
    return found


def _slack(stages: Sequence[Stage], outputs: Collection[Tensor]) -> dict[Expr | Tensor, Slack]:
    positive, slack = _not_negative(stages), dict[Expr | Tensor, Slack]()

    def allow(things: Sequence[Expr | Tensor], most: Slack) -> None:
        slack.update({thing: min(most, slack.get(thing, most)) for thing in things})

    for stage in reversed(stages):
        allow([*stage.operands, *(tensor for tensor in stage.tensors if tensor in outputs)], Slack.NONE)
        own, values = min(slack.get(tensor, Slack.RELATIVE) for tensor in stage.tensors), stage.values
        if stage.reducer is None and values and stage.tensors[0] in outputs and is_half(values[0].dtype):
            own = Slack.RELATIVE
            values = values[0].args if type(values[0]) is Op and values[0].name == "cast" else ()
            allow([] if values else stage.values, Slack.NONE)
        elif stage.reducer and not (stage.reducer is REDUCERS["add"] and values[0] in positive):
            own = min(own, Slack.ULPS if stage.reducer.rounds else Slack.NONE)
        allow(values, own)
        for e in reversed(walk(*stage.values)):
            if e not in slack:
                continue
            mine, name = slack[e], e.name if type(e) is Op and e.dtype == FLOAT32 else ""
            if type(e) is Load:
                allow([e.source], mine)
            if name in _SCALING or name == "where" or (name == "add" and e in positive):
                allow(e.args, mine)
            else:
                allow(e.args, min(mine, Slack.ULPS) if name in _CONTINUOUS else Slack.NONE)
    return slack


def _widened(e: Expr) -> bool:
    return type(e) is Const or (type(e) is Op and e.name == "cast")


def roughen(stages: Sequence[Stage], outputs: Collection[Tensor]) -> list[Stage]:
    slack = _slack(stages, outputs) if any(is_half(tensor.dtype) for tensor in outputs) else {}
    done: dict[Expr, Expr] = {}
    for e in walk(*(value for stage in stages for value in stage.values)):
        args, allowed = tuple(map(done.__getitem__, e.args)), slack.get(e, Slack.NONE)
        name = e.name if type(e) is Op and e.dtype == FLOAT32 else ""
        if name == "exp" and allowed == Slack.RELATIVE:
            done[e] = op("rough_exp", *args)
        # A quotient of two narrow numbers often lies on a tie, where the last bit decides the rounding.
        elif name == "divide" and allowed >= Slack.ULPS and not all(map(_widened, args)):
            done[e] = rough_quotient(*args)
        elif name == "divide" and e.args[1].free < e.args[0].free and loads(e.args[1]):
            done[e] = quotient(args[0], args[1])
        else:
            done[e] = rebuild(e, args)

    def changed(stage: Stage) -> Stage:
        sums = stage.reducer is REDUCERS["max_exp_sum"] and stage.values[0].dtype == FLOAT32
        if sums and slack.get(stage.tensors[-1]) == Slack.RELATIVE:
            stage = replace(stage, reducer=REDUCERS["max_rough_exp_sum"])
        return stage.rewritten(done.__getitem__)

    return [changed(stage) for stage in stages]
