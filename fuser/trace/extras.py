"""The two array functions that fuser adds to NumPy's. Both also run outside a trace."""

from typing import Any

import numpy as np

from fuser.graph.nodes import compute
from fuser.trace.array import Array
from fuser.trace.functions.joins import pad_widths


def stage(name: str, x: Any) -> Any:
    """Names a value, so that a hand-written schedule can refer to it. It returns `x` itself."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"a stage's name is a string that is not empty, not {name!r}: fuser.stage('e', np.exp(x))")
    if isinstance(x, Array):
        tensor = x.tensor
        x.storage.rename(x.window, compute(x.shape, lambda *at: tensor[at], name))
    return x


def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    """`np.pad`, in which a negative width cuts the axis. It pads first, so a cut may reach into the padding."""
    widths = pad_widths(pad_width, np.ndim(array))
    grown = np.pad(array, [(max(before, 0), max(after, 0)) for before, after in widths] or 0, mode, **options)  # type: ignore[call-overload]
    cuts = [(max(-before, 0), size - max(-after, 0)) for size, (before, after) in zip(grown.shape, widths, strict=True)]
    if any(start > stop for start, stop in cuts):
        raise ValueError(f"the widths {widths} cut more than all of an array of shape {np.shape(array)}")
    return grown[(*(slice(*cut) for cut in cuts), ...)]
