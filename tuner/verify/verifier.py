"""Decides whether compiled code computes what NumPy does, for one call of a function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import fuser.random
from fuser.ir.dtypes import kind
from fuser.runtime import Backend, describe
from fuser.trace import trees
from fuser.trace.tracer import name_of, trace
from tuner.verify.checker import Answers, Checker, Reference, Run
from tuner.verify.comparison import Expectation
from tuner.verify.probes import Probe, further_probes
from tuner.verify.reference.array import Bounded, wrap
from tuner.verify.reference.running import SEED, Invocation, leaves
from tuner.verify.reference.value import Trait, Value
from tuner.verify.verdicts import Inconclusive, Right, Unverifiable, Verdict, Wrong

_OUTPUT = object()
"""Stands for each of the program's outputs in the function's result."""


class Verifier(Checker):
    """Computes the references when it is made, on the host alone. The first check uploads them.

    Raises `Unverifiable` if there can be no useful reference. The caller's arrays never change.
    Without `probing`, only the given arguments are tried.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        backend: Backend,
        kwargs: Mapping[str, Any] | None = None,
        *,
        probing: bool = True,
    ) -> None:
        function, kwargs = function.function if isinstance(function, fuser.Jitted) else function, kwargs or {}
        arrays: list[Any] = []
        numbers: list[Any] = []
        trees.flatten([*args, *kwargs.values()], [], arrays, numbers)
        traced, every = trace(function, args, kwargs, arrays)
        distinct = {id(array): array for array in every}
        if any(len({id(every[number]) for number, _ in group}) > 1 for group in traced.sharing.groups):
            raise Unverifiable("the function writes to an argument that overlaps another; tune it on separate copies")
        with fuser.random.seeded(SEED):
            scalars = tuple(traced.scalars(numbers))
        self._backend, self._program = backend, traced.program
        self._invocation = Invocation(function, args, kwargs, list(distinct.values()), backend)
        self._places = [list(distinct).index(id(array)) for array in every]
        outline = traced.rebuild([_OUTPUT] * len(traced.program.outputs), every, numbers)
        self._paths = [path for path, leaf in leaves(outline) if leaf is _OUTPUT]
        self._changed = {self._places[view.argument]: view.name for view, _ in traced.program.updates}
        self._plain: dict[Reference, list[np.ndarray]] = {}

        main = Probe("the given arguments", list(map(self._on_host, distinct.values())))
        values = self._values(main)
        references = [self._reference(main, values)]
        if _says_nothing(references[0]) and all(array.size for array in main.arrays):
            raise Unverifiable(
                f"every result of {name_of(function)} is NaN, so any kernel would pass; give arguments in its domain"
            )
        probes = further_probes(main.arrays, values) if probing else ()
        further = (self._reference(probe, self._values(probe)) for probe in probes)
        references += [reference for reference in further if not _says_nothing(reference)]
        super().__init__(Answers(references, scalars, self._places, list(self._changed)), backend)

    def check(self, run: Run) -> Verdict:
        with self._backend.current():
            return Right() if self.passes(run) else self.diagnosis(self.results())

    def _on_host(self, array: Any) -> np.ndarray:
        return array if type(array) is np.ndarray and not describe(array).repacked else self._backend.to_host(array)

    def _outputs_in(self, result: Any) -> list[Any]:
        found = dict(leaves(result))
        return [found[path] for path in self._paths]

    def _values(self, probe: Probe) -> list[Value]:
        try:
            result, finals = self._invocation.bounded(probe.arrays, probe.counted)
        except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:  # though it was traced
            raise Unverifiable(
                f"the verifier cannot follow {self._program.name} ({type(error).__name__}: {error}); "
                "spell that step with plain calls of operations that fuser documents"
            ) from error
        for number, (array, final) in enumerate(zip(probe.arrays, finals, strict=True)):
            if final.held is None or final.held.low is not array:
                self._changed.setdefault(number, f"number {self._places.index(number)}")
        values = [wrap(value).value for value in self._outputs_in(result)]
        for value, tensor in zip(values, self._program.outputs, strict=True):
            if (value.shape, value.dtype) != (tensor.shape, tensor.dtype):
                raise Unverifiable(
                    f"fuser returns {tensor} and the reference {value.dtype}{list(value.shape)}; one has a bug"
                )
        return values + [finals[number] for number in self._changed]

    def _reference(self, probe: Probe, values: Sequence[Value]) -> Reference:
        names = [f"result{path}" for path in self._paths]
        names += [f"argument {name}" for name in self._changed.values()]
        with np.errstate(all="ignore"):
            expectations = [
                Expectation(name, Bounded(value).copy("C").value.whole(), Trait.COMPUTED not in value.history.traits)
                for name, value in zip(names, values, strict=True)
            ]
        return Reference(probe, expectations)

    def _plain_results(self, reference: Reference) -> list[np.ndarray]:
        if reference not in self._plain:
            result, finals = self._invocation.plain(reference.probe.arrays)
            outputs = [np.asarray(value) for value in self._outputs_in(result)]
            self._plain[reference] = outputs + [finals[number] for number in self._changed]
        return self._plain[reference]

    def diagnosis(self, results: Sequence[Sequence[np.ndarray]]) -> Verdict:
        """Of the `results` of a check that did not pass."""
        doubts = []
        for reference, arrays in zip(self.answers.references, results, strict=True):
            for place, (expectation, got) in enumerate(zip(reference.expectations, arrays, strict=True)):
                if not (misses := expectation.misses(got)).any():
                    continue
                own = misses & ~expectation.misses(self._plain_results(reference)[place])
                at = tuple(map(int, np.unravel_index((own if own.any() else misses).argmax(), got.shape)))
                found, low, high = (x[at].item() for x in (got, expectation.interval.low, expectation.interval.high))
                facts = reference.probe.name, expectation.name, at, found, low, high, int(misses.sum()), got.size
                if own.any():
                    return Wrong(*facts)
                doubts.append(Inconclusive(*facts))
        assert doubts, "the device's comparison failed, and the host's did not"
        return doubts[0]


def _says_nothing(reference: Reference) -> bool:
    """Whether there are results, and each of their elements is NaN or unknown."""
    ends = [(e.interval.low, e.interval.high) for e in reference.expectations if e.interval.low.size]
    return bool(ends) and all(
        kind(low.dtype) == "f" and all((np.isnan(low.flat[:n]) | np.isnan(high.flat[:n])).all() for n in (64, None))
        for low, high in ends
    )
