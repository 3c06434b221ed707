"""A rough exponential is used only where nothing that follows can cancel."""

import numpy as np
import pytest

from tests.graph.planning import blank, plan_of


@pytest.mark.parametrize(
    ("other", "dtype", "rough"),
    [
        (np.abs, np.float16, True),
        (lambda x: np.abs(x).sum(0), np.float16, True),
        (np.abs, np.float32, False),
        (lambda x: x, np.float16, False),
        (lambda x: x.sum(0), np.float16, False),
        (lambda x: x @ x, np.float16, False),
    ],
    ids=["magnitude", "sum of magnitudes", "wide output", "any sign", "sum", "matrix product"],
)
def test_a_sum_with_an_exponential(other, dtype, rough):
    plan = plan_of(lambda x: (other(x) + np.exp(x)).astype(dtype), blank(200, 200))
    assert any("rough_exp" in step.kernel.source for step in plan.kernels) == rough
