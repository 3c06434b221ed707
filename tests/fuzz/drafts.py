"""A case in the making. Each step runs at once for every call, so what is kept is valid for them all."""

import math

import numpy as np

from fuser.ir.dtypes import BY_NAME, C_TYPES, kind
from tests.fuzz.bounds import Reference, require
from tests.fuzz.cases import Call, Case, Memory, Step, View

DTYPES = [dtype.name for dtype in C_TYPES] + ["float32"] * 8 + ["bfloat16", "float16", "int32"] * 2


class Draft:
    def __init__(self, random, calls):
        self.random = random
        self.references = [Reference() for _ in range(calls)]
        self.parameters, self.steps, self.arrays = [], [], []
        self._specs = [[] for _ in range(calls)]
        self._memories = [[] for _ in range(calls)]
        self._arguments = [[] for _ in range(calls)]

    def chance(self, probability):
        return self.random.randrange(100) >= 100 - 100 * probability

    def choice(self, *options):
        return self.random.choice(options)

    def each(self, name):
        """The value in every call."""
        return [reference.values[name] for reference in self.references]

    def shapes(self, name):
        return [np.shape(value) for value in self.each(name)]

    def dtype(self, name):
        return self.each(name)[0].dtype

    def rank(self, name):
        return len(self.shapes(name)[0])

    def exact(self, name):
        return name not in self.references[0].slack

    def pick(self):
        """An array, most often the newest."""
        return self.choice(*self.arrays) if self.chance(0.4) else self.arrays[-1]

    def let(self, text, *operands, **errors):
        """Adds a step, and returns the name of its result. Raises `Unfit`, and adds nothing, if it must."""
        step = Step(text, operands, f"v{len(self.steps)}", **errors)
        for reference in self.references:
            reference.run(step)
        self.steps.append(step)
        self.arrays.append(step.name)
        return step.name

    def move(self, text, *operands):
        """A step that only rearranges elements, and so their slack."""
        carry = text.format(*(f"{{e{n}}}" for n in range(len(operands))))
        return self.let(text, *operands, carry=carry, rounds=False)

    def do(self, text, target, *operands):
        """Adds a statement that changes `target`, once it has worked on copies."""
        step = Step(text, (target, *operands))
        require(all(map(self.exact, step.operands)))
        for reference in self.references:
            old = reference.values[target]
            require(isinstance(old, np.ndarray) and old.flags.writeable)
            trial = Reference({**reference.values, target: old.copy()})
            trial.run(step)
            trial.run(Step("{0}", (target,), "checked"))
        for reference in self.references:
            reference.run(step)
        self.steps.append(step)

    def _parameter(self, letter, arguments):
        self.parameters.append(name := f"{letter}{len(self.parameters)}")
        for reference, given, memories, x in zip(
            self.references, self._arguments, self._memories, arguments, strict=True
        ):
            given.append(x)
            reference.values[name] = x.of(memories) if isinstance(x, View) else x
        return name

    def number(self, values):
        """A Python number that is passed in each call."""
        return self._parameter("k", values)

    def argument(self, shapes, dtype=None, values=None, scale=None):
        """A new array argument, in memory of its own."""
        dtype, rank = dtype or self.choice(*DTYPES), len(shapes[0])
        rare = {"f": ("special", "masked"), "b": ("normal",)}.get(kind(BY_NAME[dtype]), ("bits",))
        values = values or (self.choice(*rare) if self.chance(0.15) else "normal")
        scale, seed = scale or self.choice(3, 1, 10, 40), self.random.randrange(1000)
        order, steps, gaps, offset = list(range(rank)), [1] * rank, [0] * rank, 0
        if self.chance(0.25):
            self.random.shuffle(order)
        if self.chance(0.25):
            steps = [self.choice(1, 1, 1, -1, -1, 2, -3, 0) for _ in order]
            gaps = [self.choice(0, 0, 1, 4, 8) for _ in order]
        if self.chance(0.2):
            offset = self.choice(1, 2, 3, 4, 8, 9)
        views = []
        for shape in shapes:
            strides, size, first = [0] * rank, 1, offset
            for axis in reversed(order):
                strides[axis] = size * steps[axis]
                first -= min(0, strides[axis] * max(shape[axis] - 1, 0))
                size *= max(1, shape[axis] * abs(steps[axis])) + gaps[axis]
            require(size <= 2**21)
            views.append((Memory(dtype, offset + size + 8, seed, values, scale), tuple(strides), first))
        for (spec, *_), specs, memories in zip(views, self._specs, self._memories, strict=True):
            specs.append(spec)
            memories.append(spec.filled())
        number = len(self._specs[0]) - 1
        made = [View(number, shape, *view[1:], 0 not in steps) for shape, view in zip(shapes, views, strict=True)]
        self.arrays.append(self._parameter("a", made))
        return self.arrays[-1]

    def alias(self):
        """A new argument in the memory of an earlier one: the same elements, or shifted, flipped or transposed."""
        which = self.choice(*(n for n, x in enumerate(self._arguments[0]) if isinstance(x, View)))
        shift, turn, views = self.choice(0, 1, 2, 4, 7), self.choice("", "", "flip", "transpose"), []
        for given, specs in zip(self._arguments, self._specs, strict=True):
            old = given[which]
            reach = sum(max(0, (size - 1) * stride) for size, stride in zip(old.shape, old.strides, strict=True))
            require(old.offset + shift + reach < specs[old.memory].size)
            shape, strides, offset = old.shape, old.strides, old.offset + shift
            if turn == "flip" and shape and math.prod(shape):
                strides, offset = (*strides[:-1], -strides[-1]), offset + strides[-1] * (shape[-1] - 1)
            if turn == "transpose":
                shape, strides = shape[::-1], strides[::-1]
            views.append(View(old.memory, shape, strides, offset, old.writeable))
        self.arrays.append(self._parameter("a", views))
        return self.arrays[-1]

    def case(self):
        """Returns what no step has used, and now and then something that one has."""
        used = {name for step in self.steps for name in step.operands}
        made = [step.name for step in self.steps if step.name]
        outputs = [name for name in made if name not in used or self.chance(0.1)]
        outputs += [step.operands[0] for step in self.steps if not step.name and step.operands[0] in made]
        calls = (Call(tuple(specs), tuple(given)) for specs, given in zip(self._specs, self._arguments, strict=True))
        description, seed = self.choice("EMULATOR", "EMULATOR", "H100", "A100"), self.random.randrange(10**6)
        return Case(tuple(self.parameters), tuple(self.steps), tuple(outputs), tuple(calls), description, seed)
