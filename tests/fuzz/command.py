"""Runs many cases on the device that FUSER_DEVICE names: python -m tests.fuzz 2000 --processes 14"""

import argparse
import multiprocessing
import os
import signal
import threading
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from random import Random

from fuser.errors import DeviceError
from tests.fuzz.checking import check, reproduction
from tests.fuzz.programs import generate

_CPU_SECONDS = 60
"""For one case. Past them its process ends, and the case counts as failed."""


def run(seed):
    """Counts, the report of a failure, and whether the process is fit for more."""
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        return check(generate(Random(seed))), "", True
    except Exception as error:
        fit = not isinstance(error, DeviceError) and not type(error).__module__.startswith("cupy")
        return Counter(), "".join(traceback.format_exception(error, limit=-6)), fit


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first case; the others follow it")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    seeds, totals, lock = iter(range(options.first, options.first + options.cases)), Counter(), threading.Lock()

    def work():
        """Runs cases in one process, until there are none left or it is unfit. Returns whether to start another."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for seed in seeds:
                try:
                    counts, report, fit = pool.submit(run, seed).result()
                except BrokenProcessPool:
                    counts, report, fit = {}, f"crashed or hung\n{reproduction(generate(Random(seed)))}", False
                with lock:
                    totals.update(counts, cases=1, failures=bool(report))
                    if report:
                        print(f"==== case {seed} failed\n{report}", flush=True)
                    if totals["cases"] % 500 == 0:
                        print(f"{totals['cases']} cases, {totals['failures']} failures", flush=True)
                if not fit:
                    return True
        return False

    def lane(_):
        while work():
            pass

    with ThreadPoolExecutor(options.processes) as lanes:
        list(lanes.map(lane, range(options.processes)))
    cases, failures = totals.pop("cases", 0), totals.pop("failures", 0)
    print(*(f"{count:7}  {label}" for label, count in sorted(totals.items())), sep="\n")
    print(f"{cases} cases from seed {options.first}, {failures} failures")
    return bool(failures)
