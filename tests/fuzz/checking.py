"""Runs a case through `fuser.jit`, and compares its results and its arguments' memory with NumPy's."""

import itertools
import textwrap
from collections import Counter
from dataclasses import fields, replace
from unittest import mock

import fuser
from fuser import device, planner, runtime
from fuser.runtime.emulated import EmulatorBackend
from tests.fuzz.bounds import Reference, difference, quietly
from tests.fuzz.schedules import Chooser, strategies

_numbers = itertools.count()


def check(case):
    """Returns counts of what ran. An error carries a note with a script that repeats it."""
    description = getattr(device, case.description)
    chooser, counts = Chooser(case.schedules, description), Counter()
    backend = runtime.backend()
    backend = EmulatorBackend(description) if backend.name == "emulator" else backend
    # Kernels are shared among functions of one name, so a new name keeps the case independent of earlier ones.
    jitted = fuser.jit(case.function(f"case_{next(_numbers)}"))

    def make_plan(*args, make_plan=planner.make_plan):
        plan = make_plan(*args)
        counts.update(label for step in plan.kernels for label in strategies(step.params))
        counts.update("shared kernel" for step in plan.kernels if step.kernel.sizes)
        counts.update({"several kernels": len(plan.kernels) > 1, "updates": bool(plan.program.updates)})
        return plan

    try:
        with (
            mock.patch.multiple(planner, choose=chooser, make_plan=make_plan),
            mock.patch.object(runtime, "backend", lambda *_: backend),
        ):
            for number, call in enumerate(case.calls):
                if wrong := _differences(case, call, jitted):
                    raise AssertionError(f"call {number}: {'; '.join(wrong)}")
    except Exception as error:
        error.add_note(reproduction(replace(case, schedules=tuple(chooser.chosen))))
        raise
    return counts


def _differences(case, call, jitted):
    (expected_memories, arguments), (memories, given) = call.made(), call.made()
    results = jitted(*given)
    with quietly():
        reference = Reference(zip(case.parameters, arguments, strict=True))
        for step in case.steps:
            reference.run(step)
        found = [
            difference(name, result, reference.values[name], reference.slack.get(name))
            for name, result in zip(case.outputs, results, strict=True)
        ]
        pairs = enumerate(zip(memories, expected_memories, strict=True))
        return [text for text in (*found, *(difference(f"memory {n}", *pair) for n, pair in pairs)) if text]


def reproduction(case):
    """A script for the root of the repository."""
    parts = "".join(f"    {part.name}={getattr(case, part.name)!r},\n" for part in fields(case))
    schedulers = {type(params).__name__ for params in case.schedules} if isinstance(case.schedules, tuple) else ()
    return (
        textwrap.indent(case.source(), "# ")
        + f"\nfrom fuser.schedulers import {', '.join(sorted(schedulers))}" * bool(schedulers)
        + "\nfrom tests.fuzz.cases import Call, Case, Memory, Step, View"
        + f"\nfrom tests.fuzz.checking import check\ncheck(Case(\n{parts}))"
    )
