import re
import shlex
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import fuser
import tuner
from fuser import runtime
from fuser.sharing.recipes import Recipe
from fuser.trace.dispatch import IMPLEMENTATIONS
from tests.tuner.commands import command
from tuner.check import junit, running
from tuner.check.findings import Finding, Report, Status
from tuner.check.running import Scope, run
from tuner.jobs import KernelTarget, job_of
from workloads import WORKLOADS, WorkloadError

KERNELS = '''
import numpy as np, tuner

SOURCE = """__global__ void twice(const float* x, float* y, int n) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}"""

def kernel(blocks):
    launch = lambda x, out, THREADS: (blocks(x.size, THREADS), THREADS, (x, out, x.size))
    made = tuner.CudaKernel(SOURCE, "twice", params={"THREADS": [32, 64]}, launch=launch, reference=lambda x: 2 * x)
    return tuner.workload(shapes=["256"])(made)

right = kernel(lambda n, threads: -(-n // threads))
no_tail = kernel(lambda n, threads: n // threads)

def crashing(x):
    raise KeyError("<oops>\\x1b")

def idle(x):
    pass

def branching(x):
    return x if x.sum() > 0 else -x

def undefined(x):
    return x * np.nan
'''


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSER_DEVICE", "emulator")
    monkeypatch.chdir(tmp_path)
    Path("my kernels.py").write_text(KERNELS)


def counts(path="junit.xml"):
    root = ElementTree.parse(path).getroot()
    found = {name: len(root.findall(f".//{tag}")) for name, tag in [("tests", "testcase"), ("failures", "failure")]}
    found |= {"errors": len(root.findall(".//error")), "skipped": len(root.findall(".//skipped"))}
    assert found == {name: int(root.get(name)) for name in found}
    return found


def test_a_right_workload_passes_with_default_recorded_and_drawn_parameters():
    results = Path(__file__).parents[2] / "results"
    result = command(f"check logsumexp --edges 6 --junit out/junit.xml --results {shlex.quote(str(results))}")
    assert result.exit_code == 0, result.output
    assert "0 wrong, 0 could not run: 7 cases of 1 workloads" in result.stdout
    found = counts("out/junit.xml")
    assert found["tests"] >= 13 and found["failures"] == found["errors"] == 0
    for origin in ("default parameters", "recorded parameters", "drawn parameters", "shared binaries"):
        assert re.search(rf"{origin} +[1-9]", result.stdout)


def test_an_installed_winner_is_checked():
    case, backend = WORKLOADS["stencil"].case(), runtime.backend()
    (target,) = job_of(case, backend).targets()
    target.install(winner := target.space[7], backend.device)
    report = run([case], backend, Scope(edges=0, draws=0))
    assert [(f.origin, f.params) for f in report.findings] == [
        ("default", target.default.values()),
        ("recorded", winner.values()),
    ]


def test_a_planted_wrong_kernel_fails_and_its_command_reproduces_it(monkeypatch):
    real = KernelTarget.builder.fget

    def builder(target):
        """Wrong only where no plain check looks: at an odd size, and with other parameters than the default."""
        build, default, odd = real(target), target.default, target.fusion.read_bytes // 4 % 2

        def planted(params):
            kernel = build(params)
            return (
                replace(kernel, source=kernel.source.replace("3.0f", "3.001f")) if odd and params != default else kernel
            )

        return planted

    Path("triple.py").write_text("def triple(x):\n    return 3 * x\n")
    with monkeypatch.context() as patch:
        patch.setattr(KernelTarget, "builder", property(builder))
        result = command("check triple.py::triple --shape 64 --edges 6 --seed 5 --junit junit.xml")
        assert result.exit_code == 1, result.output
        failures = re.findall(r"WRONG: .*?(result at .*)\n +reproduce it: (.*)", result.stderr)
        assert len(failures) == counts()["failures"] >= 2
        cause, line = failures[-1]
        assert line in [failure.text for failure in ElementTree.parse("junit.xml").iter("failure")]
        again = command(line)
        assert again.exit_code == 1 and cause in again.stderr and "0 passed, 0 skipped, 1 wrong" in again.stdout
    assert command(line).exit_code == 0


def test_a_wrong_shared_binary_fails_and_its_command_reproduces_it(monkeypatch):
    real = Recipe.sizes
    monkeypatch.setattr(Recipe, "sizes", lambda *args: [size - 1 for size in real(*args)])
    first = command("check total-ax1 --shape 9x40 --edges 0 --draws 0")
    assert first.exit_code == 1 and "1 passed, 0 skipped, 1 wrong" in first.stdout, first.output
    again = command(first.stderr.partition("reproduce it: ")[2].splitlines()[0])
    assert again.exit_code == 1 and "kernel 0, shared: " in again.stderr


