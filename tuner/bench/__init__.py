"""Times fuser beside other libraries and compilers. docs/benchmarks.md describes the method."""
