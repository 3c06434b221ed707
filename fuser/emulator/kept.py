"""The files that g++ needs for every kernel. They are built once, and kept in the user's cache folder."""

import hashlib
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from fuser.errors import DeviceError
from fuser.folders import cache_folder, replacing

_FILES = 40
"""Those of four versions of fuser, with their seals. The oldest go first."""

_temporary = cache(TemporaryDirectory)
"""It lasts until the process ends."""


@cache
def _folder() -> Path:
    folder = cache_folder().absolute() / "emulator"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_temporary(prefix="fuser-").name)
    return folder


def path_for(stem: str, suffix: str, *key: object) -> Path:
    digest = hashlib.sha256(repr((key, platform.machine(), platform.libc_ver())).encode()).hexdigest()
    return _folder() / f"{stem}-{digest[:16]}{suffix}"


def _seal(path: Path, whole: Path) -> Path:
    """An empty file beside `path`, whose name says how long the whole one is."""
    return path.with_name(f"{path.name}.{whole.stat().st_size}")


def is_whole(path: Path) -> bool:
    return path.exists() and _seal(path, path).exists()


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """`replacing`, with a seal for the new file. Old files make room for it."""
    try:
        with replacing(path) as draft:
            yield draft
            _seal(path, draft).touch()
    except OSError as error:
        raise DeviceError(f"cannot write to {path.parent} ({error.strerror}); set FUSER_CACHE_DIR") from error
    with suppress(FileNotFoundError):  # another process is trimming too
        files = sorted(filter(Path.is_file, path.parent.iterdir()), key=lambda file: file.stat().st_mtime)
        for old in files[:-_FILES]:
            old.unlink()
