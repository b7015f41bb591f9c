"""Fingerprints of lines, which include the content of their image files."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from hmmhtr.common.output_log import hash_file
from hmmhtr.data.lines import Line
from hmmhtr.errors import InputError
from hmmhtr.execution.fingerprints import hash_values


def hash_lines(lines: Iterable[Line]) -> str:
    hash_image_file = cache(hash_file)
    return hash_values(
        *((line, isinstance(line.image_path, Path) and hash_image_file(line.image_path)) for line in lines)
    )


def verify_fingerprint(lines: Sequence[Line], fingerprint: str) -> None:
    """Raise `InputError` unless `lines` still have the `fingerprint` computed earlier or on another machine."""
    if hash_lines(lines) != fingerprint:
        raise InputError(
            f"images such as {lines[0].image} changed during the job, or a worker sees other files than the client. "
            "Correct that, and run the same command again."
        )
