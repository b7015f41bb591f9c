"""Writing results in every output format: one incrementally written file, or one file for each page."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image

from hmmhtr.common.files import is_stream, open_atomic, remove_stale_temp_files, write_text
from hmmhtr.common.output_log import TextOrigin
from hmmhtr.corpus.images import load_grayscale, to_pillow_image
from hmmhtr.data.identifiers import to_relative_path
from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.data.provenance import compute_line_checksum
from hmmhtr.data.results import LineResult, PageResult, Reading, require_usable_result
from hmmhtr.errors import InputError
from hmmhtr.evaluation.protocol import SystemProtocol
from hmmhtr.export.document_images import attach_image, get_rendered_image_path
from hmmhtr.formats.hocr import format_hocr
from hmmhtr.formats.layout_documents import LAYOUT_FORMATS
from hmmhtr.formats.page_layout import compute_page_layout
from hmmhtr.formats.result_tables import READING_FORMATTERS
from hmmhtr.formats.xml_writer import TextKind, XmlWriter
lazy from hmmhtr.formats.pdf import write_searchable_pdf

# The suffixes of each page-level format. An output path with another suffix is a directory.
PAGE_FORMAT_SUFFIXES = dict.fromkeys(LAYOUT_FORMATS, (".xml",)) | {
    "hocr": (".hocr", ".html", ".htm", ".xhtml"),
    "pdf": (".pdf",),
    "page-text": (".txt",),
}
_FORMATS_BY_SUFFIX = {".pdf": "pdf", ".hocr": "hocr", ".jsonl": "jsonl"}

logger = logging.getLogger(__name__)


def choose_format(requested_format: str | None, path: Path | None, default_format: str) -> str:
    """Return the format to write. The suffix of `path` selects one; .pdf, .hocr and .xml admit no other."""
    suffix = path.suffix.lower() if path and not path.is_dir() else ""
    output_format = requested_format or _FORMATS_BY_SUFFIX.get(suffix, default_format)
    if output_format == "text" and path and path.is_dir():
        return "page-text"
    is_reserved_suffix = suffix in (".pdf", ".hocr", ".xml")
    if is_reserved_suffix and suffix not in PAGE_FORMAT_SUFFIXES.get(output_format, ()):
        raise InputError(
            f"{path}: a {suffix} file cannot hold the format {output_format}. Choose another name or --format."
        )
    if output_format == "pdf" and path is None:
        raise InputError("--format pdf requires -o: a .pdf file, or a directory.")
    return output_format


def write_output(path: Path | None, chunks: Iterable[str], origin: TextOrigin | None = None) -> None:
    """Write `chunks` to the file `path`, or stream them to standard output if it is None."""
    if path:
        write_text(path, chunks, origin)
        remove_stale_temp_files(path)
    else:
        for chunk in chunks:
            print(chunk, end="", flush=True)


def write_readings(
    path: Path | None, readings: Iterable[Reading], protocol: SystemProtocol | None, output_format: str = "tsv"
) -> None:
    """Write a recognizer's `readings` as a table, and log their checksums, which mark them as machine text."""
    origin = TextOrigin([], asdict(protocol) if protocol else None)

    def add_checksum(reading: Reading) -> Reading:
        origin.line_checksums.append(compute_line_checksum(reading.text, reading.id))
        return reading

    write_output(path, READING_FORMATTERS[output_format](map(add_checksum, readings)), origin)


