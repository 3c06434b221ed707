"""Runs the user's own function with NumPy, on arrays that carry the least and greatest right value of each element."""
