from types import ModuleType

import numpy as np
import pytest

import fuser
import tuner
from fuser.heuristics import table
from tests.custom.kernels import dealt, doubled
from tuner.custom.digest import digest
from tuner.custom.space import DefinitionError

pytestmark = pytest.mark.usefixtures("emulated")
X = np.random.default_rng(0).standard_normal((6, 96), np.float32)


def by_rows(function, limit=64):
    @tuner.schedule(function, {"threads": [4096, 32, 64]}, lambda nest, threads: threads != limit)
    def rows(nest, threads):
        (row,) = nest.loops_of(nest.stages[-1])[:1]
        nest = nest.split_with_mask(row, threads)
        return nest.bind(row, "block").bind(nest.inside(row, 1), "thread")

    return rows


def test_a_schedule_is_tuned_like_a_built_in_one(device):
    rows = tuner.tune(scheduled := dealt.with_params(), X)
    assert dict(zip(rows.params, rows.status, strict=True)) == {
        **dict.fromkeys(["threads=32 vector=1", "threads=32 vector=2", "threads=64 vector=1"], "ok"),
        **dict.fromkeys(["threads=4096 vector=1", "threads=4096 vector=2"], "rejected"),
    }
    assert set(rows.workload) == {"dealt"} and set(rows.read_bytes) == {X.nbytes}
    assert ("parameters (table)" in scheduled.explain(X)) == (device == "cuda")
    np.testing.assert_array_equal(scheduled(X), 2 * X)


def test_the_default_is_the_first_candidate_that_can_be_built():
    assert "(first legal): threads=32" in by_rows(doubled).explain(X)
    assert [str(choice) for choice in tuner.space(by_rows(doubled, None), X)] == ["threads=32", "threads=64"]
    assert "(pinned): threads=64 vector=1" in dealt.with_params(threads=64).explain(X)
    assert "(pinned): threads=32 vector=2" in dealt.with_params(tuner.space(dealt, X)[1]).explain(X)
    assert by_rows(doubled)(X[:0]).shape == (0, 96)


def test_updates_and_numbers():
    def decay(x, rate):
        x *= rate

    x = X.copy()
    assert tuner.measure(by_rows(decay), x, 0.5, params="threads=32").status.tolist() == ["ok"]
    by_rows(decay)(x, 0.5)
    np.testing.assert_array_equal(x, X / 2)


def test_the_winner_is_the_schedules_own(timeline):
    scheduled = by_rows(doubled, None)
    assert "(first legal)" in scheduled.explain(X)
    rows = tuner.tune(scheduled, X)
    for same in (scheduled, by_rows(lambda y: y * 2, None)):
        assert f"(table): {rows.sort_values('time_us').params.iloc[0]}" in same.explain(X)
    assert not any("(table)" in other.explain(X) for other in (doubled, dealt, by_rows(lambda x: x * 3, None)))
    table.install(rows.key[0], "emulator", rows.scheduler[0], 1, {"threads": 64})
    assert "(table): threads=64" in scheduled.explain(X) and "(first legal)" in by_rows(doubled, 64).explain(X)


def test_an_edit_shows_in_the_digest_wherever_it_is():
    text = "SIZES = [1, 2]\ndef helper(n, k=1): return n * 2 + SIZES[k]\ndef f(n): return [helper(m) for m in n] + f(n)"

    def of(source):
        exec(source, names := {})
        return digest(names["f"])

    edits = [("[1, 2]", "[1, 3]"), ("k=1", "k=0"), ("* 2", "* 4"), ("] + f", "] - f")]
    assert len({of(text), *(of(text.replace(*edit)) for edit in edits)}) == 5
    assert of(f"# a comment\nother = 1\n{text}") == of(text)


@pytest.mark.parametrize(
    "text",
    [
        "size = lambda n: n * 2",
        "import functools\nsize = functools.cache(lambda n: n * 2)",
        "class Sizes:\n  def size(self, n): return n * 2\nsize = Sizes().size",
    ],
    ids=["plain", "cached", "method"],
)
def test_a_helper_in_a_neighbouring_module_counts_unless_that_is_a_library(text):
    def of(source, file="/project/helpers.py"):
        helpers = ModuleType("helpers")
        helpers.__file__, helpers.helpers = file, helpers
        exec(source, vars(helpers))
        return digest(eval("lambda n: helpers.helpers.size(n)", {"helpers": helpers}), lambda n: helpers.size(n))

    other, library = text.replace("* 2", "* 4"), "/env/site-packages/helpers.py"
    assert of(f"{text}\nunused = 1") == of(text) != of(other)
    assert of(text, library) == of(other, library)


@pytest.mark.parametrize(
    ("rewrite", "error", "message"),
    [
        (lambda loops, n: loops, DefinitionError, r"by name: \(nest, n\)"),
        (lambda nest: nest, DefinitionError, "does not take the parameter 'n'"),
        (lambda nest, n: None, DefinitionError, "must return the nest"),
        (lambda nest, n: doubled.loops(X), DefinitionError, "must return the nest"),
        (lambda nest, n: nest.tile(n), DefinitionError, r"the schedule failed at line \d+: AttributeError"),
        (lambda nest, n: nest.compile(), fuser.ScheduleError, "compiled for you"),
        (lambda nest, n: nest.loops_of("y"), fuser.ScheduleError, r"no candidate is legal for this call \(2 tried\)"),
    ],
)
def test_mistakes(rewrite, error, message):
    with pytest.raises(error, match=message):
        tuner.schedule(doubled, {"n": [1, 2]})(rewrite)(X)


def test_a_local_schedule_reaches_the_workers_of_a_check():
    scheduled = by_rows(fuser.jit(lambda x: x + 1))
    report = tuner.testing.check(tuner.workload(shapes="40x3")(scheduled), edges=0)
    assert [(finding.status, finding.params) for finding in report.findings] == [("passed", {"threads": 32})]
