"""The files of a results folder, and how sweeps, readers and `tuner pack` share them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from tuner.errors import TableError


def listing(folder: Path, *endings: str) -> list[Path]:
    """In the folder and one level down.

    A file is packed before it is removed. So read the text files before listing the packed ones, and none is missed.
    """
    if not (folder := folder.expanduser()).is_dir():
        raise TableError(f"{folder} is not a folder; give the one that `tuner sweep --out` wrote")
    found = (path for pattern in ("[!.]*", "[!.]*/[!.]*") for path in folder.glob(pattern))
    return [path for path in found if path.name.lower().endswith(endings) and not path.is_dir()]


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TableError(f"cannot write to {folder}: {error.strerror}. Fix that, or choose another folder") from error


@contextmanager
def locked(path: Path) -> Iterator[FileIO]:
    """The file, open for appending, and made anew if its last holder removed it."""
    while True:
        with path.open("ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                yield file
                return


def append(path: Path, text: str, heading: str = "") -> None:
    """All of the text or none, so that a disk that was full for a while leaves no half line among whole ones."""
    with writing(path.parent), locked(path) as file:
        size = file.seek(0, os.SEEK_END)
        data = (text if size else heading + text).encode()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise
