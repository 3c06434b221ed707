"""Whatever the function reads besides its arguments, a later change to it is noticed."""

import collections
import contextvars
import dataclasses
import enum
import functools
import itertools
import os
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest
from numpy import zeros

import fuser
from fuser.script import Script
from fuser.trace.arguments import Arguments
from fuser.trace.capture import Capture
from fuser.trace.state import CURRENT, Trace

GAIN = 2.0


def helper(x):
    y = zeros(x.shape, x.dtype)
    y[:] = x * GAIN
    return y


class Base:
    def __call__(self, x):
        return helper(x)

    @staticmethod
    def static(x):
        return helper(x)


class Model(Base):
    shift = 0

    def __init__(self):
        self.options = {"gains": [1, 2]}

    def __call__(self, x):
        return super().__call__(x) + self.shift

    @property
    def gain(self):
        return GAIN

    @classmethod
    def shifted(cls, x):
        return x + cls.shift


class Lenient:
    def __getattr__(self, name):
        return GAIN


@dataclasses.dataclass(slots=True)
class Config:
    gain: float = 2.0


class Point(NamedTuple):
    x: float

    def doubled(self):
        return self.x * 2


class Mode(enum.Enum):
    ONLY = 1

    def gain(self):
        return GAIN


@functools.singledispatch
def dispatched(x):
    return helper(x)


@dataclasses.dataclass(frozen=True)
class Key:
    size: int


@dataclasses.dataclass
class Late:
    gain: float = dataclasses.field(default_factory=lambda: GAIN)


def imports(x):
    import numpy

    from tests.trace import test_capture

    return numpy.asarray(x) * test_capture.GAIN


MODEL, LENIENT, ALIAS = Model(), Lenient(), sys.modules[__name__]


@pytest.fixture
def notices(x, traces):
    """Asserts that the trace is reused before and after the change, and that the result follows it."""

    def check(function, change, count=2):
        jitted, before = fuser.jit(function), function(x)
        for _ in range(2):
            np.testing.assert_array_equal(jitted(x), before, strict=True)
        change()
        assert not np.array_equal(function(x), before)
        for _ in range(2):
            np.testing.assert_array_equal(jitted(x), function(x), strict=True)
        assert len(traces) == count

    return check


@pytest.mark.parametrize(
    "function",
    [
        helper,
        imports,
        dispatched,
        lambda x: x * globals().get("GAIN", 1.0),
        MODEL,
        functools.partial(helper),
        lambda x: ALIAS.helper(x),
        lambda x: Model.static(x),
        lambda x: x * MODEL.gain,
        lambda x: x * LENIENT.anything,
        lambda x, f=helper: f(x),
        lambda x: sum([x * GAIN for _ in range(1)]),
    ],
)
def test_a_global(function, notices, monkeypatch):
    notices(function, lambda: monkeypatch.setitem(globals(), "GAIN", 3.0))


def test_a_redefined_helper(notices, monkeypatch):
    notices(lambda x: helper(x), lambda: monkeypatch.setitem(globals(), "helper", lambda x: x * 3))


def test_a_closure_cell(notices):
    gain = 2.0

    def change():
        nonlocal gain
        gain = 3.0

    notices(lambda x: x * gain, change)


@pytest.mark.parametrize("function", [MODEL, Model.shifted, lambda x: x + type(MODEL).shift + MODEL.__class__.shift])
def test_a_class_attribute(function, notices, monkeypatch):
    notices(function, lambda: monkeypatch.setattr(Model, "shift", 1))


@pytest.mark.parametrize("make", [Config, lambda: types.SimpleNamespace(gain=2.0)])
def test_an_attribute(make, notices):
    config = make()
    notices(lambda x: x * config.gain, lambda: setattr(config, "gain", 3.0))


def test_an_attribute_that_appears(notices):
    model = Model()
    notices(lambda x: x * getattr(model, "extra", 2.0), lambda: setattr(model, "extra", 3.0))


