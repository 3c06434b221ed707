import os
import pickle
import uuid
from dataclasses import replace

import pytest

from fuser.cuda import nvrtc, prelude
from fuser.cuda.kernel import Launch
from fuser.device import A100, EMULATOR, H100
from fuser.errors import CompileError
from fuser.graph.nodes import Tensor
from fuser.ir.dtypes import FLOAT32
from fuser.runtime import binaries, compile_count, compile_kernel, disk

FLOATS = Tensor((32,), FLOAT32)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def kernel(hand):
    """One that no cache has seen."""
    body = f"y0[threadIdx.x] = shuffle_xor(rough_exp(x0[threadIdx.x]), 1) * n0;  // {uuid.uuid4()}"
    return hand.step(body, reads=[FLOATS], writes=[FLOATS], sizes=(1,)).kernel


def compiles_in_a_new_process(kernel, device=H100, **options):
    binaries._obtain.cache_clear()
    before = compile_count()
    binary = compile_kernel(kernel, "cuda", device, **options)
    return compile_count() - before, binary


def entries(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


@pytest.mark.parametrize("device", [A100, H100], ids=["sm_80", "sm_90"])
def test_nvrtc_gives_a_cubin_and_its_registers(kernel, device):
    binary = compile_kernel(kernel, "cuda", device)
    assert binary.image.startswith(b"\x7fELF")
    assert 4 <= binary.registers <= 32
    assert binary.spill_bytes == 0
    assert pickle.loads(pickle.dumps(binary)) == binary


def test_registers_and_spills_are_those_of_the_worst_entry():
    source = """KERNEL(32, 1) before(float* x) { *x = 0; }
      KERNEL(1024, 2) greedy(float* x) {
        float held[48];
        _Pragma("unroll") for (int i = 0; i < 48; i++) held[i] = x[i * 1024 + threadIdx.x];
        __syncthreads();
        _Pragma("unroll") for (int i = 0; i < 48; i++) x[i * 1024 + 1023 - threadIdx.x] = held[i];
      }
      KERNEL(32, 1) after(float* x) { *x = 1; }"""
    binary = nvrtc.compile_cubin(source, 90)
    assert binary.registers == 32
    assert binary.spill_bytes > 0


def test_an_error_names_its_line_in_the_kernel():
    with pytest.raises(CompileError, match=r"kernel.cu\(2\).*nonsense"):
        nvrtc.compile_cubin("KERNEL(32, 1) broken() {\n  nonsense;\n}", 90)


def test_an_unknown_gpu_is_a_compile_error():
    with pytest.raises(CompileError, match="sm_35"):
        nvrtc.compile_cubin("", 35)


@pytest.mark.parametrize(("name", "device"), [("cuda", H100), ("emulator", EMULATOR)])
def test_kernels_with_one_source_share_a_binary(kernel, name, device):
    before = compile_count()
    variants = [replace(kernel, sizes=(n,), launches=(Launch("by_hand", n, 32),)) for n in range(1, 30)]
    assert len({id(compile_kernel(variant, name, device)) for variant in variants}) == 1
    assert compile_count() == before + 1


def test_kernels_compiled_together_keep_their_order(kernel):
    other = replace(kernel, source=kernel.source.replace("rough_exp", "rough_reciprocal"))
    before = compile_count()
    together = binaries.compile_together([kernel, other, kernel], "cuda", H100)
    assert together == [compile_kernel(each, "cuda", H100) for each in (kernel, other, kernel)]
    assert together[0] != together[1]
    assert compile_count() == before + 2


def test_the_disk_keeps_the_image_and_its_registers(kernel):
    count, binary = compiles_in_a_new_process(kernel)
    assert count == 1
    assert compiles_in_a_new_process(kernel) == (0, binary)


def test_whatever_changes_the_code_changes_the_key(kernel, monkeypatch):
    compile_kernel(kernel, "cuda", H100)
    assert compiles_in_a_new_process(kernel, A100)[0] == 1
    text = prelude.gpu()
    changes = [
        (prelude, "gpu", lambda: text + "\n"),
        (nvrtc, "OPTIONS", (*nvrtc.OPTIONS, "-DX")),
        (nvrtc, "version", lambda: "99.0"),
    ]
    for change in changes:
        monkeypatch.setattr(*change)
        assert compiles_in_a_new_process(kernel)[0] == 1


def test_the_disk_can_be_bypassed(kernel, cache):
    compile_kernel(kernel, "cuda", H100, disk=False)
    assert not cache.exists()
    compile_kernel(kernel, "cuda", H100)
    assert compiles_in_a_new_process(kernel, disk=False)[0] == 1


@pytest.mark.parametrize("kept", [0, 10, 500])
def test_a_truncated_entry_is_replaced(kernel, cache, kept):
    binary = compile_kernel(kernel, "cuda", H100)
    (entry,) = entries(cache)
    os.truncate(entry, kept)
    assert compiles_in_a_new_process(kernel) == (1, binary)
    assert compiles_in_a_new_process(kernel) == (0, binary)


def test_a_cache_folder_that_cannot_be_made_is_only_slower(kernel, cache):
    cache.write_text("a file in the way")
    assert compile_kernel(kernel, "cuda", H100).registers
    assert cache.read_text() == "a file in the way"


def test_the_disk_is_bounded_and_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setattr(disk, "SHARD_BYTES", 3500)
    neighbours = [key for key in map(str, range(3000)) if disk._path(key).parent.name == "00"][:4]
    for age, key in enumerate(neighbours[:3]):
        disk.write(key, bytes(1000))
        os.utime(disk._path(key), (age, age))
    disk.read(neighbours[0])
    disk.write(neighbours[3], bytes(1000))
    assert [disk.read(key) is not None for key in neighbours] == [True, False, True, True]
    assert len(entries(cache)) == 3
