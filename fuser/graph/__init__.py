"""Tensors defined by index formulas, and their grouping into kernels."""
