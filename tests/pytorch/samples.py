"""Calls that reach every row of the table. `a` and `b` are 4 × 6 matrices of the dtype under test."""

import torch

aten = torch.ops.aten

_ON_FLOATS = """sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh
atanh erf erfc sigmoid lgamma reciprocal"""
_ON_NUMBERS = "neg abs sign sgn relu floor ceil trunc round isnan isinf signbit logical_not"
_PAIRS = "add sub rsub mul maximum minimum fmax fmin eq ne lt le gt ge logical_and logical_or logical_xor"


def library(a, b):
    return {name: getattr(aten, name)(a) for name in _ON_FLOATS.split()} | {
        "atan2": torch.atan2(a, b),
        "div": a / b,
        "copysign": torch.copysign(a, b),
    }


def arithmetic(a, b):
    divisor = torch.where(b == 0, 3, b)
    return {
        **{name: getattr(aten, name)(a) for name in _ON_NUMBERS.split()},
        **{name: getattr(aten, name)(a, b) for name in _PAIRS.split()},
        "alpha": torch.sub(a, b, alpha=2),
        "floor division": torch.div(a, divisor, rounding_mode="floor"),
        "truncating division": torch.div(a, 4, rounding_mode="trunc"),
        "floor_divide": a // 2,
        "remainder": a % divisor,
        "fmod": torch.fmod(a, divisor),
        "cube": a**3,
        "clamp": a.clamp(-1, 2),
        "clamp to tensors": a.clamp(b, b * 2),
        "clamp_min": a.clamp_min(1),
        "clamp_max": a.clamp_max(b),
        "where": torch.where(a > b, a, 2),
        "masked_fill": a.masked_fill(b > 0, -7),
    }


def floats(a, b):
    return {
        "hypot": torch.hypot(a, b),
        "logaddexp": torch.logaddexp(a, b),
        "power": a.abs() ** b,
        "of a number": 2**a,
        "inverse root": a**-0.5,
        "to a tensor's half": [a ** (half := b[1:].isnan().sum() + 0.5), a ** half[None], (-torch.inf) ** half],
        "inverse square": a**-2,
        "tens": torch.round(a * 64, decimals=-1),
        "of tenths": (a % 0.1, torch.fmod(a, 0.1), 0.3 % a),
        "below a tenth": a < 0.1,
    }


def bits(a, b):
    return {
        "and": a & b,
        "or": a | 5,
        "xor": a ^ b,
        "not": ~a,
        "left": torch.bitwise_left_shift(a, b & 3),
        "right": torch.bitwise_right_shift(a, 2),
        "wrapping": a * 100 + 100,
    }


def promotion(a, b):
    integers, wide = (b > 0).to(torch.int16), b[1, 4].double()
    return {
        "with integers": a + integers,
        "with a float": a * 0.5,
        "with a 0-d double": a * wide,
        "0-d alone": a[1, 5] + wide,
        "against a 0-d double": a >= wide,
        "against a float": a < 0.5,
        "with a bool": a * (b > 0),
        "bools": (a > 0) + (b > 0),
        "where": torch.where(b > 0, a, integers),
        "cat": torch.cat([a, integers]),
        "to bool": a.bool(),
        "to double": torch.ops.prims.convert_element_type(a, torch.float64),
        "to half": a.half(),
    }


def reductions(a, b):
    return {
        "sum": a.sum(1),
        "all of it": a[1:].sum(),
        "kept": a.sum((0, -1), keepdim=True),
        "as float": a.sum(1, dtype=torch.float32),
        "count": (a > 0).sum(1),
        "0-d": a[1, 1].sum(0),
        "prod": a.prod(1),
        "amax": a.amax(1),
        "amin": a.amin(1, keepdim=True),
        "max": a[1:].max(),
        "min": a.min(),
        "max along": tuple(a.max(1)),
        "min along": tuple(a.min(1, keepdim=True)),
        "argmax": a[1:].argmax(),
        "argmin": a.argmin(1),
        "any": (a > 2).any(1),
        "all": a.all(),
        "no axes": aten.any.dims(a, []),
        "cumsum": b[1:].clamp(-2, 2).round().cumsum(1),
        "cumprod": b[1:].clamp(-2, 2).round().cumprod(0),
    }


def statistics(a, b):
    return {"mean": a.mean(1), "var": a.var(1), "both": torch.var_mean(a, 1, correction=0, keepdim=True)}


def movement(a, b):
    return {
        "view": a.view(6, -1) * 2,
        "unsafe view": aten._unsafe_view(a + b, (24,)) * 2,
        "permute": a.view(2, 2, 6).permute(2, 0, -2) * 2,
        "t": a.t().contiguous(),
        "transpose": a.transpose(-1, 0) * 2,
        "expand": a[:, :1].expand(2, -1, 6) * 2,
        "squeeze": a[None, :1].squeeze((0, 2)) * 2,
        "slice": aten.alias(a.detach())[1:-1, ::2] * 2,
        "select": a[:, -2] * 2,
        "diagonal": a.diagonal(1) * 2,
        "split": a.split(4, 1)[1] * 2,
        "unsafe split": a.unsafe_split(3)[1] * 2,
        "gather": aten._unsafe_index(a, [None, torch.arange(9, device=a.device) // 2]),
        "sizes": a.split([1, 3])[1] * 2,
        "unbind": a.unbind(1)[2] * 2,
        "cat": torch.cat([a, b[:, :2]], -1),
        "stack": torch.stack([a, b], 1),
        "pad": torch.nn.functional.pad(a, (1, -2, 0, 1), value=3),
        "flip": a.flip(0, -1),
        "roll": a.roll((1, -2), (0, 1)) + b.roll(7),
        "repeat": a.repeat(2, 1, 2),
        "triangles": a.tril(1) - b.triu(-1),
        "slice_scatter": a.slice_scatter(b[:, :3], 1, 0, 6, 2),
        "select_scatter": a.select_scatter(b[0], 0, -1),
        "copy": aten.copy(a, b[1]),
    }


def creation(a, b):
    like = {"dtype": a.dtype, "device": a.device}
    return {
        "full": torch.full((4, 6), 3, **like) + torch.zeros(6, **like) + torch.ones(4, 1, **like),
        "like": torch.full_like(a, 2) + torch.zeros_like(a) + torch.ones_like(a.t()).t(),
        "new": a.new_full((4, 6), 5) + a.new_zeros(6) + a.new_ones(()),
        "fill": aten.fill(a, 2) + torch.scalar_tensor(3, **like),
        "arange": torch.arange(6, **like) + torch.arange(20, 2, -3, **like),
        "constant": a + torch.tensor([1, 2, 3, 4, 5, 6], **like),
    }


FLOATS, INTEGERS = (torch.float32, torch.bfloat16), (torch.int32, torch.uint8)
SAMPLES = {
    library: (*FLOATS, torch.int32),
    arithmetic: (*FLOATS, torch.int64),
    floats: (*FLOATS, torch.float64),
    bits: INTEGERS,
    promotion: (torch.float16, torch.uint8),
    reductions: (torch.bfloat16, torch.int32),
    statistics: FLOATS,
    movement: (torch.bfloat16,),
    creation: (torch.float32, torch.int64),
}
