import numpy as np
import pytest

import fuser
import tuner

pytestmark = pytest.mark.gpu


def test_every_row_is_timed_and_the_winner_is_used():
    import cupy

    jitted = fuser.jit(lambda x: x.sum(axis=0), device="cuda")
    x = cupy.asarray(np.random.default_rng(0).standard_normal((2048, 768), np.float32))
    table = tuner.tune(jitted, x, trials=6)
    assert table.status.tolist() == ["ok"] * 6
    assert table[["time_us", "floor_us", "registers"]].notna().all(axis=None)
    assert jitted.bind(x).plan.kernels[0].origin == "table"
