"""Reading a system's hypotheses. Unlike a corpus, they are never taken from a file or a column of transcripts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from hmmhtr.common.files import read_text_lines, require_path
from hmmhtr.common.tables import NUMBER_PATTERN
from hmmhtr.corpus.archives import unpack_parquet, unpack_zip
from hmmhtr.corpus.discovery import walk_files
from hmmhtr.corpus.hypothesis_checks import describe_artifact
from hmmhtr.corpus.machine_text import mark_machine_text
from hmmhtr.corpus.manifest_reader import MANIFEST_SUFFIXES, ManifestFile, assign_row_ids
from hmmhtr.corpus.xml_reader import read_xml_pages
from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.evaluation.pairing import ReferenceIndex
from hmmhtr.formats import result_tables
from hmmhtr.formats.columns import Row, TextColumn, select_rows
from hmmhtr.formats.manifest import parse_headerless_manifest
from hmmhtr.formats.transcript_tables import (
    SPACE_SYMBOLS,
    are_spaced_symbols,
    is_id_like,
    join_symbols,
    parse_database_table,
    split_id_rows,
)

ORDER_SAMPLE_SIZE = 100  # rows of a file without ids whose order is checked
_TABLE_FORMAT_HINT = "Pass a table with the header 'id<TAB>text'."
_LEADING_CONFIDENCE = re.compile(r"^(?:[-+]?\d*\.\d+(?:[eE][-+]?\d+)?|\[[-+\d.eE,' ]*\])(?: |$)")
_TRAILING_CONFIDENCE = re.compile(r"(?:^| )[-+]?\d*\.\d+(?:[eE][-+]?\d+)?$")


@dataclass(frozen=True)
class HypothesisReader:
    references: Corpus
    index: ReferenceIndex  # of `references`
    encoding: str = "utf-8"

    def read_hypotheses(self, path: Path, text_column: TextColumn) -> Corpus:
        """Return the lines at `path`: a table, XML, a text file with a row for each line, a directory or a pattern."""
        if not path.exists() and "*" in path.name:
            corpus = self._read_files(path, sorted(path.parent.glob(path.name)), text_column)
        elif require_path(path).is_dir() or path.suffix.lower() == ".zip":
            corpus = self._read_files(path, list(walk_files(path if path.is_dir() else unpack_zip(path))), text_column)
        elif path.suffix.lower() == ".xml":
            corpus = self._read_files(path, [path], text_column)
        else:
            corpus = self._read_table(unpack_parquet(path) if path.suffix.lower() == ".parquet" else path, text_column)
        if artifact := describe_artifact(corpus, self.references):
            raise InputError(f"{path}: {artifact}, unlike the references. Write the plain texts.")
        shared_sources = set(filter(self._is_reference_file, {line.source for line in corpus}))
        lines = [replace(line, provenance="human") if line.source in shared_sources else line for line in corpus]
        return replace(corpus, lines=lines)

    def _is_reference_file(self, path: Path | None) -> bool:
        return path is not None and path.resolve() in self._reference_files

    @cached_property
    def _reference_files(self) -> set[Path]:
        return {path.resolve() for path in {line.source for line in self.references} if path}

    def _read_files(self, path: Path, files: Sequence[Path], text_column: TextColumn) -> Corpus:
        """Read the only file type among `files` that contains hypotheses for the references."""
        lines_by_suffix: dict[str, list[Line]] = defaultdict(list)  # by suffix, such as ".pred.txt"
        corpora_by_source: dict[str, Corpus] = {}
        table_errors = []
        for file in files:
            if file.suffix.lower() == ".txt" and (name := self._find_line_name(file)):
                suffix = file.name[len(Path(name).name) :]
                if suffix != ".gt.txt" and not self._is_reference_file(file):
                    lines_by_suffix[suffix].append(Line(name, source=file))
            elif file.suffix.lower() in MANIFEST_SUFFIXES and not file.name.endswith(".gt.txt"):
                try:
                    corpus = self._read_table(file, text_column, allow_missing_ids=False)
                except InputError as error:
                    table_errors += [] if file.suffix.lower() == ".txt" else [error]
                    continue
                may_contain_hypotheses = not self._is_reference_file(file) or any(line.machine_text for line in corpus)
                if may_contain_hypotheses and any(line.id in self.index for line in corpus):
                    corpora_by_source[str(file)] = corpus
        for suffix, lines in lines_by_suffix.items():
            corpora_by_source[f"*{suffix}"] = Corpus([replace(line, text=self._read_text(line)) for line in lines])
        xml_files = [file for file in files if file.suffix.lower() == ".xml"]
        hypothesis_xml_files = [file for file in xml_files if not self._is_reference_file(file)]
        pages = read_xml_pages(hypothesis_xml_files, None)
        if pages or (not corpora_by_source and (pages := read_xml_pages(xml_files, None))):
            corpora_by_source["*.xml"] = pages

        if len(corpora_by_source) > 1:
            raise InputError(
                f"{path} holds several kinds of hypotheses: {format_truncated_list(corpora_by_source)}. "
                f"Pass one file, or a quoted pattern such as '{path / list(corpora_by_source)[-1]}'."
            )
        if not corpora_by_source:
            error_summary = format_truncated_list([*table_errors, *pages.skipped])
            raise InputError(
                f"{path} holds no hypotheses for ids such as '{self.references[0].id}'. "
                f"A .gt.txt file, or a file of the reference, is never one. {error_summary}".strip()
            )
        return next(iter(corpora_by_source.values()))

    def _find_line_name(self, file: Path) -> str | None:
        """Return the path of `file` without `.txt`, or without a suffix such as `.pred.txt`, if that names a line."""
        names = str(file.with_suffix("")), str(file.with_suffix("").with_suffix(""))
        return next((name for name in names if name in self.index or self.index.has_page(name)), None)

    def _read_text(self, line: Line) -> str:
        return normalize_text(" ".join(read_text_lines(line.source or "", self.encoding)))

    def _read_table(self, path: Path, text_column: TextColumn, *, allow_missing_ids: bool = True) -> Corpus:
        manifest = ManifestFile(path, self.encoding, None, text_column)
        if path.name.endswith(".gt.txt"):
            raise InputError(f"{path} is a transcript, not a hypothesis.")
        rows = self._parse_rows(manifest)
        if rows is None:
            if not allow_missing_ids:
                raise InputError(f"{path} has no ids.")
            return self._read_rows_without_ids(manifest)
        if message := next((row.error_message for row in rows if row.error_message), None):
            raise InputError(f"{path}: {message}.")
        if row_without_id := next((row for row in rows if not (row.id or row.image)), None):
            raise InputError(f"{path}: row {row_without_id.line_number} has no id.")

        lines = []
        for row, line_id in zip(rows, assign_row_ids(rows), strict=True):
            # An id with an image suffix names an image, which need not be named after its line.
            image = row.image or (row.id if row.id and len(row.id) > len(line_id) else None)
            lines.append(manifest.create_line(row, line_id, Path(image.replace("\\", "/")) if image else None))
        return Corpus(mark_machine_text(lines, path), [], [path])

    def _parse_rows(self, manifest: ManifestFile) -> list[Row] | None:
        """Return the rows of a table, or None if its rows do not start with ids of the references."""
        if manifest.table:
            if tuple(manifest.table.header) in (result_tables.RANK_HEADER, result_tables.HIT_HEADER):
                raise InputError(
                    f"{manifest.path} is a ranking, with several texts for each line. {_TABLE_FORMAT_HINT}"
                )
            rows = manifest.rows or []
            texts = [row.machine_text or row.text or "" for row in rows]
            if not any(symbol in SPACE_SYMBOLS for text in texts for symbol in text.split()):
                return rows
            return [
                row._replace(machine_text=join_symbols(text))
                if row.machine_text
                else row._replace(text=join_symbols(text))
                for row, text in zip(rows, texts, strict=True)
            ]

        with manifest.prefix_errors():
            if manifest.text_column.name:
                raise InputError(f"it has no header, and so no column '{manifest.text_column.name}'")
            table = parse_headerless_manifest(manifest.text_lines, self.index.__contains__)
            rows = list(select_rows(table, manifest.text_column)) if table else split_id_rows(manifest.text_lines)
        if not table:
            matched_id_count = sum(row.id in self.index or self.index.has_page(row.id) for row in rows if row.id)
            # A plain text may start with a word that coincides with an id.
            if not matched_id_count or (
                2 * matched_id_count < len(rows) and len(manifest.text_lines) == len(self.references)
            ):
                return None
            if "|" in "".join(manifest.text_lines) and (database_rows := parse_database_table(manifest.text_lines)):
                return [row._replace(provenance="unknown") for row in database_rows]
        texts = self._remove_confidences([row.text or "" for row in rows])
        has_multicharacter_words = any(len(word) > 1 for line in self.references for word in (line.text or "").split())
        if are_spaced_symbols(texts) and (
            has_multicharacter_words or any(name in text for text in texts for name in SPACE_SYMBOLS)
        ):
            texts = list(map(join_symbols, texts))
        return [row._replace(text=text) for row, text in zip(rows, texts, strict=True)]

    def _remove_confidences(self, texts: list[str]) -> list[str]:
        """Remove a decimal number at one end of every text (PyLaia's confidence), unless the references have it."""
        reference_texts = [line.text for line in self.references if line.text]
        for pattern in (_LEADING_CONFIDENCE, _LEADING_CONFIDENCE, _TRAILING_CONFIDENCE):  # of the line, of its words
            if all(map(pattern.search, texts)) and 2 * sum(map(bool, map(pattern.search, reference_texts))) < len(
                reference_texts
            ):
                texts = [pattern.sub("", text) for text in texts]
        return texts

    def _read_rows_without_ids(self, manifest: ManifestFile) -> Corpus:
        """Pair the rows of a text file with the references by index. Raise `InputError` if the rows do not match."""
        path = manifest.path
        references = self.references
        texts = list(map(normalize_text, manifest.text_lines))
        while len(texts) > len(references) and not texts[-1]:
            texts.pop()
        error_prefix = f"{path} names no id of a reference, such as '{references[0].id}'"
        if path.suffix.lower() not in (".txt", "") or _starts_with_ids(manifest.text_lines, references):
            example_id = next((text.split()[0] for text in texts if text), "")
            raise InputError(f"{error_prefix}: its ids look like '{example_id}'. {_TABLE_FORMAT_HINT}")
        if len(texts) != len(references):
            raise InputError(
                f"{error_prefix}, and it has {len(texts)} rows for {len(references)} lines. {_TABLE_FORMAT_HINT}"
            )
        texts = self._remove_confidences(texts)
        if any(symbol in SPACE_SYMBOLS for text in texts for symbol in text.split()):
            texts = list(map(join_symbols, texts))
        if _has_order_mismatch(texts, [line.text or "" for line in references]):
            raise InputError(
                f"{error_prefix}, and its rows are not in the order of the references. {_TABLE_FORMAT_HINT}"
            )
        lines = [
            Line(line.id, None, text, page=line.page, source=path) for line, text in zip(references, texts, strict=True)
        ]
        return Corpus(lines, [], [path])


def _starts_with_ids(text_lines: Sequence[str], references: Corpus) -> bool:
    """Return whether most of `text_lines` start with an id-like field or contain a tab, and most references do not."""

    def compute_id_fraction(texts: Sequence[str]) -> float:
        first_fields = {text: text.split()[0] for text in texts if text.strip()}
        id_count = sum(
            "\t" in text.strip() or is_id_like(field) or bool(re.search(r"\w[/_\\]\w", field))
            for text, field in first_fields.items()
        )
        return id_count / max(len(first_fields), 1)

    reference_texts = [line.text or "" for line in references]
    if compute_id_fraction(text_lines) > 0.5 + compute_id_fraction(reference_texts) / 2:
        return True
    # For any id format, removing a leading id reduces the row's edit distance to its reference.
    id_prefix_flags = [
        Levenshtein.distance(reference, text.partition(" ")[2]) < Levenshtein.distance(reference, text) - 1
        and Levenshtein.normalized_similarity(reference, text) > 0.5
        for reference, text in zip(reference_texts, text_lines, strict=False)
        if reference and not NUMBER_PATTERN.fullmatch(text)
    ]
    return sum(id_prefix_flags) > 0.8 * len(id_prefix_flags) > 0


def _has_order_mismatch(texts: Sequence[str], reference_texts: Sequence[str]) -> bool:
    """Return whether over 5% of the sampled `texts` match a reference at another index instead of their own."""
    sample_indices = [
        index for index in range(0, len(texts), 1 + len(texts) // ORDER_SAMPLE_SIZE) if reference_texts[index]
    ]
    misordered_count = 0
    for index in sample_indices:
        if len(texts[index]) >= 10 and Levenshtein.normalized_similarity(texts[index], reference_texts[index]) < 0.5:
            nearest_reference = process.extractOne(
                texts[index], reference_texts, scorer=Levenshtein.normalized_similarity, score_cutoff=0.8
            )
            misordered_count += nearest_reference is not None
    return misordered_count > len(sample_indices) / 20
