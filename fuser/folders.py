"""Where fuser keeps files for one user, and how one is written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """What can be made again, such as binaries. FUSER_CACHE_DIR overrides it."""
    return Path(os.environ.get("FUSER_CACHE_DIR") or platformdirs.user_cache_dir("fuser"))


def data_folder() -> Path:
    """What was measured, such as tuned parameters. FUSER_DATA_DIR overrides it."""
    return Path(os.environ.get("FUSER_DATA_DIR") or platformdirs.user_data_dir("fuser"))


def models_folder() -> Path:
    """The models that the user fitted."""
    return data_folder() / "models"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which then becomes `path` in one step. So readers see the old file or the new, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{os.urandom(12).hex()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
