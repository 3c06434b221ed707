"""Sweeps over several emulators, of this machine or of a Dask cluster on it."""

import fcntl
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext

import numpy as np
import pytest

import tuner
from fuser.device import A100, H100
from fuser.planner import make_plan
from fuser.runtime.emulated import EmulatorBackend
from tests.tuner.commands import command
from tests.tuner.pretending import TimedEmulator
from tuner.engine import Budget, Ledger, sweeping
from tuner.engine.lane import Lane
from tuner.jobs import PlannedJob, job_of
from tuner.workers.station import Station
from workloads import select

CASES = "sweep total-ax1 --shape 3x40 --shape 3x41 --shape 3x42 --dtype float32 --trials 4"


@pytest.fixture(autouse=True)
def in_an_empty_folder(emulated, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def assert_complete(result, folder):
    assert result.exit_code == 0, result.output
    table = tuner.load()
    assert table.groupby("shape").size().tolist() == [4, 4, 4] and set(table.status) == {"ok"}
    assert sum(path.read_text().count(",ok,") for path in folder.glob("results/*/*.csv")) == 12


def test_two_devices_finish_the_table_although_a_worker_is_killed(monkeypatch, tmp_path):
    real, lanes, killed = Lane.measure, [], []

    def measure(lane, *args):
        lanes.append(lane)
        if len(lanes) == 3:
            killed.append(lane._worker.call(lambda rig: os.getpid()))
            os.kill(killed[0], signal.SIGKILL)
        return real(lane, *args)

    monkeypatch.setattr(Lane, "measure", measure)
    assert_complete(command(f"{CASES} --devices 0,1"), tmp_path)
    assert killed and len(set(lanes)) >= 2


def test_each_gpu_model_has_its_own_rows_and_its_own_winner(tmp_path, data_folder):
    (case,) = select(["silu_mul"], [(3, 40)], ["float32"])

    def station(device):
        return type("Model", (TimedEmulator,), {"backend": lambda station: EmulatorBackend(device)})()

    def order(backend):
        job = job_of(case, backend)
        plan = make_plan(job.plan.program, backend.device)
        return PlannedJob(job.labels, job.verifier, portable=True, plan=plan).targets()

    with sweeping([station(H100), station(A100)], Ledger(tmp_path)) as sweep:
        results = list(sweep.run([order, order], Budget(2)))
    assert [len(result.standing.ranking) for result in results] == [2, 2]
    assert tuner.load(tmp_path).groupby("device").size().to_dict() == {H100.name: 2, A100.name: 2}
    assert len(list(data_folder.glob("winners/*/*/*.json"))) == 2


def test_two_sweeps_share_a_folder_that_is_read_meanwhile(tmp_path):
    x, seen = np.ones((3, 40), np.float32), []
    with ThreadPoolExecutor() as threads:
        sweeps = [threads.submit(tuner.tune, lambda x: -x, x[:rows], trials=3, out=tmp_path) for rows in (2, 3)]
        while wait(sweeps, timeout=0.2).not_done:
            seen.append(len(tuner.load(tmp_path)))
    assert [len(sweep.result()) for sweep in sweeps] == [3, 3]
    assert seen == sorted(seen) and len(tuner.load(tmp_path)) == 6


@pytest.mark.parametrize("timed", [True, False])
def test_a_turn_that_times_has_the_gpu_alone(timed, tmp_path):
    with Station(timed=timed, lock=tmp_path / "lock").turn(), open(tmp_path / "lock") as other:
        with pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(BlockingIOError) if timed else nullcontext():
            fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)


def test_a_dask_cluster_finishes_the_table_although_a_worker_is_killed(monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    real, rows = Ledger.append, []
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        processes = client.run(os.getpid)

        def append(ledger, *args):
            rows.append(real(ledger, *args))
            if len(rows) == 2:
                busy = next(address for address, tasks in client.processing().items() if tasks)
                os.kill(processes[busy], signal.SIGKILL)

        monkeypatch.setattr(Ledger, "append", append)
        assert_complete(command(f"{CASES} --dask {cluster.scheduler_address}"), tmp_path)
        assert set(client.run(os.getpid).values()) != set(processes.values())


@pytest.mark.parametrize(
    ("options", "message"), [("--dask nonsense://x", "no Dask scheduler"), ("--dask x --devices 0", "not both")]
)
def test_bad_addresses_get_one_line(options, message):
    pytest.importorskip("distributed")
    result = command(f"sweep silu_mul {options}")
    assert result.exit_code == 2 and message in result.stderr


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tuner.engine.cluster", None)
    result = command("sweep silu_mul --dask tcp://127.0.0.1:1")
    assert result.exit_code == 2 and '".[dask]"' in result.stderr
