"""A bounded store of decoded scans.

Every entry carries a checksum of its key and content, and every failure of the store is a miss,
so a damaged entry or a full disk costs time and nothing else.
"""

import hashlib
import os
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sksurvssl._files import atomic_write
from sksurvssl._version import __version__

_DEFAULT_GB = 20.0


def cached(key: str, decode: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
    """Return the flat array stored under `key`, calling `decode` if there is none."""
    # A shared folder outlives releases, and another release may compute other values.
    name = hashlib.sha256(f"{__version__}{key}".encode(errors="replace")).hexdigest()
    limit = _limit()
    with suppress(OSError, KeyError):
        entry = memoryview(_store().read(name))
        if entry[:4] == _checksum(name, entry[4:]):
            return np.frombuffer(entry[4:], dtype=np.float32)
    values = decode()
    if values.nbytes + 4 <= limit:
        with suppress(OSError):
            _store().write(name, _checksum(name, values.data) + values.tobytes(), limit)
    return values


def clear_cache() -> None:
    """Delete the cached scans: this process's, or those in ``SKSURVSSL_CACHE_DIR`` if it is set.

    Examples
    --------
    >>> clear_cache()
    """
    _store().clear()


def _checksum(name: str, content: memoryview) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(4)


def _limit() -> int:
    setting = os.environ.get("SKSURVSSL_CACHE_GB", _DEFAULT_GB)
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError):
        raise ValueError(f"SKSURVSSL_CACHE_GB must be a number; got {setting!r}.") from None


class _Ring:
    """Entries in one nameless file, which the system removes however the process ends."""

    places: dict[str, tuple[int, int]]
    last_lap: dict[str, tuple[int, int]]
    end: int

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.room = shutil.disk_usage(tempfile.gettempdir()).free // 4
        self.lock = threading.Lock()
        self.clear()

    def read(self, name: str) -> bytes:
        with self.lock:
            start, size = self.places[name] if name in self.places else self.last_lap[name]
            self.file.seek(start)
            return self.file.read(size)

    def write(self, name: str, entry: bytes, limit: int) -> None:
        with self.lock:
            if self.end + len(entry) > min(limit, self.room):
                # Entries of the last lap stay readable until overwritten, as checksums tell.
                self.last_lap, self.places, self.end = self.places, {}, 0
            self.file.seek(self.end)
            self.file.write(entry)
            self.places[name] = self.end, len(entry)
            self.end += len(entry)

    def clear(self) -> None:
        with self.lock:
            self.file.truncate(0)
            self.places, self.last_lap, self.end = {}, {}, 0


class _Folder:
    """One file for each entry, shared between processes and runs."""

    def __init__(self, parent: str) -> None:
        self.path = Path(parent).expanduser() / "sksurvssl-scans"

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, entry: bytes, limit: int) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(self.path / name) as file:
            file.write(entry)
        files = []
        for path in self.path.iterdir():
            with suppress(FileNotFoundError):  # another worker removed it
                files.append((path.stat(), path))
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            limit -= status.st_size
            if limit < 0:
                path.unlink(missing_ok=True)

    def clear(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path)


def _store() -> _Ring | _Folder:
    folder = os.environ.get("SKSURVSSL_CACHE_DIR")
    return _Folder(folder) if folder else _ring(os.getpid())


@cache
def _ring(process: int) -> _Ring:
    """Open one ring for each process, since forked workers would share a file position."""
    return _Ring()
