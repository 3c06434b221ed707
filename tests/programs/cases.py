"""How a program declares its calls."""

import numpy as np

_rng = np.random.default_rng()


def rand(*shape, dtype=np.float32):
    return np.asarray(_rng.standard_normal(shape)).astype(dtype)


def ints(low, high, *shape, dtype=np.int32):
    return np.asarray(_rng.integers(low, high, shape)).astype(dtype)


CALLS = {}


def case(make_calls):
    def seeded():
        _rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
        return make_calls()

    def register(program):
        CALLS[program] = seeded
        return program

    return register
