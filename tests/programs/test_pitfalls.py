"""Shapes and dtypes must be NumPy's, and values must match a float64 run. FUSER_DEVICE=cuda runs them on the GPU."""

import numpy as np
import pytest

import fuser
import tests.programs.pitfalls  # noqa: F401  (declares the programs)
from tests.programs.cases import CALLS


def outputs(result):
    return [np.asarray(output) for output in (result if isinstance(result, tuple | list) else [result])]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("program", CALLS, ids=lambda program: program.__name__)
def test_program_matches_numpy(program):
    compiled = fuser.jit(program)
    for args in CALLS[program]():
        wide = [x.astype(np.float64) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in args]
        for got, like, want in zip(*(map(outputs, (compiled(*args), program(*args), program(*wide)))), strict=True):
            assert (got.shape, got.dtype) == (like.shape, like.dtype)
            if got.dtype.kind == "f":
                scale = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=0, atol=scale * max(3e-4, 2 * np.finfo(got.dtype).eps))
            else:
                np.testing.assert_array_equal(got, want)
