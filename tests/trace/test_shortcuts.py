"""A kind of call that comes again takes a shortcut, which must notice whatever the long way would."""

from collections import namedtuple

import numpy as np
import pytest

import fuser
from fuser import shortcuts
from fuser.heuristics import table
from fuser.runtime import ArrayError
from fuser.script import Items, Script

Pair = namedtuple("Pair", "x k")
SCALE = 2


def warm(function, *args, **kwargs):
    jitted = fuser.jit(function)
    for _ in range(2):
        jitted(*args, **kwargs)
    return jitted


def takes(jitted, *args, **kwargs):
    return any(trial(*args, **kwargs) is not shortcuts.MISSED for _, trial in jitted._shortcuts.near(args))


def test_a_shortcut_takes_the_calls_with_its_key_and_no_others(x):
    def calls(x, k):
        text = "".join(["a", "):\n"])
        arguments = [(), (x,), (x.T,), (x[:, 1:],), (x.view(np.int32),), (x, x), (x, k), (x, float(k)), (x, np.int8(k))]
        arguments += [(x, value) for value in (None, True, False, text, len, abs, slice(k), slice(k, k), np.dtype("f"))]
        arguments += [(held,) for held in ([x, k], (x, k), Pair(x, k), [x, k, k], [[x], k], {"a": x}, {"b": x}, {1: x})]
        keywords = [{"a": k}, {text: k}, {"a": x, "b": k}, {"b": k, "a": x}]
        return [(args, {}) for args in arguments] + [((x,), kwargs) for kwargs in keywords]

    for own, (args, kwargs) in enumerate(calls(x, 2)):
        _, trial = warm(lambda *args, **kwargs: 0, *args, **kwargs)._shortcuts.near(args)[0]
        others = calls(x.copy(), 3)
        assert [n for n, (args, kwargs) in enumerate(others) if trial(*args, **kwargs) == 0] == [own]


def test_it_notices_captured_state_answers_and_new_winners(x, monkeypatch):
    held, shift = {"w": np.ones(4, np.float32)}, 1

    def f(x, k):
        return x * held["w"] * SCALE + shift + k if k > 0 else x

    def changes():
        nonlocal shift
        yield
        yield monkeypatch.setitem(globals(), "SCALE", 3)
        yield held.update(w=np.ones(1, np.float32))
        yield (shift := 5)
        yield monkeypatch.setattr(table, "generation", table.generation + 1)

    jitted = fuser.jit(f)
    for _ in changes():
        assert not takes(jitted, x, 1)
        for k in (1, 2, 3):
            held["w"] = held["w"] + 1
            np.testing.assert_array_equal(jitted(x, k), f(x, k))
        assert (takes(jitted, x, 4), takes(jitted, x, 0)) == (True, False)
    np.testing.assert_array_equal(fuser.jit(lambda x: jitted(x, 3) + 1)(x), f(x, 3) + 1)


@pytest.mark.parametrize("traced", [0, 4])
def test_it_notices_how_arguments_overlap(traced):
    def add(a, b):
        a += b

    base = np.zeros(48, np.float32)
    jitted = warm(add, base[16:24], base[traced * 3 :][:8])
    served = [start for start in range(0, 41, 4) if takes(jitted, base[16:24], base[start:][:8])]
    assert served == ([12] if traced else [0, 4, 8, 24, 28, 32, 36, 40])


def test_shapes_in_turn_keep_their_shortcuts_within_a_bound(monkeypatch, traces):
    monkeypatch.setattr(shortcuts, "_SHAPES", 3)
    jitted, arrays = fuser.jit(lambda x: len(x)), [np.empty(size) for size in range(5)]
    assert [jitted(x) for x in arrays * 2] == [0, 1, 2, 3, 4] * 2
    assert [takes(jitted, x) for x in arrays] == [False, False, True, True, True]
    assert len(traces) == 5


def test_each_warm_call_draws_once(x):
    def noisy(x):
        return x + fuser.random.uniform(x.shape)

    jitted, arrays = fuser.jit(noisy), [x, x, x, x[:1], x[:1], x, x[:1]]
    with fuser.random.seeded(1):
        wanted = list(map(noisy, arrays))
    with fuser.random.seeded(1):
        assert all(map(np.array_equal, map(jitted, arrays), wanted))


@pytest.mark.filterwarnings("ignore:.*([Ss]parse|nested)")
def test_tensors_that_differ_in_anything_are_told_apart():
    torch = pytest.importorskip("torch")
    base = torch.arange(40.0)
    x = base[:16].view(4, 4)
    tensors = [x, x.T, x[:3], x.int(), base[1:17].view(4, 4), base[:32].view(4, 8)[:, ::2]]
    for own in tensors:
        jitted = warm(lambda x: 0, own)
        assert [takes(jitted, tensor) for tensor in tensors] == [tensor is own for tensor in tensors]
    jitted = warm(lambda x: 0, x)
    sparse = x.to_sparse(), x.to_sparse_csr(), x.to_sparse_csc(), x.to_sparse_bsr((2, 2))
    nested = (torch.nested.nested_tensor([x, x], layout=layout) for layout in (torch.strided, torch.jagged))
    for unfit in (*sparse, *nested, x.to("meta"), x.to_mkldnn()):
        with pytest.raises(ArrayError):
            jitted(unfit)


def test_a_script_takes_any_number_of_values():
    script = Script("step")
    names = Items(script.let(f"{script.bind(value)} + step") for value in range(5000))
    assert script.returning(names)(1) == list(range(1, 5001))
