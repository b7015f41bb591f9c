"""Classifying each file of a directory as a manifest, a line image, a transcript, a result, or unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from hmmhtr.common.output_log import find_current_records, read_records
from hmmhtr.corpus.discovery import find_transcript_files, index_images
from hmmhtr.corpus.image_reader import attach_transcript, is_image_or_pdf, read_unpaired_transcripts
from hmmhtr.corpus.images import read_image_header
from hmmhtr.corpus.machine_text import is_unedited_result
from hmmhtr.corpus.manifest_reader import MANIFEST_SUFFIXES, SIDECAR_FILES, ManifestFile
from hmmhtr.data.identifiers import NameIndex
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.formats import result_tables
from hmmhtr.formats.columns import TextColumn

UNKNOWN_FILE_REASON = "it is not an image, a page or a transcript in a supported format"

_DOCUMENTATION_STEMS = ("readme", "license", "licence", "copying", "citation")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_NON_TRANSCRIPT_HEADERS = (result_tables.RANK_HEADER, result_tables.HIT_HEADER, result_tables.SKIPPED_HEADER)


@dataclass(frozen=True)
class CorpusOptions:
    """Options for corpus discovery and parsing. See `read_corpus`."""

    image_directory: Path | None = None
    include: str | None = None
    encoding: str = "utf-8"
    line_types: Sequence[str] = ()
    need_images: bool = True
    text_column: TextColumn = TextColumn()  # noqa: RUF009 (it is frozen)

    def includes(self, directory: Path, file: Path) -> bool:
        return self.include is None or fnmatch(f"/{file.relative_to(directory).as_posix()}", f"*/{self.include}")

    def open_manifest(self, path: Path) -> ManifestFile:
        return ManifestFile(path, self.encoding, self.image_directory, self.text_column)


@dataclass(frozen=True)
class DirectoryReader:
    """Reads the files of a directory other than XML pages and pen strokes."""

    directory: Path
    files: Sequence[Path]  # the files that match `options.include`
    images: Sequence[Path]  # all images that no XML page references, regardless of `options.include`
    has_pages: bool  # whether `directory` contains PAGE or ALTO files
    options: CorpusOptions

    def read_lines(self) -> tuple[list[Corpus], list[Path]]:
        """Return the lines of manifests and of transcripts without an image, and the images that no manifest lists."""
        corpora = [] if self.has_pages and not self.images else self._read_manifests()
        manifest_lines = {line.id: line for corpus in corpora for line in corpus}
        manifest_ids = NameIndex(manifest_lines)
        lines_by_image = {line.image_path: line for line in manifest_lines.values()}
        included_files = set(self.files)
        unlisted_images, skipped = [], []
        for image in self.images:
            transcript_file = self._transcript_files[image]
            if line := lines_by_image.get(image) or next(
                map(manifest_lines.get, manifest_ids.find_matches(image.name)), None
            ):
                if transcript_file in included_files:
                    self._check_transcript_consistency(line, image)
            elif image in included_files or transcript_file in included_files:
                if self.has_pages and not transcript_file:
                    skipped.append(SkippedItem(str(image), "", "no XML page describes this image"))
                else:
                    unlisted_images.append(image)

        paired_files = set(filter(None, self._transcript_files.values()))
        processed_files = {path for corpus in corpora for path in corpus.iter_files()}
        processed_files |= {Path(item.file) for corpus in corpora for item in corpus.skipped}
        unprocessed_files = [file for file in self.files if file not in processed_files and not is_image_or_pdf(file)]
        unpaired_corpus = read_unpaired_transcripts(
            unprocessed_files, paired_files, self.options.image_directory, self.options.encoding
        )
        processed_files = paired_files.union(unpaired_corpus.iter_files())
        for file in unprocessed_files:
            if file in processed_files or _is_auxiliary_file(file):
                continue
            if read_image_header(file) and not self.has_pages:  # an image with another suffix, or none
                unlisted_images.append(file)
            else:
                skipped.append(SkippedItem(str(file), "", UNKNOWN_FILE_REASON))
        return [*corpora, unpaired_corpus, Corpus([], skipped)], unlisted_images

    @cached_property
    def _transcript_files(self) -> dict[Path, Path | None]:
        return find_transcript_files(self.images)

    def _check_transcript_consistency(self, manifest_line: Line, image: Path) -> None:
        transcript_file = self._transcript_files[image]
        text = attach_transcript(Line(source=transcript_file), self.options.encoding).text
        if text is not None and manifest_line.text not in (None, text):
            raise InputError(
                f"{manifest_line.source} and {transcript_file} give {image.name} different texts. "
                "Pass one of them, or choose with --include GLOB, such as '*.gt.txt'."
            )

    def _read_manifests(self) -> list[Corpus]:
        """Return the lines of the files that list this directory's images."""
        options = self.options
        transcript_files = set(self._transcript_files.values())
        image_index = (
            index_images(options.image_directory) if options.image_directory else NameIndex(map(str, self.images))
        )
        manifests, skipped = [], []
        for file in self.files:
            is_candidate = file.suffix.lower() in MANIFEST_SUFFIXES or file.name == "text"
            is_transcript = file in transcript_files or file.name.endswith(".gt.txt")
            if not is_candidate or is_transcript or file.name in SIDECAR_FILES or is_unedited_result(file):
                continue
            manifest = options.open_manifest(file)
            try:
                header = tuple(manifest.table.header) if manifest.table else ()
                rows = [] if header in _NON_TRANSCRIPT_HEADERS else manifest.rows or []
            except InputError as error:
                skipped.append(SkippedItem(str(file), "", str(error)))
                continue
            if not any(row.image or (row.id and (row.id in image_index or not self.images)) for row in rows):
                continue
            if self.images and _has_result_header(header) and not options.include and not read_records(file):
                reason = "it has the columns of a recognizer's output; if it holds transcripts, pass the file itself"
                skipped.append(SkippedItem(str(file), "", reason))
            else:
                manifests.append(manifest)
        # In Hugging Face's layout, each directory has its own metadata file.
        are_disjoint = len({item.path.parent for item in manifests if item.path.stem == "metadata"}) == len(manifests)
        if len(manifests) > 1 and not options.include and not are_disjoint:
            names = format_truncated_list((manifest.path.relative_to(self.directory) for manifest in manifests), 10)
            raise InputError(
                f"{self.directory} has several transcript files: {names}. Pass one, or choose with --include GLOB."
            )
        return [Corpus([], skipped), *(manifest.read_lines(find_images=options.need_images) for manifest in manifests)]


def _has_result_header(header: tuple[str, ...]) -> bool:
    is_result_table = header in (result_tables.READING_HEADER, result_tables.ALIGNMENT_HEADER)
    return is_result_table or header[:4] == result_tables.READING_KEYS


def _is_auxiliary_file(file: Path) -> bool:
    """Return whether `file` is documentation, metadata or logged output, which is not reported as skipped."""
    name = file.name.lower()
    is_documentation = name.split(".")[0] in _DOCUMENTATION_STEMS or name in _SYSTEM_FILES
    return is_documentation or name in SIDECAR_FILES or name.endswith(".xml") or bool(find_current_records(file))
