import shutil
import sys
from pathlib import Path

import pytest

import tuner
from tests.tuner.commands import command


@pytest.fixture(autouse=True)
def in_a_folder_with_kernels(emulated, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).with_name("kernels.py"), "my kernels.py")


def test_a_file_of_hand_written_workloads_is_swept_and_explained(timeline):
    result = command("sweep 'my kernels.py' --shape 5x200 --trials 3")
    assert result.exit_code == 0, result.output
    table = tuner.load()
    assert table.groupby("workload").size().to_dict() == {"my kernels.py::dealt": 3, "my kernels.py::row_sum": 3}
    assert command("explain 'my kernels.py' --shape 5x200").stdout.count("parameters (table)") == 2
    assert "(pinned): THREADS=128" in command("explain 'my kernels.py::row_sum' --params THREADS=128").stdout


def test_a_plain_function_with_shapes_from_a_file():
    Path("shapes.csv").write_text("Shape;DType\n3x40/40/();fp16\n")
    assert command("sweep 'my kernels.py::step' --shapes shapes.csv --trials 1").exit_code == 0
    assert tuner.load()[["shape", "dtype", "status"]].values.tolist() == [["3x40/40/()", "float16", "ok"]]


def test_a_wrong_kernel_is_the_users_and_its_command_reproduces_it():
    result = command("sweep 'my kernels.py::lossy' --shape 5x200 --trials 4")
    assert result.exit_code == 1
    assert "your own kernels are wrong in 2" in result.stderr and "compiler" not in result.stderr
    again = command(result.stderr.partition("reproduce it: FUSER_DEVICE=emulator tuner ")[2].splitlines()[0])
    assert again.exit_code == 1 and "wrong in 1 " in again.stderr


def test_check_takes_them():
    assert command("check 'my kernels.py' --edges 3").exit_code == 0
    assert command("check 'my kernels.py::lossy' --shape 5x200 --edges 0 --params VECTOR=1").exit_code == 1


def test_workloads_lists_what_a_selection_stands_for():
    lines = command("workloads 'my kernels.py::step' --shape '8..16*2xN/N/() N=3' --dtype f16").stdout.splitlines()
    assert [line.split()[3:5] for line in lines[1:]] == [["8x3/3/()", "float16"], ["16x3/3/()", "float16"]]
    assert "survey" in command("workloads").stdout
    assert command("workloads nothing.py").exit_code == 2
