"""Zip archives and Parquet data sets, whose images are unpacked into the cache one at a time."""

import json
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from hmmhtr.common.limits import MAX_ZIP_BYTES, MAX_ZIP_ENTRIES, MAX_ZIP_ENTRY_BYTES, MAX_ZIP_RATIO
from hmmhtr.common.output_log import hash_file
from hmmhtr.data.identifiers import has_image_suffix, make_unique_ids, split_id, to_relative_path
from hmmhtr.errors import InputError, require_extra
from hmmhtr.execution.cache import load_or_unpack_archive
from hmmhtr.execution.fingerprints import hash_values

PARQUET_BATCH_SIZE = 64  # rows


def unpack_zip(path: Path) -> Path:
    """Return a directory with the contents of the zip archive `path`. No entry is written outside it."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            _check_zip_limits(path, entries)

            def extract_entries(directory: Path) -> None:
                for entry in entries:
                    target = directory / to_relative_path(entry.filename, "")
                    try:
                        target.parent.mkdir(parents=True, exist_ok=True)
                        with archive.open(entry) as source, target.open("wb") as file:
                            shutil.copyfileobj(source, file)  # zipfile stops at the entry's declared size
                    except FileExistsError, IsADirectoryError, NotADirectoryError:
                        raise InputError(f"{path}: {entry.filename} collides with another entry's name.") from None

            return load_or_unpack_archive(hash_file(path), path.name, extract_entries)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, lzma.LZMAError) as error:
        raise InputError(f"{path} is a damaged or encrypted zip archive: {error}.") from None


def _check_zip_limits(path: Path, entries: list[zipfile.ZipInfo]) -> None:
    total_size = sum(entry.file_size for entry in entries)
    limits = [
        (len(entries), MAX_ZIP_ENTRIES, "entries"),
        (max((entry.file_size for entry in entries), default=0), MAX_ZIP_ENTRY_BYTES, "bytes in one entry"),
        (total_size, min(max(MAX_ZIP_RATIO * path.stat().st_size, MAX_ZIP_ENTRY_BYTES), MAX_ZIP_BYTES), "bytes"),
    ]
    for value, limit, unit in limits:
        if value > limit:
            raise InputError(f"{path}: its {value:,} {unit} exceed the limit of {limit:,}. Unpack it yourself.")


def unpack_parquet(path: Path) -> Path:
    """Return a JSON Lines manifest of the Parquet file `path`, whose images are in Hugging Face's layout."""

    def extract_rows(directory: Path) -> None:
        with (directory / "metadata.jsonl").open("w", encoding="utf-8") as manifest:
            manifest.writelines(json.dumps(row) + "\n" for row in _extract_parquet_rows(path, directory))

    with require_extra("parquet"):
        from pyarrow import ArrowException
    try:
        key = hash_values(hash_file(path), str(path.absolute().parent))  # a row may name an image by a relative path
        return load_or_unpack_archive(key, path.name, extract_rows) / "metadata.jsonl"
    except ArrowException as error:
        raise InputError(f"{path} is a damaged Parquet file: {error}") from None


def _extract_parquet_rows(path: Path, directory: Path) -> Iterator[dict[str, object]]:
    """Yield each row's scalar values. An image is a struct of `bytes` and `path`; it is written to `directory`."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as table:
        struct_fields = [field for field in table.schema_arrow if pyarrow.types.is_struct(field.type)]
        image_column = next((field.name for field in struct_fields if {"bytes", "path"} <= set(field.type.names)), None)
        source_paths = table.read([f"{image_column}.path"]).column(0).to_pylist() if image_column else []
        image_ids = make_unique_ids(
            [
                f"{split_id((cell or {}).get('path') or f'{path.stem}_row{row_number}')[-1]}.png"
                for row_number, cell in enumerate(source_paths, 1)
            ]
        )
        rows = (row for batch in table.iter_batches(PARQUET_BATCH_SIZE) for row in batch.to_pylist())
        for index, row in enumerate(rows):
            values: dict[str, object] = {
                key: value for key, value in row.items() if isinstance(value, str | int | float)
            }
            image = row.get(image_column) or {}
            source_path = image.get("path") or ""
            if image.get("bytes"):
                # Pillow identifies the format by content, so any image suffix is valid.
                suffix = Path(source_path).suffix if has_image_suffix(source_path) else ".png"
                values["image"] = relative_path = to_relative_path(image_ids[index], suffix).as_posix()
                (directory / relative_path).write_bytes(image["bytes"])
            elif source_path:
                values["image"] = str(path.absolute().parent / source_path)
            yield values
