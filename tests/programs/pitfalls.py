"""Programs of the kinds that fusion compilers get wrong, each with the calls that one jitted function gets in turn."""

import numpy as np

from tests.programs.cases import case, ints, rand


@case(lambda: [(rand(129, 127),), (rand(3, 5000),)])
def one_value_two_reductions(x):
    """One producer read by two reductions that meet again."""
    e = np.exp(x)
    return e.max(axis=-1, initial=0) + e.min(axis=-1, initial=0)


@case(lambda: [(rand(2, 7, n, 4, 5),) for n in (102400, 1, 2, 100, 1025)])
def small_dimension_transpose(x):
    """Both innermost dimensions are tiny, and the long one does not divide among the tiles."""
    return x.swapaxes(1, 4).swapaxes(0, 3)


@case(
    lambda: (
        [(rand(5, 5), rand(5, 5), r, c) for r, c in ((0, 0), (-4, 0), (0, -4), (-4, -4), (0, 0))]
        + [(rand(3, 4), rand(5, 5), 2, 1), (rand(3, 4), rand(1, 5), -3, 1)]
    )
)
def resize_to_broadcast(x, y, rows, cols):
    """Integer arguments grow or cut an axis; cut to 1, it broadcasts; cut to 0, it is empty."""
    grown = np.pad(x, ((0, max(rows, 0)), (0, max(cols, 0))))
    return grown[: x.shape[0] + rows, : x.shape[1] + cols] * y


@case(lambda: [(rand(*shape),) for shape in ((3, 0, 2), (3, 4, 2), (0, 4, 2), (3, 0, 2), (3, 1, 0), (0, 0, 0))])
def reductions_of_nothing(x):
    """Sizes move in and out of zero: a fold of no elements is its starting value, their mean is NaN."""
    y = -x
    return (
        y.sum(axis=1) + 1,
        y.prod(axis=1),
        y.sum(axis=(0, 1)),
        y.max(axis=1, initial=-7),
        y.mean(axis=1),
        y.var(axis=1),
    )


@case(
    lambda: [
        (
            rand(2, 6, 10, c, dtype=np.float16).transpose(0, 3, 1, 2)[:, :24],
            rand(2, 6, 10, 24, dtype=np.float16).transpose(0, 3, 1, 2),
        )
        for c in (37, 26, 32)
    ]
)
def channels_last_with_odd_pitch(x, skip):
    """Vector loads where the inner extent divides by the width but the next stride does not."""
    return x.astype(np.float32) - 2 * skip.astype(np.float32)


@case(
    lambda: [(rand(48, 68).T, rand(68, 6, 48).transpose(1, 0, 2)), (rand(34, 66).T, rand(66, 3, 34).transpose(1, 0, 2))]
)
def transposed_table_used_and_returned(table, x):
    """Misaligned access in a tiled transpose whose broadcast operand is also an output."""
    t = table[None] * 0.5
    return x * t, t


@case(lambda: [(rand(5, 7),), (rand(6, 6).T,), (rand(2, 2),)])
def reverse_of_repeated_elements(x):
    """Index division and remainder simplified wrongly once a reversal makes a term negative."""
    flat = (x * 2).T.reshape(-1)
    tripled = np.broadcast_to(flat[:, None], (flat.shape[0], 3)).reshape(-1)
    return np.flip(tripled), np.roll(tripled[::-2], 4)


@case(
    lambda: [
        (rand(301, 23), ints(0, 22, 301, dtype=np.int64), rand(23)),
        (rand(1, 23), ints(0, 22, 1, dtype=np.int64), rand(23)),
    ]
)
def pick_one_per_row(scores, label, weight):
    """A gather whose index has extent 1 on the gathered axis, treated as a broadcast of the source."""
    picked = np.take_along_axis(scores, label[:, None], axis=1).reshape(-1)
    return picked, picked * np.take(weight, label)


@case(lambda: [(rand(9, 5, 9), rand(5, 9)), (rand(6, 6, 6), rand(6, 1))])
def lower_rank_operand_under_reduction(x, y):
    """Wrong index for a lower-rank operand when both its missing axis and a real one are reduced."""
    return (x * 2 - y).sum(axis=(0, 1))


@case(
    lambda: [
        (np.broadcast_to(rand(6, 1), (6, 7)), np.broadcast_to(rand(7), (6, 7))),
        (np.broadcast_to(rand(6, 1), (6, 7)), np.broadcast_to(rand(6, 1), (6, 7))),
    ]
)
def zero_stride_operands_then_new_axis(a, b):
    """Stride-0 inputs and a size-1 axis made by reshape lose their logical extents when stretched."""
    cube = np.broadcast_to((a * b).reshape(6, 7, 1), (6, 7, 3))
    return cube, cube.sum(axis=(1, 2))


