"""Lines from image files and PDFs, with transcripts from their sidecar text files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from hmmhtr.common.files import read_text_lines, require_path
from hmmhtr.corpus.discovery import find_transcript_files, index_images, walk_files
from hmmhtr.corpus.images import list_pages
from hmmhtr.corpus.machine_text import is_unedited_result
from hmmhtr.data.identifiers import has_image_suffix, make_file_ids, make_unique_ids
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.data.text import normalize_text, split_rows
from hmmhtr.errors import InputError, LineError, format_truncated_list


def is_image_or_pdf(path: Path) -> bool:
    return has_image_suffix(path) or path.suffix.lower() == ".pdf"


def read_image_lines(paths: Sequence[Path], encoding: str) -> Corpus:
    """Return a line for each image of `paths`, and for each page of a multi-page file."""
    transcript_files = list(map(find_transcript_files(paths).get, paths))
    images_by_transcript = defaultdict(list)
    for path, transcript_file in zip(paths, transcript_files, strict=True):
        images_by_transcript[transcript_file or path].append(path)
    for transcript_file, images in images_by_transcript.items():
        if len(images) > 1:
            raise InputError(
                f"{transcript_file} matches several images: {format_truncated_list(images)}. Choose with --include."
            )
    lines = [
        Line(normalize_text(line_id), path, source=transcript_file)
        for line_id, path, transcript_file in zip(make_file_ids(paths), paths, transcript_files, strict=True)
    ]
    corpus = expand_documents(lines)
    return _attach_transcripts(corpus, encoding)


def read_page_images(paths: Sequence[Path]) -> Corpus:
    """Return the images and PDF pages at or below `paths`, ignoring manifests, XML files and transcripts."""
    files = [
        file
        for path in map(require_path, paths)
        for file in (filter(is_image_or_pdf, walk_files(path)) if path.is_dir() else [path])
    ]
    if not files:
        raise InputError(f"{format_truncated_list(paths)}: no images were found.")
    files = list(dict.fromkeys(files))
    return expand_documents(map(Line, map(normalize_text, make_file_ids(files)), files, strict=True))


def expand_documents(lines: Iterable[Line]) -> Corpus:
    """Replace each line whose image file has several pages by one line for each page: "letter_page1" and so on."""
    expanded_lines, skipped = [], []
    for line in lines:
        try:
            pages = (
                list_pages(line.image) if isinstance(line.image, Path) and not line.region and line.text is None else []
            )
        except LineError:
            pages = []  # loading its image reports the error
        if len(pages) <= 1:
            expanded_lines.append(line)
            continue
        expanded_lines += [
            Line(f"{line.id}_page{page_number}", page, writer=line.writer, spans_lines=True)
            for page_number, page in enumerate(pages, 1)
        ]
        if line.source:
            skipped.append(SkippedItem(str(line.source), "", f"it is one transcript for {len(pages)} pages"))
    return Corpus(expanded_lines, skipped)


def read_unpaired_transcripts(
    files: Iterable[Path], paired_files: set[Path], image_directory: Path | None, encoding: str
) -> Corpus:
    """Return a line for each transcript among `files` whose image is in `image_directory`, or missing.

    `paired_files` are the transcripts that have an image in the same directory.
    """
    txt_directories = {file.parent for file in paired_files if not file.name.endswith(".gt.txt")}

    def is_transcript(file: Path) -> bool:
        """Accept a .gt.txt file, or a single-row .txt file in a directory with paired .txt transcripts."""
        is_txt_candidate = file.suffix == ".txt" and file.parent in txt_directories and file.stem.lower() != "readme"
        return file.name.endswith(".gt.txt") or (is_txt_candidate and len(file.read_bytes().strip().splitlines()) == 1)

    unpaired_files = [file for file in files if file not in paired_files and is_transcript(file)]
    image_index = index_images(*([image_directory] if image_directory and unpaired_files else []))
    ids = make_unique_ids([re.sub(r"(\.gt)?\.txt$", ".png", str(file.absolute())) for file in unpaired_files])
    lines = []
    for line_id, file in zip(ids, unpaired_files, strict=True):
        matches = image_index.find_matches(line_id)
        lines.append(Line(normalize_text(line_id), Path(matches[0]) if len(matches) == 1 else None, source=file))
    return _attach_transcripts(Corpus(lines), encoding)


def attach_transcript(line: Line, encoding: str) -> Line:
    """Return `line` with the text of its `source` file, if it has one."""
    if line.source is None:
        return line
    content = "\n".join(read_text_lines(line.source, encoding))
    text, rows = normalize_text(content), split_rows(content)
    if is_unedited_result(line.source):
        return replace(line, machine_text=text, provenance="machine", source=None)
    provenance = "human" if line.source.name.endswith(".gt.txt") else line.provenance
    return replace(line, text=text, provenance=provenance, spans_lines=bool(rows), transcript_rows=rows)


def _attach_transcripts(corpus: Corpus, encoding: str) -> Corpus:
    lines, skipped = [], list(corpus.skipped)
    for line in corpus:
        try:
            lines.append(attach_transcript(line, encoding))
        except InputError as error:
            lines.append(line)
            skipped.append(line.to_skipped_item(str(error)))
    return Corpus(lines, skipped)
