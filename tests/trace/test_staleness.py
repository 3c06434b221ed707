"""Less usual ways to read captured state. Each case is a module of its own, so that it can change anything."""

import sys
import types
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

import fuser

PRELUDE = """
import abc, collections, dataclasses, decimal, enum, functools, logging, math, types
import numpy as np, fuser
G = 2
class C: a = 2
c = C()
def h(): "text"; return 1
record = np.zeros(1, [("a", "f4"), ("b", "f4", 2)])
"""

# What is defined, the factor that the function reads, and the change.
NOTICED = [
    ("o = types.SimpleNamespace(a=2)", "len(repr(o))", "o.a = 333"),
    ("o = [types.SimpleNamespace(a=2)]", "len('%s' % o)", "o[0].a = 333"),
    ("o = dataclasses.make_dataclass('D', ['a'])(2)", "len(f'{o}')", "o.a = 333"),
    ("C.__repr__ = lambda self: 'x' * G", "len(str(c))", "G = 3"),
    ("C.__format__ = lambda self, spec: spec * G", "len(f'{c:x}')", "G = 3"),
    ("", "2 + (c == 1)", "C.__eq__ = lambda self, other: True"),
    ("", "2 + callable(c)", "C.__call__ = h"),
    ("C.__add__ = lambda *_: 2\ndef m(o=c):\n o += 1\n return o", "m()", "C.__iadd__ = lambda *_: 3"),
    ("class E(enum.Enum): A = 1", "2 + (E.A == 1)", "E.__eq__ = lambda self, other: True"),
    ("", "len(str(c))", "C.__str__ = lambda self: 'x'"),
    ("", "2 + bool(c)", "C.__len__ = lambda self: 0"),
    ("o = np.ones(2)", "len(str(o) + repr(o))", "o[0] = 0.25"),
    ("o = record[0]", "o['a']", "record['a'] = 3"),
    ("o = (record[0],)", "o[0]['b'][1]", "record['b'] = 3"),
    ("o = record.view(np.recarray)[0]", "o.a", "o.a = 3"),
    ("o = record.dtype", "len(o.names[0])", "o.names = 'long', 'b'"),
    ("o = collections.defaultdict(int)", "o.default_factory()", "o.default_factory = lambda: 3"),
    ("o = collections.defaultdict(lambda: G)", "o.copy()[0]", "G = 3"),
    ("o = collections.OrderedDict()", "getattr(o, 'a', 2)", "o.a = 3"),
    ("o = {0.0: None}", "math.copysign(2, *o)", "o.clear(); o[-0.0] = None"),
    ("", "getattr(h, 'a', 2)", "h.a = 3"),
    ("look = getattr", "look(h, 'a', 2)", "h.a = 3"),
    ("def m():\n try: return h.a\n except AttributeError: return 2", "m()", "h.a = 3"),
    ("", "len(h.__doc__)", "h.__doc__ = ''"),
    ("", "len(h.__name__)", "h.__name__ = 'long'"),
    ("", "len(h.__annotations__)", "h.__annotations__['a'] = int"),
    ("C.m = h", "getattr(c.m, 'a', 2)", "h.a = 3"),
    ("o = functools.partial(h)", "getattr(o, 'a', 2)", "o.a = 3"),
    ("o = functools.cache(h)", "getattr(o, 'a', 2) + o()", "o.a = 3"),
    ("o = fuser.jit(h)", "getattr(o, 'a', 2)", "o.a = 3"),
    ("class F(float): pass\no = F(2)", "o", "o = F(3)"),
    ("class F(int): pass\no = F(2); o.a = 1", "o + o.a", "o.a = 3"),
    ("class F(str): pass\no = F()", "getattr(o, 'a', 2)", "o.a = 3"),
    ("class N(collections.namedtuple('N', 'b')): pass\no = N(1); o.a = 2", "o.a", "o.a = 3"),
    ("class E(enum.Enum): A = 1\nE.A.a = 2", "E(1).a", "E.A.a = 3"),
    ("class E(Exception): a = 2", "E.a", "E.a = 3"),
    ("C.m = lambda self: 2", "C().m()", "C.m = lambda self: 3"),
    ("C._a = 2", "C()._a", "C._a = 3"),
    ("", "getattr(C(), 'b', 2)", "C.b = 3"),
    ("class D(C): pass", "D().a", "D.a = 3"),
    ("C.__getattr__ = lambda self, name: 2", "c.b or 3", "c.b = None"),
    ("C.p = property(lambda self: 2)\nclass D: p = 3", "c.p", "c.__class__ = D"),
    ("class A(abc.ABC): pass", "2 + isinstance(c, A)", "A.register(C)"),
    ("class D:\n def __get__(self, *_): return G * 0.0\nC.d = D()", "math.copysign(1, c.d)", "G = -1"),
    ("o = logging.Logger('own')", "o.getEffectiveLevel()", "o.setLevel(20)"),
    ("o = decimal.Context()", "float(o.divide(1, 3))", "o.prec = 2"),
    ("", "eval('abs(G) + c.a')", "G = 3"),
    ("def m():\n class K: a = G\n return K.a", "m()", "G = 3"),
    ("def m():\n match c:\n  case object(a=a): return a", "m()", "c.a = 3"),
]
TRACED_AGAIN = [
    ("o = np.array([(c,)], [('a', 'O')])[0]", "o['a'].a", "c.a = 3"),
    ("class E(enum.Enum): A = [2]", "E.A.value[0]", "E.A.value[0] = 3"),
    ("class M(type):\n def __call__(cls): return G\nclass K(metaclass=M): pass", "K()", "G = 3"),
    ("class K:\n @functools.cached_property\n def p(self): return G", "K().p", "G = 3"),
    ("class D:\n def __get__(self, *_): return G\nC.d = D()", "C().d", "G = 3"),
    ("N = collections.namedtuple('N', 'o', defaults=[c])", "N().o.a", "c.a = 3"),
    ("o = np.frompyfunc(lambda _: G, 1, 1)", "o(1)", "G = 3"),
    ("", "logging.getLogger(__name__).level", "logging.getLogger(__name__).level += 1"),
    ("", "len(np.geterr()['under'])", "np.seterr(under='warn')"),
    ("o = collections.deque([2])\ndef m():\n match o:\n  case [a]: return a", "m()", "o[0] = 3"),
    ("o = collections.UserDict(a=2)\ndef m():\n match o:\n  case {'a': a}: return a", "m()", "o['a'] = 3"),
]


