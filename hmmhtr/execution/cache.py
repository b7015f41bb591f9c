"""The disk cache. Every entry can be recomputed, so any of them may be deleted at any time."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_dir
from xxhash import xxh3_64

from hmmhtr.common.files import open_atomic
from hmmhtr.errors import InputError
from hmmhtr.execution.serialization import deserialize, serialize

DEFAULT_SIZE_GB = 10.0
SUBDIRECTORIES = ("work", "indexes", "archives")
CHECKSUM_SIZE = 8  # bytes


def get_cache_directory() -> Path:
    """Return the user's cache directory, or a temporary one if that is not writable."""
    directory = Path(os.environ.get("XDG_CACHE_HOME") or user_cache_dir()) / "hmmhtr"
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory if os.access(directory, os.W_OK) else _create_temporary_directory()


def remove_temporary_directory() -> None:
    if _create_temporary_directory.cache_info().currsize:
        shutil.rmtree(_create_temporary_directory(), ignore_errors=True)


def load_or_compute_entry[Result](key: str, compute: Callable[[], Result], *, must_persist: bool = False) -> Result:
    """Return the entry `key`, or else compute and store it. Failing to store it is an error only if `must_persist`."""
    path = get_cache_directory() / "work" / key
    with suppress(OSError, ValueError):
        content = np.fromfile(path, np.uint8)
        if content[-CHECKSUM_SIZE:].tobytes() == _compute_checksum([content[:-CHECKSUM_SIZE].data]):
            os.utime(path)
            return deserialize(content)
    return store_entry(key, compute(), must_persist=must_persist)


def store_entry[Result](key: str, result: Result, *, must_persist: bool = False) -> Result:
    """Create or replace the entry `key`, and return `result`."""
    path = get_cache_directory() / "work" / key
    buffers = serialize(result)
    # FileNotFoundError means that another process has cleared the cache.
    with (
        _report_write_errors(),
        suppress(FileNotFoundError if must_persist else OSError),
        open_atomic(path, durable=False) as file,
    ):
        file.writelines([*buffers, _compute_checksum(buffers)])
    return result


def load_or_unpack_archive(key: str, name: str, unpack: Callable[[Path], None]) -> Path:
    """Return the directory `name` of the entry `key`. If there is none, `unpack` populates a new one."""
    entry_directory = get_cache_directory() / "archives" / key
    with _report_write_errors():
        if not (entry_directory / name).is_dir():
            entry_directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=entry_directory, prefix=".") as temp_directory:
                (unpacked_directory := Path(temp_directory) / name).mkdir()
                unpack(unpacked_directory)
                try:
                    unpacked_directory.rename(entry_directory / name)
                except OSError:
                    if not (entry_directory / name).is_dir():  # else a concurrent process has created the entry
                        raise
        os.utime(entry_directory)
    return entry_directory / name


def delete_entries(keys: Iterable[str]) -> None:
    directory = get_cache_directory() / "work"
    for key in keys:
        with suppress(OSError):
            (directory / key).unlink()


def get_size_limit() -> float:
    """Return the size, in bytes, down to which entries are evicted after a job."""
    gigabytes = os.environ.get("HMMHTR_CACHE_GB") or DEFAULT_SIZE_GB
    with suppress(ValueError):
        if float(gigabytes) >= 0:
            return float(gigabytes) * 1e9
    raise InputError(f"HMMHTR_CACHE_GB is '{gigabytes}'. Set it to a number of gigabytes, such as 20.")


def evict_to_size(max_size: float) -> int:
    """Delete the least recently used entries until at most `max_size` bytes remain. Return the remaining size."""
    entries, directory = [], get_cache_directory()
    for path in (path for name in SUBDIRECTORIES for path in (directory / name).glob("*")):
        with suppress(OSError):
            files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
            entries.append((path.stat().st_mtime, sum(file.stat().st_size for file in files), path))
    total_size = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total_size > max_size:
            with suppress(OSError):
                if path.is_dir():  # renamed first, so that no process reads a partly deleted archive
                    shutil.rmtree(path.rename(path.with_name(f"deleted-{os.urandom(4).hex()}")))
                else:
                    path.unlink()
                total_size -= size
    return total_size


@contextmanager
def _report_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"the cache {get_cache_directory()} cannot be written: {error.strerror or error}. "
            "Free some space, as with `hmmhtr cache --clear`, or set XDG_CACHE_HOME to another directory."
        ) from None


@cache
def _create_temporary_directory() -> Path:
    atexit.register(remove_temporary_directory)
    return Path(tempfile.mkdtemp(prefix="hmmhtr-"))


def _compute_checksum(buffers: Iterable[memoryview]) -> bytes:
    digest = xxh3_64()
    for buffer in buffers:
        digest.update(buffer)
    return digest.digest()
