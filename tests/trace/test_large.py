"""Long programs, and products that go to the library."""

import numpy as np
import pytest

import fuser
from fuser.plan import MatmulStep


def test_a_chain_of_5000_operations(agrees):
    def chain(x, step):
        for _ in range(2500):
            step = step * 3 % 7
            x = x * 3 + 1
        return x + step

    agrees(chain, np.arange(5, dtype=np.uint32), 1)


def test_a_concatenation_of_200_inputs(agrees):
    agrees(np.concatenate, [np.full(n % 4, n, np.float32) for n in range(200)])


@pytest.mark.parametrize(
    ("product", "by_library"),
    [
        (lambda a, b: a @ b.T, True),
        (lambda a, b: np.einsum("bij,kj->kbi", a, b), True),
        (lambda a, b: a @ a.mT, True),
        (lambda a, b: a @ b[0], False),
        (lambda a, b: a[..., :3] @ b[:, :3].T, False),
    ],
)
def test_only_a_large_product_goes_to_the_library(product, by_library, agrees):
    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in ((2, 70, 40), (60, 40)))
    f = fuser.jit(lambda a, b: product(a + 1, b) * 2)
    agrees(f, a, b)
    assert any(isinstance(step, MatmulStep) for step in f.bind(a, b).plan.steps) == by_library
