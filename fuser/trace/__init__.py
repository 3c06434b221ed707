"""From a NumPy function to a `Program`. `tracer` runs the function; `array` is what it computes on."""