def test_a_global_that_appears(notices, monkeypatch):
    notices(lambda x: x * (3.0 if "EXTRA" in globals() else 2.0), lambda: monkeypatch.setitem(globals(), "EXTRA", 0))


def test_an_attribute_that_a_function_looks_for_on_itself(notices):
    def f(x):
        return x * getattr(f, "gain", 2.0)

    notices(f, lambda: setattr(f, "gain", 3.0))


@pytest.mark.parametrize("holder", [set, frozenset, dict.fromkeys])
def test_an_attribute_of_a_key(holder, notices):
    model = Model()
    held = holder([model])
    notices(lambda x: x + sum(key.shift for key in held) * (model in held), lambda: setattr(model, "shift", 1))


def test_keys_of_an_argument_are_watched_and_come_back_as_they_were(x):
    model = Model()
    f = fuser.jit(lambda weights, n: {key: w + key.shift for key, w in weights.items()} | {n: None})
    for model.shift in (0, 1):
        got = f({model: x}, 3)
        assert (list(map(type, got)), got[model][0, 0]) == ([Model, int], model.shift - 4)


def test_tensors_may_be_keys(x):
    state = {pytest.importorskip("torch").ones(1): 2.0}
    assert fuser.jit(lambda x: x * sum(state.values()))(x)[0, 0] == -8


def test_keys_are_stored_as_they_were(x):
    model, table, members = Model(), {}, set()
    fuser.jit(lambda x, n: (table.update({model: 0, n: 0}), members.add(n)))(x, 3)
    assert list(map(type, [*table, *members])) == [Model, int, int]


def test_stand_ins_equal_what_they_stand_for(x, agrees):
    key, gains, odd = Key(1), {np.add: 2, np.sum: 3, Key(1): 5, (Model, 1): 7}, {np.tanh}

    def f(x):
        return (
            key == Key(1),
            key == Key(2),
            np.tanh in odd,
            [gains[k] for k in (np.add, np.sum, key, Key(1), (Model, 1))],
        )

    agrees(f, x)


def test_an_item_deep_inside(notices):
    model = Model()
    notices(lambda x: x * float(sum(model.options["gains"])), lambda: model.options["gains"].append(4))


def test_what_a_cache_hands_out(notices):
    config = functools.cache(Config)
    notices(lambda x: x * config().gain, lambda: setattr(config(), "gain", 3.0))


def test_an_object_argument(x):
    f, config = fuser.jit(lambda x, config: x * dataclasses.replace(config).gain), Config()
    assert f(x, config)[0, 0] == -8
    config.gain = 3.0
    assert (f(x, config)[0, 0], f(x, Config())[0, 0]) == (-12, -8)


def test_stand_ins_keep_their_identity_and_class(x, traces):
    config = same = Config()

    @fuser.jit
    def f(x, mode):
        assert config is same and type(config) is Config and isinstance(config, Config | None) and mode is np.float32
        assert isinstance(MODEL, Base) and not isinstance(MODEL, Config) and issubclass(Model, Base)
        return Point(x).doubled(), config

    for _ in range(2):
        assert f(x, np.float32)[1] is config
    assert len(traces) == 1


@pytest.mark.parametrize("rows", [1, 2000])
def test_a_captured_array_is_read_at_each_call(rows, notices):
    state = {"w": np.ones((rows, 4), np.float32)}

    def change():
        state["w"] = state["w"].copy()
        state["w"][-1, 0] = 5

    notices(lambda x: x * state["w"][-1], change, count=1)


def test_an_attribute_that_is_read_often_is_one_argument(x):
    state = types.SimpleNamespace(w=x + 1)
    assert len(fuser.jit(lambda x: sum(state.w for _ in range(5)) + x).bind(x).arrays) == 2


def test_a_captured_array_that_decides_a_shape(notices):
    ends = np.array([1, 3])
    notices(lambda x: x[ends[0] : ends[1]], lambda: ends.fill(2))


