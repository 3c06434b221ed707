"""Runs the very text that NVRTC gets on the CPU, and checks every access and barrier. It never reports a time."""

from fuser.emulator.build import compile_kernel
from fuser.emulator.faults import Fault, Kind
from fuser.emulator.module import Module, load
from fuser.emulator.running import Region, run
from fuser.emulator.traffic import Traffic, counting

__all__ = ["Fault", "Kind", "Module", "Region", "Traffic", "compile_kernel", "counting", "load", "run"]
