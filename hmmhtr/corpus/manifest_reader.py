"""Converting the rows of manifest files to lines with images, writers and ids."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hmmhtr.common.files import read_text_lines
from hmmhtr.corpus.discovery import IMAGE_DIRECTORY_NAMES, index_images
from hmmhtr.corpus.machine_text import mark_machine_text
from hmmhtr.data.identifiers import NameIndex, has_image_suffix, make_unique_ids, number_duplicates, split_id
from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.text import normalize_text, split_rows
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.formats.columns import RawTable, Row, TextColumn, select_rows
from hmmhtr.formats.manifest import parse_headerless_manifest, parse_json_lines, parse_manifest
from hmmhtr.formats.transcript_tables import parse_database_table, parse_id_table

MANIFEST_SUFFIXES = (".tsv", ".csv", ".txt", ".tbl", ".jsonl")
SIDECAR_FILES = ("forms.txt", "utt2spk", "images.scp")
IMAGE_SEARCH_DEPTH = 4  # IAM stores its images at directory depth 3
MANIFEST_EXAMPLE = "A manifest has the header 'image<TAB>text' and rows such as 'lines/0001.png<TAB>Dear Sir,'."


@dataclass(frozen=True, eq=False)
class ManifestFile:
    path: Path
    encoding: str
    image_directory: Path | None = None  # the value of --images
    text_column: TextColumn = TextColumn()  # noqa: RUF009 (it is frozen)

    @cached_property
    def text_lines(self) -> list[str]:
        return list(read_text_lines(self.path, self.encoding))

    @property
    def is_json_lines(self) -> bool:
        return self.path.name.lower().removesuffix(".gz").endswith(".jsonl")

    @cached_property
    def table(self) -> RawTable | None:
        """The file's cells, if its columns have names."""
        text_lines = self.text_lines
        with self.prefix_errors():
            if self.is_json_lines:
                return parse_json_lines(text_lines)
            return parse_manifest(text_lines, [self.text_column.name, self.text_column.opposite_name])

    @cached_property
    def rows(self) -> list[Row] | None:
        """None if the file has no known layout."""
        table = self.table or parse_headerless_manifest(self.text_lines)
        with self.prefix_errors():
            if table:
                return list(select_rows(table, self.text_column))
            if self.text_column.name:
                raise InputError(f"it has no header, and so no column '{self.text_column.name}'")
        return parse_database_table(self.text_lines) or parse_id_table(
            self.text_lines, lambda name: name in self._image_index
        )

    @contextmanager
    def prefix_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {error}.") from None

    def read_lines(self, *, find_images: bool) -> Corpus:
        """Return a line for each row. Unless `find_images` is true, a line's image is the path in its row."""
        if self.rows is None:
            raise InputError(
                f"{self.path} is not a manifest or a transcript table of a known layout. {MANIFEST_EXAMPLE}"
            )
        rows = [
            row
            if row.id or row.image
            else row._replace(id=f"row{row.line_number}", text=None, error_message="it names no image")
            for row in self.rows
        ]
        ids = number_duplicates(assign_row_ids(rows))
        images = self._find_images(rows) if find_images else [self.resolve_path(row.image) for row in rows]
        writers = self._read_sidecar("forms.txt") | self._read_sidecar("utt2spk")
        lines, skipped = [], []
        for row, line_id, image in zip(rows, ids, images, strict=True):
            writer = row.writer or next(iter(writers.get(row.page or line_id, "").split()), None)
            lines.append(self.create_line(row._replace(writer=writer), line_id, image))
            if row.error_message:
                skipped.append(lines[-1].to_skipped_item(row.error_message))
        return Corpus(
            mark_machine_text(lines, self.path), skipped, [self.path, *map(self.path.with_name, SIDECAR_FILES)]
        )

    def create_line(self, row: Row, line_id: str, image: Path | None) -> Line:
        text, machine_text = (text and normalize_text(text) for text in (row.text, row.machine_text))
        return Line(
            normalize_text(line_id),
            image,
            text,
            row.writer,
            row.page,
            self.path,
            provenance=row.provenance,
            machine_text=machine_text,
            transcript_rows=split_rows(row.text or ""),
        )

    def resolve_path(self, source_path: str | None) -> Path | None:
        return (self.image_directory or self.path.parent) / source_path.replace("\\", "/") if source_path else None

    def _read_sidecar(self, name: str) -> dict[str, str]:
        """Return the sidecar table `name`, which maps each id to its writer (IAM, Kaldi) or image path."""
        path = self.path.with_name(name)
        text_lines = read_text_lines(path, self.encoding) if path.is_file() else []
        return dict(fields for text_line in text_lines if len(fields := text_line.strip().split(None, 1)) == 2)

    def _find_images(self, rows: Sequence[Row]) -> list[Path | None]:
        scp_paths = self._read_sidecar("images.scp")
        source_paths = [row.image or scp_paths.get(row.id or "") for row in rows]
        resolved_paths = list(map(self.resolve_path, source_paths))
        if any(path and os.path.isfile(path) for path in resolved_paths):  # noqa: PTH113 (never raises)
            return resolved_paths

        # The paths are stale, or there are only ids.
        names = [
            "/".join(split_id(path)[-2:]) if path else row.id or ""
            for row, path in zip(rows, source_paths, strict=True)
        ]
        stems = [split_id(name)[-1] for name in names]
        matches = list(map(self._image_index.find_matches, names))
        if not any(matches) and len(set(stems)) == len(set(names)):
            # In a directory with another name, an image with the same stem may belong to another split or document.
            matches = [
                list(filter(self._is_in_image_directory, self._image_index.find_matches(stem))) for stem in stems
            ]
        if not any(matches) and not self.image_directory and not any(source_paths):
            parent_directory = self.path.absolute().parent.parent
            sibling_directories = filter(
                Path.is_dir, (parent_directory / name for name in (*IMAGE_DIRECTORY_NAMES, "lines", "words", "data"))
            )
            matches = list(map(index_images(*sibling_directories, max_depth=IMAGE_SEARCH_DEPTH).find_matches, names))
        if ambiguous_paths := next((paths for paths in matches if len(paths) > 1), None):
            raise InputError(
                f"{self.path}: several images match one row: {format_truncated_list(ambiguous_paths)}. "
                "Name their directory with --images."
            )
        return [Path(paths[0]) if paths else path for paths, path in zip(matches, resolved_paths, strict=True)]

    def _is_in_image_directory(self, image: str) -> bool:
        directory = Path(image).parent
        return (
            bool(self.image_directory)
            or directory == self.path.parent
            or directory.name.lower() in IMAGE_DIRECTORY_NAMES
        )

    @cached_property
    def _image_index(self) -> NameIndex:
        return index_images(self.image_directory or self.path.parent, max_depth=IMAGE_SEARCH_DEPTH)


def assign_row_ids(rows: Sequence[Row]) -> list[str]:
    """Return each row's id, or else its image's stem. An id shared by several images is suffixed with each stem.

    No id depends on the order of the rows, so a row that is repeated has the same id twice.
    """
    images = sorted({row.image for row in rows if row.image})
    image_ids = dict(zip(images, make_unique_ids(images), strict=True))
    images_by_id = defaultdict(set)
    for row in rows:
        images_by_id[row.id].add(row.image)

    def get_row_id(row: Row) -> str:
        if not row.id:
            return image_ids.get(row.image or "", "")
        line_id = row.id.rpartition(".")[0] if has_image_suffix(row.id) else row.id
        return f"{line_id}#{image_ids[row.image]}" if row.image and len(images_by_id[row.id]) > 1 else line_id

    return list(map(get_row_id, rows))
