import sys

import pytest

from fuser import runtime
from fuser.cuda import nvrtc
from fuser.errors import DeviceError
from fuser.runtime import choice


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes files of a machine that starts with no GPU and no settings."""
    monkeypatch.setattr(choice, "_ROOT", tmp_path)
    monkeypatch.delenv("FUSER_DEVICE", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def add(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    choice._default.cache_clear()
    yield add
    choice._default.cache_clear()


def card(vendor, kind):
    return {"sys/bus/pci/devices/0000:01:00.0/vendor": f"{vendor}\n", "sys/bus/pci/devices/0000:01:00.0/class": kind}


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({}, False),
        ({"dev/nvidia3": ""}, True),
        ({"dev/nvidiactl": ""}, False),
        ({"usr/lib/wsl/lib/libcuda.so.1": ""}, True),
        (card("0x10de", "0x030200"), True),
        (card("0x10de", "0x060400"), False),
        (card("0x1002", "0x030000"), False),
    ],
)
def test_a_gpu_is_seen_without_its_driver(machine, files, found):
    machine(files)
    assert runtime.has_gpu() is found


@pytest.mark.parametrize("visible", ["", "-1", "none", "-1,0"])
def test_hidden_gpus_count_as_none(machine, monkeypatch, visible):
    machine({"dev/nvidia0": ""})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert runtime.backend().name == "emulator"


def test_the_emulator_says_once_that_it_is_the_default(machine, caplog):
    assert runtime.backend("emulator").name == "emulator"
    assert not caplog.records
    assert runtime.backend() is runtime.backend() is runtime.backend("emulator")
    assert ["no NVIDIA GPU" in message for message in caplog.messages] == [True]


def test_the_argument_comes_before_the_variable_and_that_before_the_default(machine, monkeypatch):
    machine({"dev/nvidia0": ""})
    monkeypatch.setenv("FUSER_DEVICE", "emulator")
    assert runtime.backend().name == "emulator"
    monkeypatch.setenv("FUSER_DEVICE", "tpu")
    assert runtime.backend("emulator").name == "emulator"
    with pytest.raises(DeviceError, match="FUSER_DEVICE is 'tpu'"):
        runtime.backend()
    with pytest.raises(DeviceError, match="the device is 'gpu'"):
        runtime.backend("gpu")


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "fuser.runtime.gpu", raising=False)
    monkeypatch.delattr(runtime, "gpu", raising=False)


def test_a_gpu_without_cupy_is_an_error_that_names_the_fix(machine, no_cupy):
    machine({"dev/nvidia0": ""})
    with pytest.raises(DeviceError, match=r'pip install "\.\[cuda\]".*FUSER_DEVICE=emulator'):
        runtime.backend()


def test_asking_for_cuda_without_a_gpu(machine, no_cupy):
    with pytest.raises(DeviceError, match="none is visible"):
        runtime.backend("cuda")


def test_a_gpu_with_a_broken_driver_is_an_error_that_names_the_fix(machine, monkeypatch):
    pytest.importorskip("cupy")
    from fuser.runtime import driver

    def missing(flags):
        raise RuntimeError("libcuda.so.1 was not found")

    machine({"dev/nvidia0": ""})
    monkeypatch.setattr(driver.cu, "cuInit", missing)
    with pytest.raises(DeviceError, match=r"driver does not start.*nvidia-smi"):
        runtime.backend()


def test_a_missing_nvrtc_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    nvrtc._library.cache_clear()
    with pytest.raises(DeviceError, match=r'pip install "\.\[cuda\]"'):
        nvrtc.compile_cubin("", 90)


@pytest.mark.gpu
def test_the_gpu_describes_itself():
    backend = runtime.backend("cuda")
    facts = backend.xp.cuda.runtime.getDeviceProperties(backend.gpu)
    device = backend.device
    assert (device.name, device.capability) == (facts["name"].decode(), 10 * facts["major"] + facts["minor"])
    assert (device.processors, device.l2_bytes) == (facts["multiProcessorCount"], facts["l2CacheSize"])
    assert 48 * 1024 <= device.shared_per_block <= device.shared_per_processor
    assert (device.max_cluster == 16) == (device.capability == 90)
    assert backend.versions().keys() >= {"driver", "nvrtc", "cupy"}
