"""Writing the report as one file that needs no other, and runs no script."""

import io
import os
import warnings
from importlib.resources import files
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from fuser import __version__
from tuner.errors import TableError
from tuner.plots.benchmark import benchmarks
from tuner.reporting.sections import MOST_LINES, sections
from tuner.tables.files import writing
from tuner.tables.reader import load

FILE = "report.html"


def report(folder: str | os.PathLike[str] = "results", out: str | os.PathLike[str] | None = None) -> Path:
    """Writes the plots and tables of a results folder as one HTML page, by default report.html in the folder.

    Each GPU model has a part of its own.
    """
    folder = Path(folder).expanduser()
    path = Path(out or folder).expanduser()
    path = path / FILE if path.is_dir() or not out else path
    if path.suffix.lower() not in (".html", ".htm"):
        raise TableError(f"{path} is no name for a page; give one that ends in .html")
    table, benches = load(folder), benchmarks(folder)
    if not (devices := list(dict.fromkeys([*table.device.value_counts().index, *benches]))):
        raise TableError(f"{folder} has no rows; give the folder that `tuner sweep --out` wrote")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"svg": _svg, "cell": _cell}
    page = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        name=folder.resolve().name,
        version=__version__,
        most_lines=MOST_LINES,
        parts={name: list(sections(folder, table[table.device == name], benches.get(name, ()))) for name in devices},
    )
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="replace")
    return path


def _svg(figure: Figure) -> Markup:
    """matplotlib escapes the text in it. The browser draws that text, with fonts that matplotlib may lack."""
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": FILE}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup("<svg" + image.getvalue().partition("<svg")[2])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.3f}" if value < 10 else f"{value:,.1f}"
    return str(value)