@case(lambda: [(ints(-6, 6, n, dtype=np.int64), ints(-6, 6, m, dtype=np.int64)) for n, m in ((5, 0), (0, 3), (0, 0))])
def nested_joins_with_empty_piece(idx, extra):
    """Crash when an empty input feeds several nested concatenations."""
    first = np.concatenate([extra, np.where(idx < 0, idx + 6, idx)])
    return np.concatenate([first * 2, extra, np.concatenate([first - 3, extra + 1])])


@case(lambda: [(rand(11),), (rand(11, 4),)])
def split_into_empty_and_single(x):
    """Slices of one array with extents 0, 1 and more returned together."""
    none, one, also_none, rest = np.split(x + 1, [0, 1, 1])
    return none, one * 2, also_none * 2, rest - one


@case(lambda: [(rand(5, 203, 2)[:, :, :1], rand(5, 203, 1), rand(5, 203, 2), rand(203, 2))])
def padded_unit_axes_merged_and_summed(left, right, x, w):
    """Size-1 axes grown by padding are still indexed as broadcasts after transpose, reshape and sum."""
    pair = np.pad(left, ((0, 0), (0, 0), (0, 1))) - np.pad(right, ((0, 0), (0, 0), (1, 0)))
    return (pair + x * w).transpose(1, 0, 2).reshape(203, 10).sum(axis=0)


@case(
    lambda: [
        (np.broadcast_to(rand(6, 3), (2, 5, 6, 3)), rand(2, 5, 6, 10)),
        (np.broadcast_to(rand(6, 1), (2, 5, 6, 3)), rand(2, 5, 6, 10)),
    ]
)
def pad_of_zero_stride_input(a, b):
    """Shape and index inference fail when a stride-0 input is padded."""
    keep = ((0, 0), (0, 0), (0, 0))
    return np.pad(a, (*keep, (0, 10))) + np.pad(b, (*keep, (3, 0)), constant_values=0.5)


@case(lambda: [(rand(4, 3), np.abs(rand(4, 6)) + 0.5)])
def join_after_log_and_reciprocal(a, b):
    """A masked-out zero is pushed through log or division and leaks NaN or inf into other pieces."""
    return np.concatenate([a, np.log(b), 1 / b], axis=1), np.pad(np.exp(a) / b[:, :3], 2)


@case(lambda: [(rand(5, 6),)])
def same_value_returned_twice(x):
    """Outputs miscounted when one value, even a constant that reads no input, is returned twice."""
    filled = np.zeros_like(x) + 2.5
    total = x.sum(axis=0)
    return filled, total, filled, x, total


@case(lambda: [(rand(3, 4, 4), rand(4, 4)), (rand(4), rand(2, 1))])
def outputs_keep_their_own_shapes(a, b):
    """Outputs of different shapes are all stretched to one common shape."""
    return a - 1, b * b, a + b


@case(lambda: [(rand(48), rand(48, 20)), (rand(3), rand(3, 2500))])
def small_operand_outlives_full_sum(v, m):
    """The value kept across a reduction is smaller than the reduced domain."""
    return v - np.abs(m + v[:, None]).mean()


@case(lambda: [(rand(1, 37, 192), rand(192), rand(1, 37, 192)), (rand(1, 1, 192), rand(192), rand(1, 1, 192))])
def residual_norm_with_batch_of_one(x, bias, skip):
    """A size-1 batch axis is confused with the broadcast axis that a normalization adds."""
    h = x + bias + skip
    return (h - h.mean(axis=-1, keepdims=True)) / np.sqrt(h.var(axis=-1, keepdims=True) + 1e-5)


@case(lambda: [(rand(6, 3001) + 300,), (rand(500, 40) - 300,)])
def spread_around_large_mean(x):
    """Variance loses its digits when the mean is far larger than the spread."""
    return x.var(axis=1), x.std(axis=0), x.var()


@case(lambda: [(np.concatenate([np.full((2, n), 2.0**100, np.float32), rand(3, n)]),) for n in (8, 4096)])
def norm_of_huge_constant_rows(x):
    """A running variance squares a huge value and gives NaN although every deviation is zero."""
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)


