"""The output log: which command wrote each file of a directory, from which inputs, and with which content.

The log is a hidden JSON Lines file that is only appended to, so concurrent commands can share a directory.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from xxhash import xxh3_128

LOG_NAME = ".hmmhtr-outputs"


class Job(msgspec.Struct, frozen=True):
    command: str
    fingerprint: str  # of the command's options and of the content of its inputs


class TextOrigin(msgspec.Struct):
    """The provenance of a file of recognition results."""

    line_checksums: list[str] = []  # of the lines that the machine wrote
    protocol: Mapping[str, str | bool] | None = None  # see `evaluation.protocol`


class OutputRecord(msgspec.Struct, omit_defaults=True):
    name: str
    digest: str
    job: Job
    origin: TextOrigin | None = None


_active_jobs: list[Job] = []


@contextmanager
def record_outputs(job: Job) -> Iterator[None]:
    """Attribute the files that any thread writes during the block to `job`."""
    _active_jobs.append(job)
    try:
        yield
    finally:
        _active_jobs.remove(job)


def log_output(path: Path, content_path: Path, origin: TextOrigin | None) -> None:
    """Log that the active job, if any, is about to move the file `content_path` to `path`."""
    if _active_jobs:
        record = OutputRecord(path.name, hash_file(content_path), _active_jobs[-1], origin)
        with path.with_name(LOG_NAME).open("ab", buffering=0) as log:
            # The leading newline terminates a record that a killed process left incomplete.
            log.write(b"\n" + json.dumps(msgspec.to_builtins(record)).encode())


def read_records(path: Path) -> list[OutputRecord]:
    """Return the records of the files that were written at `path`, oldest first."""
    path = path.resolve()
    try:
        log_stat = (log_path := path.parent / LOG_NAME).stat()
    except OSError:
        return []
    return _parse_log(log_path, log_stat.st_size, log_stat.st_mtime_ns).get(path.name, [])


def find_current_records(path: Path) -> list[OutputRecord]:
    """Return the records that match the content of `path`: none if hmmhtr did not write it, or it was modified."""
    records = read_records(path)
    digest = hash_file(path) if records else None
    return [record for record in records if record.digest == digest]


def hash_file(path: str | os.PathLike[str]) -> str:
    """Return a digest of the file's content, or an empty string if it is not a readable regular file."""
    digest = xxh3_128()
    if not os.path.isfile(path):  # noqa: PTH113 (reading a pipe would consume it)
        return ""
    try:
        with Path(path).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()


@lru_cache(maxsize=16)
def _parse_log(log_path: Path, *_cache_key: int) -> dict[str, list[OutputRecord]]:
    records = defaultdict(list)
    for text_line in log_path.read_bytes().splitlines():
        with suppress(ValueError, msgspec.ValidationError):
            record = msgspec.convert(json.loads(text_line), OutputRecord)
            records[record.name].append(record)
    return records
