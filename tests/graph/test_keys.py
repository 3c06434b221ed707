"""A fusion's key names its entry in the tuned tables, so it must depend on the fusion alone."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest

from fuser import schedulers
from fuser.device import H100
from fuser.graph.nodes import positions
from tests.fuzz.programs import generate
from tests.graph.planning import blank, plan_of, softmax


def fuzzed(seeds):
    """The fusions of each seed's program."""
    cases = {seed: generate(Random(seed)) for seed in seeds}
    plans = {seed: plan_of(case.function(), *case.calls[0].made()[1]) for seed, case in cases.items()}
    return {seed: [step.fusion for step in plan.kernels] for seed, plan in plans.items()}


def keys(seeds):
    return {str(seed): [fusion.key for fusion in fusions] for seed, fusions in fuzzed(seeds).items()}


def test_keys_are_the_same_in_a_process_with_another_history():
    script = f"import json; from tests.graph.test_keys import keys; print(json.dumps(keys({range(59, -1, -1)})))"
    environment, root = {**os.environ, "PYTHONHASHSEED": "7"}, Path(__file__).parents[2]
    printed = subprocess.run([sys.executable, "-c", script], env=environment, cwd=root, capture_output=True, check=True)
    assert json.loads(printed.stdout) == keys(range(60))


def test_a_key_does_not_depend_on_which_shapes_came_first():
    older = positions((2, 1013))  # so the position along the second axis is older than that along the first
    plan = plan_of(lambda x: np.lib.stride_tricks.sliding_window_view(x, 1013) * 2, blank(2023))
    first, second = positions((1011, 1013))
    assert second is older[1] and (second + first).args == (first, second)
    (step,) = plan.kernels
    assert step.fusion.statements[0].reads[0].args == step.fusion.loops


def test_a_pickled_fusion_keeps_its_key_and_its_kernel():
    for fusion in (fusion for fusions in fuzzed(range(100, 140)).values() for fusion in fusions):
        copy, params = pickle.loads(pickle.dumps(fusion)), schedulers.default(fusion, H100)
        assert copy.key == fusion.key
        assert schedulers.build(copy, params, H100) == schedulers.build(fusion, params, H100)


def _key(function, x):
    return plan_of(function, x).kernels[0].fusion.key


def test_names_are_no_part_of_a_key():
    assert _key(softmax, blank(8, 64)) == _key(lambda logits: softmax(logits), blank(8, 64))


@pytest.mark.parametrize(
    "x",
    [blank(9, 64), blank(8, 64, dtype=np.float64), blank(8, 65)[:, :64], blank(64, 8).T, blank(513)[1:].reshape(8, 64)],
    ids=["shape", "dtype", "gaps", "order", "alignment"],
)
def test_shapes_and_layouts_are(x):
    assert _key(softmax, x) != _key(softmax, blank(8, 64))


def test_constants_are_to_the_bit():
    assert _key(lambda x: x + 0.0, blank(8)) != _key(lambda x: x + -0.0, blank(8))