@pytest.mark.parametrize(("setup", "factor", "change"), NOTICED + TRACED_AGAIN)
def test_a_change_is_followed(setup, factor, change, x, traces, monkeypatch):
    monkeypatch.setitem(sys.modules, "case", module := types.ModuleType("case"))
    exec(f"{PRELUDE}{setup}\ndef f(x): return x * ({factor})", vars(module))
    jitted, before = fuser.jit(module.f), module.f(x)
    with np.errstate():
        for _ in range(3):
            np.testing.assert_array_equal(jitted(x), before, strict=True)
        exec(change, vars(module))
        assert not np.array_equal(module.f(x), before)
        np.testing.assert_array_equal(jitted(x), module.f(x), strict=True)
    assert len(traces) == (2 if (setup, factor, change) in NOTICED else 4)


@pytest.mark.parametrize(
    ("name", "patched"),
    [("numpy.cbrt", np.negative), ("numpy.cbrt", lambda x: x + 1), ("numpy.euler_gamma", 2.0), ("builtins.oct", str)],
)
def test_a_patch_of_numpy_or_of_a_builtin_is_followed(name, patched, x, monkeypatch):
    def f(x):
        return np.cbrt(x * 0 + 8) * np.euler_gamma * len(oct(1))

    jitted, before = fuser.jit(f), f(x)
    for _ in range(3):
        np.testing.assert_array_equal(jitted(x), before)
    monkeypatch.setattr(name, patched)
    assert not np.array_equal(f(x), before)
    np.testing.assert_array_equal(jitted(x), f(x))


def test_a_builtin_that_was_added(x, monkeypatch):
    f = fuser.jit(lambda x: x * added)  # noqa: F821
    for value in (2, 2, 3):
        monkeypatch.setattr("builtins.added", value, raising=False)
        assert f(x)[0, 0] == -4 * value


def test_writes_to_such_state_happen_at_each_call(x):
    record, table = np.zeros(1, [("a", "f4")])[0], defaultdict(int)

    def helper():
        pass

    def set_record(x):
        record["a"] = 1

    jitted = [
        fuser.jit(set_record),
        fuser.jit(lambda x: setattr(table, "default_factory", list)),
        fuser.jit(lambda x: setattr(helper, "a", 1)),
    ]
    for _ in range(3):
        record["a"], table.default_factory = 0, int
        vars(helper).clear()
        for f in jitted:
            f(x)
        assert (record["a"], table.default_factory, helper.a) == (1, list, 1)


def test_a_counter_on_an_object_without_a_proxy(x):
    class Name(str):
        calls = 0

    def count(x):
        name.calls += 1
        return x * name.calls

    name, f = Name(), fuser.jit(count)
    assert [f(x)[0, 0] for _ in range(3)] == [-4, -8, -12]


def test_the_factory_of_an_argument(x):
    f = fuser.jit(lambda table: (table["x"] * table.default_factory(), table))
    for factory in [lambda: 2] * 3 + [lambda: 3]:
        product, table = f(defaultdict(factory, x=x))
        assert (product[0, 0], table.default_factory) == (-4 * factory(), factory)


def test_the_attributes_of_an_argument_that_goes_by_its_value(x):
    class Name(str):
        pass

    f = fuser.jit(lambda x, name: x * name.gain)
    for gain in (2, 3):
        (name := Name("same")).gain = gain
        assert f(x, name)[0, 0] == -4 * gain


def test_a_subclass_of_float_is_a_number(x, agrees):
    class Rate(float):
        pass

    agrees(lambda x, rate, n: (x * rate, x * (n * rate), x + (rate - n), rate), x, Rate(0.5), 3)


class Point(NamedTuple):
    x: float


def matches(x):
    match Point(2):
        case Point(gain):
            return x * gain


def lists(x):
    return x * len([name for name in globals() if name.isupper()])


@pytest.mark.parametrize(
    ("function", "message"), [(matches, r"isinstance\n.*case Point\(gain\)"), (lists, r"by its name.*\n.*in globals")]
)
def test_what_cannot_be_read_is_refused(function, message, x):
    with pytest.raises(fuser.TraceError, match=message):
        fuser.jit(function)(x)
