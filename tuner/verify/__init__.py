"""Holds compiled code against the user's own function, run by NumPy."""

from tuner.verify.verdicts import Inconclusive, Right, Unverifiable, Verdict, Wrong
from tuner.verify.verifier import Verifier

__all__ = ["Inconclusive", "Right", "Unverifiable", "Verdict", "Verifier", "Wrong"]
