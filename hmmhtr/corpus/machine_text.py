"""Detecting hmmhtr's own tables and text files, so that unedited results never become transcripts."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from hmmhtr.common.output_log import find_current_records, read_records
from hmmhtr.data.lines import Line
from hmmhtr.data.provenance import compute_line_checksum


def mark_machine_text(lines: Iterable[Line], path: Path) -> list[Line]:
    """Return the `lines` of the table `path`. A text that the output log shows as unedited becomes `machine_text`."""
    origins = [record.origin for record in find_current_records(path) or read_records(path)[-1:] if record.origin]
    checksums = {checksum for origin in origins for checksum in origin.line_checksums}

    def mark_line(line: Line) -> Line:
        if line.text is None:
            return line
        if compute_line_checksum(line.text, line.id) in checksums:
            return replace(line, text=None, machine_text=line.text, provenance="machine")
        return replace(line, provenance="human")

    return list(map(mark_line, lines) if checksums else lines)


def is_unedited_result(path: Path) -> bool:
    """Return whether `path` contains recognition results that are unmodified according to the output log."""
    return any(record.origin for record in find_current_records(path))
