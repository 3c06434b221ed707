import re

import numpy as np
import pytest

import fuser
from fuser import emulator
from tests.hand.pages import DOCS, EXAMPLE, PAGES, examples

OPERATIONS = [name for name, member in vars(fuser.LoopNest).items() if hasattr(member, "__wrapped__")]


@pytest.fixture(autouse=True)
def on_the_emulator(monkeypatch):
    monkeypatch.setenv("FUSER_DEVICE", "emulator")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_shows_what_its_examples_print(page):
    outputs = [(printed, shown) for printed, shown, _ in examples(page)]
    assert any(shown for _, shown in outputs)
    for printed, shown in outputs:
        assert printed == shown


@pytest.mark.parametrize("device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_step_of_the_tutorial_is_right(device, monkeypatch):
    monkeypatch.setenv("FUSER_DEVICE", device)
    for printed, _, names in examples("scheduling.md"):
        if printed:
            nest, x = names["nest"], names["x"]
            np.testing.assert_allclose(nest.compile()(x), names[nest.name].function(x), rtol=1e-5)


@pytest.mark.parametrize(("name", "shape"), [("transpose", (128, 128)), ("softmax", (8, 2048))])
def test_the_tutorial_ends_with_the_traffic_of_the_built_in_kernel(name, shape):
    *_, (_, _, names) = examples("scheduling.md")
    x = fuser.runtime.backend().empty(shape, np.dtype(np.float32))
    x[...] = 1
    with emulator.counting() as counts:
        names[f"fast_{name}"](x)
        names[name](x)
    ours, theirs = counts
    assert ours.read_sectors <= theirs.read_sectors
    assert ours.written_sectors <= theirs.written_sectors
    assert ours.read_sectors == ours.written_sectors == x.nbytes // 32


def test_the_tutorial_counts_its_operations():
    _, *parts = (DOCS / "scheduling.md").read_text(encoding="utf-8").split("\n## ")
    assert len(parts) == 2
    for part in parts:
        code = "".join(example["code"] for example in EXAMPLE.finditer(part))
        used = re.findall(rf"\.({'|'.join(OPERATIONS)})\(", code)
        assert len(used) == int(re.search(r"in (\d+) operations", part)[1]) <= 15


def test_the_reference_has_every_operation():
    page = (DOCS / "loops.md").read_text(encoding="utf-8")
    assert OPERATIONS
    assert [name for name in OPERATIONS if f"| `{name}(" not in page] == []
