"""Limits on input, set above real use. Past one of them, fuser raises `LimitError` at once."""

RANK = 32
"""Dimensions of one array."""

OPERATIONS = 100_000
"""Array operations in one traced call."""

ARGUMENTS = 2_000
"""Arrays and numbers in one call, counted through nested containers."""

UNROLLED = 200_000
"""Scalar operations in one kernel once its loops are unrolled."""

ITERATIONS = 2**48
"""Of one statement in a hand schedule, masked ones included. An operation that passes it raises `ScheduleError`."""

EMULATED_ELEMENTS = 2**27
"""Elements of one array on the emulator."""

EMULATED_TURNS = 2**32
"""Loop iterations of the blocks that the emulator runs together. Past it, the kernel is reported as hung."""
