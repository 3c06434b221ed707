"""Runs the examples of a page in docs/. To write what they print into the pages: python -m tests.hand.pages"""

import contextlib
import io
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("scheduling.md", "loops.md")
EXAMPLE = re.compile(r"```python\n(?P<code>.*?)```\n(\n```text\n(?P<shown>.*?)```\n)?", re.DOTALL)


def examples(page):
    """For each example: what it prints, what the page shows under it, and the names so far."""
    names = {"__name__": "page"}
    for example in EXAMPLE.finditer((DOCS / page).read_text(encoding="utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], names)
        yield printed.getvalue(), example["shown"] or "", names


def refresh(page):
    outputs = (printed for printed, _, _ in list(examples(page)))

    def filled(example):
        printed = next(outputs)
        return f"```python\n{example['code']}```\n" + (printed and f"\n```text\n{printed}```\n")

    (DOCS / page).write_text(EXAMPLE.sub(filled, (DOCS / page).read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    for name in PAGES:
        refresh(name)
