import numpy as np
import pytest

from fuser.emulator import Traffic, counting

X = np.zeros(4096, np.float32)


def traffic(bench, body):
    with counting() as counts:
        bench(f"{body} y[i] = 0;", x=X, threads=32, shared=16384)
    (count,) = counts
    assert (count.written_sectors, count.ideal_written_sectors) == (4, 4)
    return count


@pytest.mark.parametrize(
    ("body", "sectors", "ideal"),
    [
        ("float v = x[t];", 4, 4),
        ("float v = x[t + 1];", 5, 4),
        ("float v = x[8 * t];", 32, 4),
        ("float v = x[0];", 1, 1),
        ("Words<4> v = *wide<4>(&x[4 * t]);", 16, 16),
        ("for (int k = 0; k < 4; k++) float v = x[4 * t + k];", 64, 16),
        ("for (int k = 0; k < 2; k++) if (t >= 16 || k) float v = x[64 * k + t];", 6, 6),
        ("for (int k = 0; k < 2; k++) { for (int j = 0; j < t; j++) {} float v = x[64 * k + t]; }", 8, 8),
    ],
)
def test_sectors(bench, body, sectors, ideal):
    count = traffic(bench, body)
    assert (count.read_sectors, count.ideal_read_sectors, count.wavefronts) == (sectors, ideal, 0)


@pytest.mark.parametrize(
    ("body", "wavefronts", "ideal"),
    [
        ("s[t] = 0;", 1, 1),
        ("s[2 * t] = 0;", 2, 1),
        ("s[32 * t] = 0;", 32, 1),
        ("s[33 * t] = 0;", 1, 1),
        ("((u8*)s)[t] = 0;", 1, 1),
        ("if (!t) s[0] = 0; __syncwarp(); float v = s[0];", 2, 2),
        ("*wide<2>(&s[2 * t]) = {};", 2, 2),
        ("*wide<2>(&s[4 * t]) = {};", 4, 2),
        ("*wide<4>(&s[4 * t]) = {};", 4, 4),
        ("*wide<4>(&s[36 * t]) = {};", 4, 4),
        ("*wide<4>(&s[t % 8 * 32 + t / 8 * 4]) = {};", 32, 4),
        ("if (t < 8) fetch(wide<4>(&s[8 * t]), wide<4>(&x[4 * t]));", 2, 1),
    ],
)
def test_wavefronts(bench, body, wavefronts, ideal):
    count = traffic(bench, body)
    assert (count.wavefronts, count.ideal_wavefronts, count.bank_conflicts) == (wavefronts, ideal, wavefronts - ideal)


def test_counts_add_up_over_warps_blocks_and_launches(bench):
    with counting() as counts:
        bench("w[i] = x[i];", "y[i] = w[i];", blocks=2)
    bench("y[i] = x[i];")
    assert counts == [Traffic(32, 32, 32, 32, 0, 0)]
