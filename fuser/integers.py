"""Rounding of plain integers."""


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def ceil_power(n: int) -> int:
    return 1 << (max(n, 1) - 1).bit_length()


def floor_power(n: int) -> int:
    return 1 << max(n, 1).bit_length() - 1
