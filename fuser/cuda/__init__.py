"""CUDA text: printing it, and compiling it with NVRTC."""