def test_a_captured_array_can_be_updated(x, traces):
    state = types.SimpleNamespace(total=np.zeros_like(x))

    @fuser.jit
    def add(x):
        state.total += x

    for _ in range(3):
        add(x)
    np.testing.assert_array_equal(state.total, 3 * x)
    assert len(traces) == 1


def test_a_captured_array_sees_a_write_to_an_argument(x):
    state = types.SimpleNamespace(row=x[1])

    def f(x):
        x += 1
        return state.row * 2

    assert fuser.jit(f)(x).tolist() == [2, 4, 6, 8]


def test_beside_device_arrays_only_a_small_numpy_array_can_be_captured():
    small, large = np.arange(4.0), np.arange(4000.0)
    capture = Capture(Arguments(), on_host=False)
    token = CURRENT.set(Trace(capture))
    try:
        compiled_in, unusable = capture.adopt([small, large], "tables")
        assert compiled_in.tolist() == small.tolist()
        with pytest.raises(ValueError, match="read-only"):
            compiled_in += 1
        with pytest.raises(fuser.TraceError, match=r"tables_1 .* pass it as an argument"):
            compiled_in + unusable
    finally:
        CURRENT.reset(token)
    with (script := Script()).attempt():
        script.add(f"return {capture.guards.write(script)}")
    holds = script.returning("None")
    assert holds() == []
    small[0] = 1
    assert holds() is None


def test_state_that_goes_back_and_forth_is_traced_once_each_way(x, traces):
    state = types.SimpleNamespace()
    f = fuser.jit(lambda x: x * 2.0 if state.training else x * 3.0)
    for state.training in (True, False) * 3:
        assert f(x)[0, 0] == (-8 if state.training else -12)
    assert len(traces) == 2


def test_what_cannot_be_watched_is_traced_at_each_call(notices, monkeypatch, caplog):
    notices(lambda x: x * float(os.environ.get("GAIN", 2)), lambda: monkeypatch.setenv("GAIN", "3"), count=4)
    assert caplog.text.count("traced again in every call") == 1


@pytest.mark.parametrize("function", [lambda x: x * Mode.ONLY.gain(), lambda x: x * Late().gain])
def test_a_method_that_cannot_be_watched(function, notices, monkeypatch):
    notices(function, lambda: monkeypatch.setitem(globals(), "GAIN", 3.0), count=4)


def test_a_context_variable(notices):
    gain = contextvars.ContextVar("gain", default=2.0)
    notices(lambda x: x * gain.get(), lambda: gain.set(3.0), count=4)


def test_numpys_own_context_needs_no_watching(notices, monkeypatch):
    notices(np.errstate(all="ignore")(helper), lambda: monkeypatch.setitem(globals(), "GAIN", 3.0))


def test_iterators_and_library_containers(x):
    counter, queue = itertools.count(2), collections.deque([1.0])
    f = fuser.jit(lambda x: x * (next(counter) * queue[0]))
    assert f(x)[0, 0] == -8
    assert f(x)[0, 0] == -12


def test_changes_to_captured_state_happen_at_each_call(x, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 0.0)
    log, config, calls = [], Config(), 0

    @fuser.jit
    def f(x, n):
        global GAIN
        nonlocal calls
        GAIN += 1
        calls += 1
        config.gain += 1
        log.append((x.shape, n))
        return x * (GAIN + 1)

    assert [f(x, n)[0, 0] for n in range(2)] == [-8, -12]
    assert (GAIN, calls, config.gain, log) == (2, 2, 4, [((3, 4), 0), ((3, 4), 1)])


def test_a_memo_settles(x, traces):
    memo = {}

    @fuser.jit
    def f(x):
        if "ramp" not in memo:
            memo["ramp"] = np.arange(4, dtype=np.float32)
        return x * memo["ramp"]

    for _ in range(4):
        np.testing.assert_array_equal(f(x), x * np.arange(4))
    assert type(memo["ramp"]) is np.ndarray
    assert len(traces) == 2
