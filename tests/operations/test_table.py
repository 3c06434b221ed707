"""Holds every call of the table against NumPy, in every dtype. FUSER_DEVICE=cuda runs it on the GPU."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import fuser
from fuser import limits
from fuser.ir.dtypes import C_TYPES, kind
from fuser.trace.dispatch import IMPLEMENTATIONS
from tests.operations.operands import operands
from tests.operations.table import TABLE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ONE_OF_EACH_SIZE = ("bool", "bfloat16", "float32", "uint64")
PAGE = (Path(__file__).parents[2] / "docs/operations.md").read_text(encoding="utf-8")


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def ranks(x):
    """Floats as integers in the same order, so that neighbours differ by one."""
    bits = x.view(f"i{x.itemsize}").astype(object)
    return np.where(bits < 0, -(bits % 2 ** (8 * x.itemsize - 1)), bits)


def mismatch(got, want, call):
    got, want = np.asarray(got), np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    got, want = got.ravel(), want.ravel()
    right = got == want
    if kind(want.dtype) == "f":
        ulps = call.ulps if want.itemsize > 2 else call.narrow_ulps
        right = (abs(ranks(got) - ranks(want)) <= ulps) & (np.isfinite(got) == np.isfinite(want))
        if call.zero_signs:
            right &= (got != 0) | (want != 0) | (np.signbit(got) == np.signbit(want))
        right = np.where(np.isnan(got) | np.isnan(want), np.isnan(got) & np.isnan(want), right)
    wrong = np.flatnonzero(~right)[:5]
    return f"{got[wrong]}, not {want[wrong]}, at {wrong}" if wrong.size else None


@pytest.mark.parametrize("dtype", C_TYPES, ids=str)
@pytest.mark.parametrize("heading", TABLE)
def test_operations_match_numpy(heading, dtype):
    given = operands(dtype)
    working = []
    for name, calls in TABLE[heading].items():
        for call in (call for call in calls if not call.moves or dtype.name in ONE_OF_EACH_SIZE):
            parameters = tuple(inspect.signature(call.function).parameters)
            arguments = [given[parameter] for parameter in parameters]
            try:
                working.append((name, call, parameters, listed(call.function(*arguments))))
            except (TypeError, ValueError, OverflowError) as error:
                with pytest.raises(type(error)):
                    fuser.jit(call.function)(*arguments)
    functions = [(call.function, parameters) for _, call, parameters, _ in working]

    def everything(given):
        return [listed(function(*map(given.get, parameters))) for function, parameters in functions]

    faults = [
        f"{name} (line {call.function.__code__.co_firstlineno}, result {place}): {fault}"
        for (name, call, _, wanted), results in zip(working, fuser.jit(everything)(given), strict=True)
        for place, (got, want) in enumerate(zip(results, wanted, strict=True))
        if (fault := mismatch(got, want, call))
    ]
    assert working
    assert not faults, "\n".join(faults)


def test_the_table_has_every_function_and_ufunc():
    names = {name.rpartition(".")[2] for rows in TABLE.values() for name in rows}
    traced = {key.__name__ for key in IMPLEMENTATIONS if not isinstance(key, str)}
    ufuncs = {member.__name__ for member in vars(np).values() if isinstance(member, np.ufunc)}
    synonyms = {"amax", "amin", "around", "asanyarray", "getitem", "pow", "setitem"}
    inquiries = {
        "broadcast",
        "can_cast",
        "common_type",
        "iscomplexobj",
        "isrealobj",
        "isscalar",
        "iterable",
        "ndim",
        "result_type",
        "shape",
        "size",
    }
    assert (traced | ufuncs) - names == synonyms | inquiries | {"isnat"}


def test_the_manual_lists_the_table():
    rows = dict(re.findall(r"^\| \*\*(.+?)\*\* \| (.+?) \|$", PAGE, re.MULTILINE))
    assert {heading: set(re.findall("`(.+?)`", row)) for heading, row in rows.items()} == {
        heading: set(names) for heading, names in TABLE.items()
    }


def test_the_manual_states_the_limits():
    stated = dict(re.findall(r"^\| `([A-Z_]+)` \| ([\d,]+) \|", PAGE, re.MULTILINE))
    assert stated.keys() >= {"RANK", "OPERATIONS", "ARGUMENTS", "UNROLLED", "EMULATED_ELEMENTS"}
    assert stated == {name: f"{getattr(limits, name):,}" for name in stated}
