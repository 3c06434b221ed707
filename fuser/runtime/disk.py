"""A bounded store of bytes in the user's cache folder. An entry that cannot be read or written is a miss."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from fuser.folders import cache_folder, replacing

SHARD_BYTES = 2**20
"""The bound on each of 256 folders. A write trims only its own, so it never lists the whole store."""

_DIGEST_BYTES = hashlib.sha256().digest_size


def name_for(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _path(key: str) -> Path:
    name = name_for(key)
    return cache_folder().joinpath("binaries", name[:2], name[2:])


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if digest == hashlib.sha256(content).digest() else None


def write(key: str, content: bytes) -> None:
    path = _path(key)
    with suppress(OSError), replacing(path) as draft:
        _make_room(path.parent, _DIGEST_BYTES + len(content))
        draft.write_bytes(hashlib.sha256(content).digest() + content)


def _make_room(shard: Path, size: int) -> None:
    """Drops the entries that were used longest ago, and with them any draft that a killed process left."""
    files = []
    for entry in os.scandir(shard):
        with suppress(FileNotFoundError):  # another process is trimming too
            status = entry.stat()
            files.append((status.st_mtime_ns, status.st_size, entry.path))
    for _, held, path in sorted(files, reverse=True):
        size += held
        if size > SHARD_BYTES:
            Path(path).unlink(missing_ok=True)