@case(
    lambda: [
        (
            (ints(-128, 128, 4, n) / 32).astype(np.float32),
            np.where(np.arange(n) < np.array([[0], [n // 2], [n - 1], [n]]), fill, 0).astype(np.float32),
        )
        for n, fill in ((45, -8192.0), (45, -np.inf), (20000, -np.inf))
    ]
)
def softmax_with_masked_prefix(x, mask):
    """A bad starting maximum breaks rows that are far below zero, start with -inf, or are all -inf."""
    z = x + mask
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@case(
    lambda: [(np.stack([np.full(n, -np.inf, np.float32), np.full(n, np.inf, np.float32), rand(n)]),) for n in (5, 3000)]
)
def extremes_of_infinite_rows(x):
    """Max and min start from the largest finite value instead of an infinity."""
    return x.max(axis=1) * 0.25, x.min(axis=1) * 0.25, x.argmax(axis=1), x.argmin(axis=1)


@case(lambda: [(np.array([-0.0, 0.0, -3.0, 4.0, -0.0, 0.25], np.float32),)])
def adding_zero_clears_the_sign(x):
    """Adding +0 is dropped as a no-op, or negation is written 0 - x, changing the sign of a zero."""
    return 1 / (x + np.zeros_like(x)), 1 / (x - 0.0), 1 / (0.0 - x), 1 / -x


@case(
    lambda: [
        (ints(-50, 50, 97, dtype=np.int64) * k + 1, np.array(d, np.int64)) for k, d in ((1, 7), (1, -4), (2**40, 11))
    ]
)
def floor_divide_by_rank_zero(x, d):
    """64-bit floor division and remainder go wrong when the divisor is a 0-d array, not a constant."""
    return x // d, x % d, x // 7


@case(lambda: [(ints(0, 3, 6, 40),), (ints(0, 3, 6, 40, dtype=np.uint8),), (np.full((2, 3), 5, np.int32),)])
def argmax_of_complement(x):
    """A fused bitwise complement is compared at another width or signedness than it is stored at."""
    y = ~x
    return y.argmax(axis=1), y == y.max(axis=1, keepdims=True), y.astype(np.int64)


@case(
    lambda: [(rand(17), 1.5), (rand(17), 3), (ints(-9, 9, 17), 3), (ints(-9, 9, 17), 1.5), (rand(17), np.float64(1.5))]
)
def scalar_arithmetic_stays_weak(x, h):
    """Arithmetic on a Python scalar argument makes it strongly typed and widens the result."""
    return x * (4 * h), 1.0 - x / (h * h)


@case(lambda: [(ints(2**29, 2**30, 5, 70),), (ints(100, 120, 5, 70, dtype=np.int8),), (rand(5, 70) > -1,)])
def integer_sums_widen(x):
    """Sums of narrow integers or booleans are accumulated or returned in the input's type."""
    return x.sum(axis=1), x.sum(), np.cumsum(x, axis=1), x.mean(axis=0), x.max(axis=1)


@case(lambda: [(ints(-200, 200, 90), ints(2, 9, 90)), (ints(-200, 200, 90), -ints(2, 9, 90))])
def quotient_and_remainder_lookalikes(a, b):
    """The rule that quotient times divisor plus remainder is the dividend fires on near matches."""
    i = np.arange(90) - 45
    return (
        a % b + b * (a // b),
        (a // b) * b - a % b,
        (3 * a) // (3 * b) * b + (3 * a) % (3 * b),
        a + i // 4 * 4 + i % 8,
    )


@case(lambda: [(rand(2056)[k : k + 2048],) for k in (0, 1, 2, 4, 3, 0)])
def aligned_call_then_shifted_calls(x):
    """A kernel built for an aligned pointer is reused for the same shape at another offset."""
    return np.tanh(x) * x


@case(lambda: [(rand(r, c),) for r, c in ((96, 120), (96, 136), (96, 520), (700, 120), (96, 1), (96, 136), (96, 120))])
def column_sums_revisit_sizes(x):
    """Launch dimensions left over from another size are used when an earlier size comes back."""
    return np.abs(x).sum(axis=0)


@case(lambda: [(rand(2, 131075), rand(2)), (rand(131075, 2), rand(131075))])
def very_long_axis_in_tiled_kernel(x, b):
    """The long axis of a two-dimensional launch lands on a grid dimension limited to 65535."""
    return x - b[:, None], x.T * b


@case(lambda: [(np.asfortranarray(rand(9, 14)),), (np.asfortranarray(ints(0, 4, 5, 6, 7)),), (rand(9, 14)[::-1],)])
def flat_argmax_of_column_major(x):
    """A flat argmax counts positions in memory order instead of logical order."""
    return x.argmax(), x.argmin(), x.T.argmax()


@case(
    lambda: [
        (np.stack([np.full(n, np.inf, np.float32), np.where(np.arange(n) == n // 3, -np.inf, rand(n)), rand(n)]),)
        for n in (50, 20011)
    ]
)
def running_sum_through_infinity(x):
    """A block scan that recovers a prefix by subtraction turns an infinity into NaN."""
    return np.cumsum(x, axis=1)
