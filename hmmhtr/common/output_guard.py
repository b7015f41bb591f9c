"""The check, before a command starts its work, that writing its outputs loses no data."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from hmmhtr.common.files import is_stream
from hmmhtr.common.output_log import LOG_NAME, Job, find_current_records, hash_file, read_records, record_outputs
from hmmhtr.errors import InputError, format_truncated_list

logger = logging.getLogger(__name__)


@contextmanager
def guard_outputs(
    command: str,
    options: Mapping[str, object],
    outputs: Iterable[Path | None],
    inputs: Iterable[Path | None],
    *,
    earlier_outputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> Iterator[None]:
    """Raise `InputError` on entry unless every file of `outputs` may be written, and log what the block writes.

    An existing file may be replaced if `command` wrote it with the same `options` from the same `inputs` and it is
    unmodified, or if `overwrite` is true. An input is never replaced. `earlier_outputs` are existing files that could
    be mistaken for results of this job: they pass the same check, and are deleted if the block did not rewrite them
    and they are unmodified outputs.
    """
    output_paths = [path for path in outputs if path and not is_stream(path)]
    if not output_paths:
        yield
        return
    input_paths = list(dict.fromkeys(filter(None, inputs)))
    earlier_paths = list(earlier_outputs)
    existing_paths = list(filter(Path.is_file, dict.fromkeys([*output_paths, *earlier_paths])))
    _check_writable(output_paths)
    _check_not_inputs(existing_paths, input_paths)

    description = json.dumps([options, sorted(map(hash_file, input_paths))], sort_keys=True, default=str)
    job = Job(command, xxh3_128_hexdigest(description.encode()))
    if not overwrite:
        _check_replaceable(existing_paths, job)
    earlier_file_ids = {path: _get_file_id(path) for path in earlier_paths}
    with record_outputs(job):
        yield
    for path, file_id in earlier_file_ids.items():
        if path.exists() and _get_file_id(path) == file_id:
            if find_current_records(path):
                _delete_output(path)
            else:
                logger.warning("%s is not a result of this job. It is kept, since it may be a person's work.", path)


def _check_writable(outputs: Sequence[Path]) -> None:
    checked_paths = set()
    for path in outputs:
        if path.absolute() in checked_paths:
            raise InputError(f"{path} is named for two outputs. Choose another name for one.")
        checked_paths.add(path.absolute())
        if path.is_dir():
            raise InputError(f"{path} is a directory, but the output is a file. Choose another name.")
        directory = next(parent for parent in path.absolute().parents if parent.exists())
        if not (directory.is_dir() and os.access(directory, os.W_OK)):
            raise InputError(f"{path} cannot be written: {directory} is not a writable directory. Choose another path.")


def _check_not_inputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    outputs_by_id = {_get_file_id(path): path for path in outputs}
    for path in inputs if outputs else ():
        if os.path.isfile(path) and (output := outputs_by_id.get(_get_file_id(path))):  # noqa: PTH113 (never raises)
            raise InputError(f"{output} is an input and would be overwritten. Choose another output.")


def _check_replaceable(outputs: Sequence[Path], job: Job) -> None:
    conflicts = [
        path
        for path in outputs
        if path.stat().st_size and job not in (record.job for record in find_current_records(path))
    ]
    if not conflicts:
        return
    if records := find_current_records(conflicts[0]):
        reason = f"`hmmhtr {records[-1].job.command}` wrote it with other inputs or options"
    elif read_records(conflicts[0]):
        reason = "it was modified after hmmhtr wrote it"
    else:
        reason = "no record shows that this command wrote it"
    other_conflicts = f" The same check fails for {format_truncated_list(conflicts[1:])}." if conflicts[1:] else ""
    raise InputError(
        f"{conflicts[0]} would be overwritten, and {reason}.{other_conflicts} "
        "Choose another output, or pass --overwrite."
    )


def _delete_output(path: Path) -> None:
    """Delete `path`, and each ancestor directory that then contains only an output log."""
    path.unlink()
    for directory in path.parents:
        if {entry.name for entry in directory.iterdir()} - {LOG_NAME}:
            break
        with suppress(OSError):
            (directory / LOG_NAME).unlink(missing_ok=True)
            directory.rmdir()


def _get_file_id(path: Path) -> tuple[int, int]:
    file_stat = path.stat()
    return file_stat.st_dev, file_stat.st_ino
