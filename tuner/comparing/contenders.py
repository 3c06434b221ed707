"""The heuristics that can be scored, by name, by file or as functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from fuser import schedulers
from fuser.device import Device
from fuser.heuristics import choice, shelf
from fuser.heuristics.model import Model
from fuser.loops.fusion import Fusion
from fuser.schedulers import Params
from tuner.comparing.findings import ComparisonError
from tuner.fitting.records import Kernel, Records
from workloads.own.files import Script

Function = Callable[[Fusion, Device], Params | Mapping[str, int]]
Heuristic = str | os.PathLike[str] | Function
Heuristics = Heuristic | Sequence[Heuristic] | Mapping[str, Heuristic]


@dataclass(frozen=True)
class Contender:
    pick: Callable[[Kernel], Params]
    learned: frozenset[str] = frozenset()
    """The keys of the kernels that it was fitted on."""


def contenders(heuristics: Heuristics, records: Records) -> dict[str, Contender]:
    if not isinstance(heuristics, Mapping):
        each = heuristics if isinstance(heuristics, Sequence) and not isinstance(heuristics, str) else [heuristics]
        names = [getattr(one, "__name__", None) or str(one) for one in each]
        if len(set(names)) < len(set(each)):
            raise ComparisonError("two heuristics have one name; give them as a dict from names to heuristics")
        heuristics = dict(zip(names, each, strict=True))
    if not heuristics:
        raise ComparisonError("there is no heuristic to score")
    return {name: _contender(one, records) for name, one in heuristics.items()}


def _contender(heuristic: Heuristic, records: Records) -> Contender:
    if callable(heuristic):
        return Contender(partial(_users_pick, heuristic))
    name, models = os.fspath(heuristic), list(shelf.models(records.device.name))
    if name.endswith(".npz"):
        name, models = "model", [Model.read(Path(name))]
    learned = frozenset(key for model in models for key in model.learned)
    match name:
        case "rule":
            return Contender(partial(_first, []))
        case "model":
            return Contender(partial(_first, models), learned)
        case "table":
            return Contender(lambda kernel: choice.winner(kernel.fusion, kernel.device) or _first(models, kernel))
        case "refit":
            return _refit([kernel for kernel in records.kernels if kernel.key in learned])
        case _ if "::" in name:
            return Contender(partial(_users_pick, _function_at(name)))
    raise ComparisonError(f"no heuristic is called {name!r}; give rule, model, table, refit, a .npz or file.py::name")


def _first(models: Sequence[Model], kernel: Kernel) -> Params:
    ranking = choice.ranking(models, kernel.fusion, kernel.device)
    return next(ranking, None) or schedulers.default(kernel.fusion, kernel.device)


def _refit(learned: Sequence[Kernel]) -> Contender:
    """For each kernel, the model as it comes out of a fit that has never seen the kernel's program."""
    from tuner.fitting.training import examples_of, train
    from tuner.fitting.validation import folds

    if not (examples := examples_of(learned)):
        raise ComparisonError("refit needs the rows that the model was fitted on, and this folder has none of them")
    fold_of = folds(example.kernel.program for example in examples)

    @cache
    def fitted(fold: int | None) -> list[Model]:
        others = [example for example in examples if fold_of[example.kernel.program] != fold]
        return [train(others)] if others else []

    return Contender(lambda kernel: _first(fitted(fold_of.get(kernel.program)), kernel))


def _function_at(address: str) -> Function:
    path, _, name = address.rpartition("::")
    if not callable(function := Script.read(path).names.get(name)):
        raise ComparisonError(f"{path} has no function {name}")
    return function


def _users_pick(function: Function, kernel: Kernel) -> Params:
    """Fields that it leaves out keep the rule's value."""
    answer = function(kernel.fusion, kernel.device)
    if isinstance(answer, Mapping):
        fields = {name: int(value) if hasattr(value, "__index__") else value for name, value in answer.items()}
        answer = replace(schedulers.default(kernel.fusion, kernel.device), **fields)
    if not isinstance(answer, Params):
        raise ComparisonError(f"it returned {answer!r}, and must return parameters or a dict of some of their fields")
    schedulers.check(kernel.fusion, answer, kernel.device)
    return answer
