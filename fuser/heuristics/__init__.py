"""Where a kernel's parameters come from when nobody pins them."""