def test_edges_find_the_lost_tail_of_a_cuda_kernel():
    assert command("check 'my kernels.py::right' --edges 6 --draws 0").exit_code == 0
    result = command("check 'my kernels.py::no_tail' --edges 6 --draws 0 --junit junit.xml")
    assert result.exit_code == 1, result.output
    assert "no_tail 256 float32," not in result.stderr and counts()["skipped"] == 0
    assert command("check 'my kernels.py::no_tail' --shape 5 --edges 0").exit_code == 1  # it launches nothing


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sofmax", "did you mean softmax"),
        ("gone.py::f", "gone.py"),
        ("'my kernels.py::crashing' --edges 2", "KeyError"),
        ("'my kernels.py::idle' --edges 0", "nothing to check"),
        ("'my kernels.py::branching' --edges 0", "my kernels.py"),
        ("'my kernels.py::undefined' --shape 8 --edges 0", "any kernel would pass"),
        ("argmax-ax1 --shape 3x0 --edges 0", "empty sequence"),
        ("stencil --shape 16384x16384 --edges 0", "emulator's limit"),
        ("stencil --edges 0 --params vector=3", "vector is 3"),
        ("stencil --edges 0 --kernel 1", "no kernel 1"),
        ("stencil --edges 99999999999", "limit"),
        ("stencil --layout strided", "no layout"),
        ("stencil --device tpu", "'cuda' or 'emulator'"),
        ("stencil --results gone", "gone"),
    ],
)
def test_it_cannot_pass_by_doing_nothing(words, cause):
    Path("junit.xml").write_text("<testsuites/>")
    result = command(f"check {words} --junit junit.xml")
    assert result.exit_code == 2 and cause in result.stderr, result.output
    assert counts()["errors"] and not counts()["failures"]


def test_no_case_and_a_lost_case_fail(monkeypatch):
    with pytest.raises(WorkloadError, match="no case is selected"):
        run([], runtime.backend(), Scope())
    monkeypatch.setattr(running, "measure", lambda targets, *args, **options: list(targets))
    assert run([WORKLOADS["stencil"].case()], runtime.backend(), Scope(edges=0)).status is Status.UNABLE
    assert Report([Finding(Status.SKIPPED)]).status is Status.UNABLE


def test_a_report_that_cannot_be_written_is_refused_at_once():
    result = command("check --junit 'my kernels.py/junit.xml'")
    assert result.exit_code == 2 and "cannot write" in result.stderr


def test_text_stays_text_in_the_xml():
    junit.write(Report([Finding(Status.UNABLE, '"/><x>&\x00\udc80')]), Path("junit.xml"))
    assert ElementTree.parse("junit.xml").find(".//error").get("message") == '"/><x>&\ufffd\ufffd'


@pytest.mark.parametrize(
    ("planted", "message"),
    [
        (lambda x: x[()] + 1 // 0, "NumPy has a result, but fuser raises ZeroDivisionError"),
        (lambda x: x.astype(float), r"fuser returns float64\[0, 3\], and NumPy float32\[0, 3\]"),
    ],
)
def test_a_planted_fault_of_the_tracer_is_wrong(planted, message, monkeypatch):
    monkeypatch.setitem(IMPLEMENTATIONS, np.flip, planted)
    with pytest.raises(AssertionError, match=message):
        tuner.testing.check(lambda x: np.flip(x), shapes=(0, 3), edges=0)


def test_a_result_where_numpy_raises_is_wrong(monkeypatch):
    monkeypatch.setitem(IMPLEMENTATIONS, np.max, np.sum)
    with pytest.raises(AssertionError, match="fuser has a result, but NumPy raises ValueError"):
        tuner.testing.check(lambda x: np.max(x), shapes="0", edges=0)


def test_from_pytest_a_failure_gives_the_call_that_reproduces_it(monkeypatch):
    @fuser.jit
    def shifted(x, b):
        return np.flip(x) + b

    options = {"shapes": "4x6/6", "dtypes": np.float16, "layouts": "cropped", "edges": 0, "draws": 0}
    assert tuner.testing.check(shifted, **options).having(Status.PASSED)
    monkeypatch.setattr(KernelTarget, "builder", property(lambda target: lambda params: 1 // 0))
    with pytest.raises(AssertionError, match="crashed: ZeroDivisionError") as failure:
        tuner.testing.check(shifted, **options)
    with pytest.raises(AssertionError, match=r"4x6/6 float16 cropped, kernel 0, pinned: .* crashed"):
        eval(str(failure.value).partition("reproduce it: ")[2], {"tuner": tuner, "shifted": shifted})


def test_from_pytest_params_may_be_the_text_of_a_row():
    (finding,) = tuner.testing.check("stencil", params="threads=64", edges=0).findings
    assert (finding.origin, finding.params["threads"]) == ("pinned", 64)


def test_from_pytest_what_cannot_run_is_an_error():
    with pytest.raises(tuner.testing.CouldNotRun, match=r"reproduce it: tuner check 'my kernels\.py::crashing'"):
        tuner.testing.check("my kernels.py::crashing", edges=0)
    with pytest.raises(WorkloadError, match="edges must be an integer of 0 or more"):
        tuner.testing.check("stencil", edges=-1)


@pytest.mark.gpu
def test_on_a_gpu():
    assert command("check layer_norm_bwd 'my kernels.py::right' --shape 64x96 --edges 6 --device cuda").exit_code == 0
    assert command("check 'my kernels.py::no_tail' --edges 6 --device cuda").exit_code == 1
