"""One table as a file in each format."""

from pathlib import Path

from hmmhtr.common.files import write_text
from hmmhtr.common.tables import TABLE_FORMATTERS, Table


def list_table_files(directory: Path, stem: str) -> list[Path]:
    return [directory / f"{stem}.{suffix}" for suffix in TABLE_FORMATTERS]


def write_table_files(directory: Path, stem: str, table: Table, numeric_table: Table) -> None:
    """Write `numeric_table`, which has one number in each cell, as CSV, and `table` in the other formats."""
    for suffix, format_table in TABLE_FORMATTERS.items():
        write_text(directory / f"{stem}.{suffix}", [format_table(numeric_table if suffix == "csv" else table)])