@dataclass(frozen=True)
class ResultWriter:
    corpus: Corpus
    output_format: str
    path: Path | None  # None for standard output
    text_kind: TextKind
    replace: bool = False  # see `XmlWriter`
    protocol: SystemProtocol | None = None
    right_to_left: bool = False

    @property
    def is_directory(self) -> bool:
        suffixes = PAGE_FORMAT_SUFFIXES.get(self.output_format)
        return bool(suffixes and self.path and self.path.suffix.lower() not in suffixes and not is_stream(self.path))

    @property
    def page_paths(self) -> list[Path | None]:
        """The output file of each page."""
        return [path for path, _ in self._pages]

    def list_outputs(self) -> list[Path | None]:
        """Return the files that `write` may replace."""
        if self.output_format not in PAGE_FORMAT_SUFFIXES:
            return [self.path]
        paths = list(dict.fromkeys(self.page_paths))
        if self.output_format in LAYOUT_FORMATS and len(paths) < len(self._pages):
            raise InputError(f"these lines make {len(self._pages)} XML files. Name a directory for them with -o.")
        if self.output_format not in (*LAYOUT_FORMATS, "hocr"):
            return paths
        return paths + [get_rendered_image_path(self.corpus[indices[0]], path) for path, indices in self._pages if path]

    def write(self, page_results: Iterable[PageResult]) -> list[SkippedItem]:
        """Write `page_results`, which has an item for each line of the corpus. Return the skipped items."""
        skipped = list(self.corpus.skipped)

        def collect_skipped() -> Iterator[PageResult]:
            for page_result in require_usable_result(page_results):
                skipped.extend(page_result.skipped)
                yield page_result

        remaining_results = collect_skipped()
        first_result = next(remaining_results)  # raises before any output if no line is valid
        validated_results = (page_result for group in ([first_result], remaining_results) for page_result in group)
        if self.output_format in PAGE_FORMAT_SUFFIXES:
            self._write_pages(self._group_by_page(validated_results))
        else:
            self._write_table(result for page_result in validated_results for result in page_result.results)
        return skipped

    @cached_property
    def _pages(self) -> list[tuple[Path | None, list[int]]]:
        """For each page: its output file, and the indices of its lines in the corpus."""
        indices_by_page = defaultdict(list)
        for index, line in enumerate(self.corpus):
            indices_by_page[line.page if line.region and line.page else line.id].append(index)
        if not (self.path and self.is_directory):
            return [(self.path, indices) for indices in indices_by_page.values()]
        suffix = PAGE_FORMAT_SUFFIXES[self.output_format][0]
        return [(self.path / to_relative_path(name, suffix), indices) for name, indices in indices_by_page.items()]

    @cached_property
    def _origin(self) -> TextOrigin | None:
        """The log entry that marks a page-level output as machine text."""
        keeps_machine_text = self.text_kind == "converted" and any(
            line.text is None and line.machine_text for line in self.corpus
        )
        if self.text_kind != "recognized" and not keeps_machine_text:
            return None
        return TextOrigin([], asdict(self.protocol) if self.protocol else None)

    def _write_table(self, results: Iterable[LineResult]) -> None:
        if self.text_kind == "recognized":
            write_readings(self.path, (reading for _, reading in results), self.protocol, self.output_format)
            return
        results = list(results)
        machine_results = [result for result in results if result.line.text is None and self.text_kind != "verified"]
        checksums = [compute_line_checksum(reading.text, reading.id) for _, reading in machine_results]
        chunks = READING_FORMATTERS[self.output_format](reading for _, reading in results)
        write_output(self.path, chunks, TextOrigin(checksums) if checksums else None)

    def _group_by_page(self, page_results: Iterable[PageResult]) -> Iterator[tuple[Path | None, list[LineResult]]]:
        """Yield each page's output file and results, as soon as the result of its last line is available."""
        pages_by_last_index = {indices[-1]: (path, indices) for path, indices in self._pages}
        buffered_results = {}
        for index, page_result in enumerate(page_results):
            buffered_results[index] = page_result
            if index in pages_by_last_index:
                path, indices = pages_by_last_index[index]
                yield path, [result for line_index in indices for result in buffered_results.pop(line_index).results]

    def _write_pages(self, pages: Iterable[tuple[Path | None, list[LineResult]]]) -> None:
        if self.output_format in LAYOUT_FORMATS:
            self._write_xml(pages)
        elif self.is_directory:
            for path, results in pages:
                self._write_document(path, [results])
        else:
            self._write_document(self.path, (results for _, results in pages))

    def _write_document(self, path: Path | None, pages: Iterable[Sequence[LineResult]]) -> None:
        if self.output_format == "page-text":
            write_output(path, (f"{reading.text}\n" for results in pages for _, reading in results), self._origin)
        elif self.output_format == "hocr":
            layouts = ((attach_image(results[0].line, path) or "", compute_page_layout(results)) for results in pages)
            write_output(path, format_hocr(layouts), self._origin)
        elif path:
            # A page whose image failed to load is reported as a skipped item.
            pages_with_images = (results for results in pages if any(reading.image_size for _, reading in results))
            with open_atomic(path, origin=self._origin) as file:
                write_searchable_pdf(
                    file, ((_load_page_image(results), compute_page_layout(results)) for results in pages_with_images)
                )

    def _write_xml(self, pages: Iterable[tuple[Path | None, list[LineResult]]]) -> None:
        writer = XmlWriter(LAYOUT_FORMATS[self.output_format], self.text_kind, self.replace)
        kept_count = 0
        for path, results in pages:
            line = results[0].line
            if line.spans_lines and all(reading.problem for _, reading in results):
                continue  # a page image that failed to load has no size
            is_file = path is not None and not is_stream(path)
            image_path = None if is_file or not isinstance(line.image, Path) else line.image.absolute()
            image_name = attach_image(line, path)
            document = writer.format_document(
                results, image_name, image_path=image_path, right_to_left=self.right_to_left
            )
            kept_count += sum(writer.keeps_transcript(result.line) for result in results)
            if path:
                with open_atomic(path, origin=self._origin) as file:
                    file.write(document)
            else:
                sys.stdout.write(document.decode())
        if kept_count:
            logger.info("%d lines keep their transcript. --replace writes the recognized text instead.", kept_count)


def _load_page_image(results: Sequence[LineResult]) -> Image.Image:
    line = results[0].line
    return to_pillow_image(load_grayscale(line.image, line.region.page_size if line.region else None))
