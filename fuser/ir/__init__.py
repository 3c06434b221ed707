"""Scalar expressions, shared by the graph and the loops."""
