import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fuser import runtime
from fuser.cuda.nvrtc import compile_cubin
from fuser.device import A100, EMULATOR, H100
from fuser.planner import make_plan
from fuser.runtime.emulated import EmulatorBackend
from fuser.schedulers import SCHEDULERS
from tests.schedulers.strategies import STRATEGIES, few_processors

each_strategy = pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda s: f"{s.scheduler}: {s.name}")


def run(strategy, plan, backend):
    strategy.check(runtime.Executable(plan, backend)(strategy.args, ()))


def test_every_scheduler_has_strategies():
    assert {strategy.scheduler for strategy in STRATEGIES} == set(SCHEDULERS)


@each_strategy
def test_on_the_emulator(strategy):
    run(strategy, strategy.plan(EMULATOR), runtime.backend("emulator"))


@each_strategy
def test_the_default_without_clusters(strategy):
    device = few_processors(A100)
    plan = make_plan(strategy.plan(EMULATOR).program, device)
    assert all(launch.cluster == 1 and not launch.dependent for launch in plan.kernels[0].kernel.launches)
    run(strategy, plan, EmulatorBackend(device))
    assert compile_cubin(plan.kernels[0].kernel.source, 80).image


@each_strategy
def test_nvrtc_compiles(strategy):
    kernel = strategy.plan(few_processors(H100)).kernels[0].kernel
    assert compile_cubin(kernel.source, 90).spill_bytes == 0
    if all(launch.cluster == 1 for launch in kernel.launches):
        assert compile_cubin(kernel.source, 80).image


@pytest.mark.gpu
@each_strategy
def test_on_the_gpu(strategy):
    backend = runtime.backend("cuda")
    run(strategy, strategy.plan(few_processors(backend.device)), backend)


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_is_clean(tool):
    """Without CuPy's pool, each array is an allocation of its own, so that a small overrun shows."""
    script = (
        "import cupy; cupy.cuda.set_allocator(None)\n"
        "from tests.schedulers.test_strategies import STRATEGIES, test_on_the_gpu\n"
        "for strategy in STRATEGIES: test_on_the_gpu(strategy)\n"
        "print('ran', len(STRATEGIES))"
    )
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=300)
    assert done.returncode == 0 and f"ran {len(STRATEGIES)}" in done.stdout, done.stdout[-3000:] + done.stderr[-2000:]
    assert "SUMMARY: 0 " in done.stdout
