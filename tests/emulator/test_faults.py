"""Each fault is planted in a small kernel, beside the right kernel that is nearest to it."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from fuser import limits

SHARED = "shared memory"
CLUSTER = {"blocks": 2, "cluster": 2}
GRID = {"blocks": 2, "cooperative": True}
HALVES = {"x": np.ones(64, ml_dtypes.bfloat16), "y": np.ones(64, ml_dtypes.bfloat16)}
BARRIER = "cluster_arrive(); cluster_wait();"
STARTED = "cluster_enter(); cluster_wait();"
FETCH = "fetch(wide<1>(&s[t]), wide<1>(&x[i]));"


@pytest.mark.parametrize(
    ("body", "options", "kind", "buffer", "offset", "block", "thread"),
    [
        ("y[i] = x[i + 1];", {"blocks": 2}, "overrun", "x", 512, 1, 63),
        ("y[i] = x[i - 1];", {}, "overrun", "x", -4, 0, 0),
        ("y[i + 1] = 0;", {}, "overrun", "y", 256, 0, 63),
        ("w[t + 200] = 0;", {}, "overrun", "scratch 0", 1024, 0, 56),
        ("s[t + 200] = 0;", {}, "overrun", SHARED, 1024, 0, 56),
        ("s[t - 1] = 0;", {}, "overrun", SHARED, -4, 0, 0),
        ("s[t] = 0;", {"shared": 0}, "overrun", SHARED, 0, 0, 0),
        ("Words<4> v = *wide<4>(&x[60]);", {"x": np.ones(63, np.float32)}, "overrun", "x", 240, 0, 0),
        ("Packed<float, 4> v; v.put(0, *wide<4>(&x[4 * t]));", {}, "overrun", "x", 256, 0, 16),
        ("Packed<float, 4> v; *wide<4>(&y[4 * t]) = v.words<4>(0);", {}, "overrun", "y", 256, 0, 16),
        ("float v = widen(x[i + 1]);", HALVES, "overrun", "x", 128, 0, 63),
        ("y[i + 1] = to_bf16(1.f);", HALVES, "overrun", "y", 128, 0, 63),
        ("y[i] = shuffle(x[i + 1], 0);", HALVES, "overrun", "x", 128, 0, 63),
        ("read_once(wide<4>(&x[4 * t]));", {}, "overrun", "x", 256, 0, 16),
        ("fetch(wide<4>(&s[4 * t]), wide<4>(&x[4 * t]));", {}, "overrun", "x", 256, 0, 16),
        ("fetch(wide<1>(&y[t]), wide<1>(&x[t]));", {}, "overrun", "y", 0, 0, 0),
        ("read_once(wide<1>(s));", {}, "overrun", SHARED, 0, 0, 0),
        ("float a[8]; a[t] = 0;", {}, "overrun", None, None, 0, 8),
        ("Packed<float, 4> v; v.set(t, 0);", {}, "overrun", None, None, 0, 4),
        ("((float*)x)[i] = 0;", {}, "read-only", "x", 0, 0, 0),
        ("Words<4> v = *wide<4>(&x[2 * t]);", {}, "misalignment", "x", 8, 0, 1),
        ("*wide<2>(&s[3 * t]) = {};", {}, "misalignment", SHARED, 12, 0, 1),
        ("fetch(wide<2>(&s[1]), wide<2>(x));", {}, "misalignment", SHARED, 4, 0, 0),
        ("y[i] = s[t];", {}, "uninitialised", SHARED, 0, 0, 0),
        ("if (!b) s[t] = 0; y[i] = s[t];", {"blocks": 2}, "uninitialised", SHARED, 0, 1, 0),
        ("((u8*)s)[4 * t] = 0; y[i] = s[t];", {}, "uninitialised", SHARED, 1, 0, 0),
        ("y[i] = w[t];", {}, "uninitialised", "scratch 0", 0, 0, 0),
        ("y[i + 1000 + int(s[t])] = 0;", {}, "uninitialised", SHARED, 0, 0, 0),
        ("while (s[t] != 0.123f) {}", {}, "uninitialised", SHARED, 0, 0, 0),
        ("y[i] += 1;", {}, "uninitialised", "y", 0, 0, 0),
        ("", {}, "unwritten", "y", 0, None, None),
        ("if (i != 37) y[i] = 0;", {}, "unwritten", "y", 148, None, None),
        ("if (t < 15) *wide<4>(&y[4 * t]) = {};", {"y": np.ones(61, np.float32)}, "unwritten", "y", 240, None, None),
        ("y[t] = 0;", {"blocks": 2}, "race", "y", 0, 1, 0),
        ("s[t] = 0; y[i] = s[(t + 1) % 64];", {}, "race", SHARED, 4, 0, 1),
        ("s[t / 2] = 0;", {}, "race", SHARED, 0, 0, 1),
        ("s[t] = 0; if (t == 40) y[0] = s[3];", {}, "race", SHARED, 12, 0, 40),
        ("s[t] = 0; __syncwarp(); if (t == 40) y[0] = s[3];", {}, "race", SHARED, 12, 0, 40),
        ("s[t] = 0; shuffle(t, 0); y[i] = s[t ^ 1];", {}, "race", SHARED, 4, 0, 0),
        ("s[t] = 0; __syncthreads(); y[i] = s[0]; if (t == 63) s[0] = 1;", {}, "race", SHARED, 0, 0, 63),
        (
            "s[t] = 0; __syncthreads(); y[i] = s[0]; __syncwarp(); if (t == 63) s[0] = 1;",
            *({}, "race", SHARED, 0, 0, 63),
        ),
        ("w[i] = 0; __syncthreads(); if (b) y[i] = w[t];", {"blocks": 2}, "race", "scratch 0", 0, 1, 0),
        (f"w[i] = 0; {BARRIER} y[i] = w[t];", {"blocks": 4, "cluster": 2}, "race", "scratch 0", 252, 3, 63),
        (f"s[t] = 0; {STARTED} y[i] = *peer(&s[t], 1 - b); {BARRIER}", CLUSTER, "race", SHARED, 252, 1, 63),
        (
            f"cluster_arrive(); s[t] = 0; cluster_wait(); y[i] = *peer(&s[t], 1 - b); {BARRIER}",
            *(CLUSTER, "race", SHARED, 252, 1, 63),
        ),
        ("w[i] = 0; grid_sync(); w[127 - i] = 0; y[i] = w[i];", GRID, "race", "scratch 0", 252, 1, 0),
        ("w[t] = 0; __syncthreads(); read_once(wide<1>(&w[t]));", {}, "race", "scratch 0", 0, 0, 0),
        (f"{FETCH} commit_fetches(); await_fetches<0>(); if (t) y[i] = s[0];", {}, "race", SHARED, 0, 0, 1),
        (f"{FETCH} commit_fetches(); __syncthreads(); y[i] = s[t];", {}, "unawaited", SHARED, 0, 0, 0),
        (f"{FETCH} await_fetches<0>(); y[i] = s[t];", {}, "unawaited", SHARED, 0, 0, 0),
        (f"{FETCH} commit_fetches(); await_fetches<1>(); y[i] = s[t];", {}, "unawaited", SHARED, 0, 0, 0),
        (f"{FETCH} s[t] = 0;", {}, "unawaited", SHARED, 0, 0, 0),
        (f"*peer(&s[t], 1 - b) = 0; {BARRIER}", CLUSTER, "peer", SHARED, 0, 0, 0),
        (f"s[t] = 0; {BARRIER} y[i] = *peer(&s[t], 1);", CLUSTER, "peer", SHARED, 0, 0, 0),
        (f"s[t] = 0; {BARRIER} y[i] = *peer(&s[t], 1); cluster_arrive();", CLUSTER, "peer", SHARED, 0, 0, 0),
        ("peer(s, 2);", CLUSTER, "peer", SHARED, 0, 0, 0),
        ("if (t < 40) __syncthreads();", {}, "divergence", None, None, 0, 0),
        ("if (t < 32) __syncthreads(); else __syncthreads();", {}, "divergence", None, None, 0, 0),
        ("if (t != 35) shuffle_xor(t, 1);", {}, "divergence", None, None, 0, 32),
        ("if (t % 2) shuffle_xor(t, 1); else shuffle(t, 1);", {}, "divergence", None, None, 0, 0),
        ("if (t) __syncwarp(); __syncthreads();", {}, "divergence", None, None, 0, 1),
        (f"if (b) {{ {BARRIER} }}", CLUSTER, "divergence", None, None, 1, 0),
        ("cluster_wait();", CLUSTER, "divergence", None, None, 0, 0),
        ("cluster_enter(); cluster_arrive();", CLUSTER, "divergence", None, None, 0, 0),
        ("if (b) grid_sync();", GRID, "divergence", None, None, 1, 0),
        ("grid_sync();", {}, "launch", None, None, 0, 0),
        ("int k = t * 100000000;", {}, "overflow", None, None, 0, 22),
        ("int k = t + 2147483640;", {}, "overflow", None, None, 0, 8),
        ("int k = -2147483647 - t;", {}, "overflow", None, None, 0, 2),
        ("int k = i32(0x80000000u + t); k = -k;", {}, "overflow", None, None, 0, 0),
        ("int k = i32(0x80000000u + t); k /= t - 1;", {}, "overflow", None, None, 0, 0),
        ("y[i] = 7 / (t - 5);", {}, "division", None, None, 0, 5),
        ("y[i] = 7u % u32(t - 5);", {}, "division", None, None, 0, 5),
        ("assume(t < 9);", {}, "assumption", None, None, 0, 9),
        ("if (t == 3) trap();", {}, "trap", None, None, 0, 3),
        ("if (t == 3) __builtin_unreachable();", {}, "trap", None, None, 0, 3),
    ],
)
def test_a_planted_fault_is_reported_with_its_place(bench, body, options, kind, buffer, offset, block, thread):
    fault = bench.fault(body, **options)
    assert (fault.kind, fault.buffer, fault.offset, fault.block, fault.thread) == (kind, buffer, offset, block, thread)


@pytest.mark.parametrize(
    ("body", "options", "source"),
    [
        ("s[t] = x[i]; __syncthreads(); y[i] = s[t ^ 63];", {"blocks": 3}, lambda i: i ^ 63),
        ("s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 1]; __syncwarp(); s[t] = 0;", {}, lambda i: i ^ 1),
        ("y[i] = shuffle_xor(x[i], 5);", {}, lambda i: i ^ 5),
        ("y[i] = shuffle(double(x[i]), t + 1);", {}, lambda i: i // 32 * 32 + (i + 1) % 32),
        ("if (t >= 32) shuffle(t, 0); y[i] = x[i];", {}, lambda i: i),
        ("((u8*)s)[t] = t; __syncthreads(); y[i] = ((u8*)s)[t ^ 1];", {}, lambda i: i ^ 1),
        ("if (t < 16) *wide<4>(&s[4 * t]) = *wide<4>(&x[4 * t]); __syncthreads(); y[i] = s[t];", {}, lambda i: i),
        (
            "float v = x[i]; for (int k = 0; k < 3; k++) { s[t] = v; __syncthreads(); v = s[(t + 1) % 64];"
            "__syncthreads(); } y[i] = v;",
            *({}, lambda i: (i + 3) % 64),
        ),
        (
            f"s[t] = x[i]; {BARRIER} y[i] = *peer(&s[t], 1 - b % 2); {BARRIER}",
            *({"blocks": 4, "cluster": 2}, lambda i: i ^ 64),
        ),
        (f"{STARTED} *peer(&s[t], 1 - b) = x[i]; {BARRIER} y[i] = s[t];", CLUSTER, lambda i: i ^ 64),
        (f"w[i] = x[i]; {BARRIER} y[i] = w[127 - i];", CLUSTER, lambda i: 127 - i),
        (
            "w[i] = x[i]; __syncthreads(); if (t) cluster_enter(); else cluster_arrive(); cluster_wait();"
            "y[i] = w[127 - i];",
            *(CLUSTER, lambda i: 127 - i),
        ),
        (
            "w[i] = x[i]; cluster_arrive(); if (!t) cluster_wait(); __syncthreads(); y[i] = w[127 - i];"
            "if (t) cluster_wait();",
            *(CLUSTER, lambda i: 127 - i),
        ),
        (
            f"float v = x[i]; for (int k = 0; k < 7; k++) {{ s[t] = v; {BARRIER} v = *peer(&s[t], 1 - b); {BARRIER} }}"
            "y[i] = v;",
            *(CLUSTER, lambda i: i ^ 64),
        ),
        (
            f"w[i] = x[i]; {BARRIER} for (int k = 0; k < 5; k++) {{ {STARTED} }} y[i] = w[i ^ 64];",
            CLUSTER,
            lambda i: i ^ 64,
        ),
        ("w[i] = x[i]; grid_sync(); y[i] = w[127 - i]; grid_sync(); w[i] = 0;", GRID, lambda i: 127 - i),
        (f"{FETCH} commit_fetches(); await_fetches<0>(); __syncthreads(); y[i] = s[t ^ 63];", {}, lambda i: i ^ 63),
        (
            f"{FETCH} commit_fetches(); fetch(wide<1>(&s[64 + t]), wide<1>(x)); commit_fetches(); await_fetches<1>();"
            "y[i] = s[t];",
            *({"blocks": 2}, lambda i: i),
        ),
        ("*wide<1>(&y[i]) = read_once(wide<1>(&x[i]));", {}, lambda i: i),
        ("y[i] = 0; y[i] += x[i];", {}, lambda i: i),
        ("static const int table[] = {1, 0}; const int* p = table; y[i] = p[t % 2];", {}, lambda i: 1 - i % 2),
        ("int k = int(x[i] * 1e30f) ^ int(x[0] / x[0]); y[i] = x[i];", {}, lambda i: i),
        (
            "float a[100000]; for (int k = 0; k < 100000; k += 500) a[k] = x[i]; __syncthreads(); y[i] = a[0];",
            {},
            lambda i: i,
        ),
        (
            "int n = 0; for (int k = 0;; k++) if (k % 2) continue; else if (k > 5) break; else n++;"
            "if (t) for (int k = 0; k < 2; k++) n++; else n += 2; do n++; while (n < 7); y[i] = n;",
            *({}, lambda i: 0 * i + 7),
        ),
    ],
)
def test_a_right_kernel_passes(bench, body, options, source):
    y = bench(body, **options)
    np.testing.assert_array_equal(y, source(np.arange(y.size)))


def test_launches_are_ordered(bench):
    y = bench("w[i] = x[i];", "y[i] = bit_cast<float>(read_once(wide<1>(&w[127 - i])));", "w[i] = 0;", blocks=2)
    np.testing.assert_array_equal(y, np.arange(128)[::-1])


def test_shared_memory_does_not_outlive_its_launch(bench):
    fault = bench.fault("s[t] = 0;", "y[i] = s[t];")
    assert (fault.kind, fault.launch) == ("uninitialised", "k1")


def test_a_write_after_read_once_is_a_race(bench):
    assert bench.fault("w[t] = 0;", "read_once(wide<1>(&w[t])); w[t] = 1;").kind == "race"


@pytest.mark.parametrize("loop", ["for (;;) {}", "while (true) {}", "for (int k = 0; k < 1;) __syncthreads();"])
def test_a_hang_is_a_fault(bench, monkeypatch, loop):
    monkeypatch.setattr(limits, "EMULATED_TURNS", 2**21)
    assert bench.fault(loop).kind == "hang"


def test_messages_name_both_sides(bench):
    assert str(bench.fault("y[t] = 0;", blocks=2)) == (
        "race at byte 0 of y in k0, thread 0 of block 1: "
        "no barrier orders this write after a write by thread 0 of block 0"
    )
    assert str(bench.fault("if (t < 40) __syncthreads();")) == (
        "divergence in k0, thread 0 of block 0: it is at __syncthreads on line 3, while thread 40 of block 0 has ended"
    )
    assert bench.fault("int k = t * -100000000;").cause == "22 * -100000000 does not fit 'int', on line 3 of the kernel"


def test_a_fault_can_leave_a_worker_process(bench):
    fault = bench.fault("y[i + 1] = 0;")
    assert vars(pickle.loads(pickle.dumps(fault))) == vars(fault)
