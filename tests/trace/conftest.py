import copy
import sys

import numpy as np
import pytest

import fuser


@pytest.fixture
def x():
    return np.arange(12, dtype=np.float32).reshape(3, 4) - 4


@pytest.fixture
def traces(monkeypatch):
    """The programs that were traced, as the test goes on."""
    module, programs = sys.modules["fuser.jit"], []
    trace = module.trace

    def recording(*args):
        traced, arrays = trace(*args)
        programs.append(traced.program)
        return traced, arrays

    monkeypatch.setattr(module, "trace", recording)
    return programs


def assert_same(got, want):
    if isinstance(want, dict):
        assert (type(got), list(got)) == (type(want), list(want))
        assert_same(list(got.values()), list(want.values()))
    elif isinstance(want, tuple | list):
        assert type(got) is type(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, np.ndarray | np.generic):
        np.testing.assert_allclose(got, want, rtol=1e-6 if want.dtype.kind == "f" else 0, strict=True)
    else:
        assert (type(got), got) == (type(want), want)


@pytest.fixture
def agrees():
    """Asserts that a jitted function returns what its plain one does, and leaves the arguments the same."""

    def check(function, *args, **kwargs):
        jitted = function if isinstance(function, fuser.Jitted) else fuser.jit(function)
        ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
        assert_same((jitted(*ours[0], **ours[1]), ours), (jitted.function(*theirs[0], **theirs[1]), theirs))

    return check
