"""One entry point for every form of corpus."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hmmhtr.common.files import PathLike, read_text_lines, require_path
from hmmhtr.corpus.archives import unpack_parquet, unpack_zip
from hmmhtr.corpus.directory_reader import CorpusOptions, DirectoryReader
from hmmhtr.corpus.discovery import find_transcript_file, walk_files
from hmmhtr.corpus.id_lists import select_listed_lines
from hmmhtr.corpus.image_reader import is_image_or_pdf, read_image_lines
from hmmhtr.corpus.images import read_image_header
from hmmhtr.corpus.machine_text import is_unedited_result
from hmmhtr.corpus.manifest_reader import MANIFEST_EXAMPLE, MANIFEST_SUFFIXES
from hmmhtr.corpus.stroke_reader import read_stroke_lines
from hmmhtr.corpus.xml_reader import read_xml_pages
from hmmhtr.data.identifiers import has_image_suffix
from hmmhtr.data.lines import Corpus, SkippedItem, concatenate_corpora
from hmmhtr.errors import InputError, format_truncated_list

PATH_LIST_SAMPLE_SIZE = 20  # rows
DOCUMENT_SUFFIXES = (".pdf", ".tif", ".tiff")
_RENDERED_PAGE_NAME = re.compile(r"(?P<stem>.+?)(_page\d+)?\.png")


def read_corpus(
    data: PathLike | Iterable[PathLike],
    *,
    images: PathLike | None = None,
    split: PathLike | None = None,
    include: str | None = None,
    line_types: Collection[str] = (),
    encoding: str = "utf-8",
    need_images: bool = True,
) -> Corpus:
    """Return the lines in `data`: manifests, tables, images, PDFs, PAGE or ALTO files, or directories or zips of them.

    `images` is the directory that contains the images, `split` a file of the line or page ids to keep, `include` a
    pattern for the files to read from directories, and `line_types` the marked types to keep.
    """
    options = CorpusOptions(Path(images) if images else None, include, encoding, tuple(line_types), need_images)
    return read_lines(data, options, split)


def read_lines(data: PathLike | Iterable[PathLike], options: CorpusOptions, split: PathLike | None = None) -> Corpus:
    """Return the lines in `data`, like `read_corpus`, with its keyword arguments in `options`."""
    paths = [require_path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    if options.image_directory:
        require_path(options.image_directory)
    corpus = _read_paths([expanded_path for path in paths for expanded_path in _expand_path(path, options)], options)
    corpus.source_files.extend(filter(Path.is_file, paths))
    if options.line_types:
        lines = [line for line in corpus if line.type in options.line_types]
        excluded_items = [
            line.to_skipped_item(f"its type is {line.type}") for line in corpus if line.type not in options.line_types
        ]
        corpus = Corpus(lines, corpus.skipped + excluded_items, corpus.source_files)
    if split:
        corpus = select_listed_lines(corpus, split, options.encoding)
    if not corpus:
        error_detail = f"Skipped: {format_truncated_list(corpus.skipped)}." if corpus.skipped else MANIFEST_EXAMPLE
        raise InputError(f"{format_truncated_list(paths)}: no lines were found. {error_detail}")
    return corpus


def _expand_path(path: Path, options: CorpusOptions) -> Iterator[Path]:
    """Yield the expansion of `path`: an archive's contents, the files of a list of paths, or itself."""
    suffix = path.suffix.lower()
    if path.is_dir():
        yield path
    elif suffix == ".zip":
        yield unpack_zip(path)
    elif suffix in (".lst", ".txt", "") and path.is_file() and (entry_paths := _read_path_list(path, options)):
        yield from entry_paths
    else:
        yield path


def _read_path_list(path: Path, options: CorpusOptions) -> list[Path] | None:
    """Return the files that `path` lists, one per row as in kraken; None if it is not a path list."""
    if read_image_header(path):
        return None
    names = (name for text_line in read_text_lines(path, options.encoding) if (name := text_line.strip()))
    sample_names = list(islice(names, PATH_LIST_SAMPLE_SIZE))
    if not sample_names or not all(has_image_suffix(name) or name.lower().endswith(".xml") for name in sample_names):
        return None
    relative_paths = [Path(name.replace("\\", "/")) for name in (*sample_names, *names)]
    base_directories = [
        base_directory for base_directory in (options.image_directory, path.parent, Path()) if base_directory
    ]
    base_directory = max(
        base_directories,
        key=lambda base_directory: sum(
            (base_directory / relative_path).is_file() for relative_path in relative_paths[: len(sample_names)]
        ),
    )
    return (
        [base_directory / relative_path for relative_path in relative_paths]
        if any((base_directory / name).is_file() for name in relative_paths)
        else None
    )


def _read_paths(paths: Sequence[Path], options: CorpusOptions, *, is_archive: bool = False) -> Corpus:
    files_by_path = {path: _list_directory(path) if path.is_dir() else [path] for path in paths}
    included_files_by_path = {
        path: [file for file in files if file == path or options.includes(path, file)]
        for path, files in files_by_path.items()
    }
    files = list(dict.fromkeys(file for included_files in included_files_by_path.values() for file in included_files))
    strokes = read_stroke_lines(files, paths, options.image_directory, options.encoding)
    parquet_files = [file for file in files if file.suffix.lower() == ".parquet"]
    processed_files = {*strokes.iter_files(), *parquet_files}
    xml_files = [file for file in files if file.suffix.lower() == ".xml" and file not in processed_files]
    pages = _drop_superseded_pages(read_xml_pages(xml_files, options.image_directory), files)
    page_sources = {line.source for line in pages}
    page_files = set(map(Path.resolve, set(pages.source_files)))

    corpora = [pages, Corpus([], [], parquet_files)]
    images = []
    for path in parquet_files:
        corpora.append(options.open_manifest(unpack_parquet(path)).read_lines(find_images=False))
    for path, included_files in included_files_by_path.items():
        included_files = [file for file in included_files if file not in processed_files]
        if path.is_dir():
            image_files = [file for file in files_by_path[path] if is_image_or_pdf(file)]
            images_without_xml = [file for file in image_files if not page_files or file.resolve() not in page_files]
            archives = [file for file in included_files if file.suffix.lower() == ".zip"]
            reader = DirectoryReader(
                path,
                [file for file in included_files if file not in archives],
                images_without_xml,
                not page_sources.isdisjoint(included_files),
                options,
            )
            directory_corpora, unlisted_images = reader.read_lines()
            has_other_lines = bool(is_archive or reader.has_pages or unlisted_images or any(directory_corpora))
            corpora += [*directory_corpora, *(_read_archive(file, has_other_lines, options) for file in archives)]
            images += unlisted_images
        elif not included_files or path.suffix.lower() == ".xml":
            continue
        elif is_image_or_pdf(path) or (
            path.suffix.lower() not in MANIFEST_SUFFIXES and path.is_file() and read_image_header(path)
        ):
            images.append(path)
        else:
            corpora.append(options.open_manifest(path).read_lines(find_images=options.need_images))
    corpora.append(read_image_lines(list(dict.fromkeys(images)), options.encoding))

    referenced_images = {
        line.image_path.absolute() for corpus in corpora for line in corpus if strokes and line.image_path
    }
    unreferenced_strokes = [
        line for line in strokes if not (line.image_path and line.image_path.absolute() in referenced_images)
    ]
    corpus = concatenate_corpora([*corpora, replace(strokes, lines=unreferenced_strokes)])
    file_indices: dict[Path | None, int] = {file: index for index, file in enumerate(files)}
    corpus.lines.sort(key=lambda line: file_indices.get(line.source, file_indices.get(line.image_path, 0)))
    return corpus


def _list_directory(directory: Path) -> list[Path]:
    """Return the files below `directory`, without unedited results for images that it contains at another path."""
    files = list(walk_files(directory))
    symlinks = {file for file in files if file.is_symlink() and has_image_suffix(file)}
    targets = (
        {file.resolve() for file in files if file not in symlinks and has_image_suffix(file)} if symlinks else set()
    )
    duplicate_images = {symlink for symlink in symlinks if symlink.resolve() in targets}
    document_stems = {file.stem for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES}
    rendered_pages = {
        file
        for file in (files if document_stems else ())
        if (match := _RENDERED_PAGE_NAME.fullmatch(file.name)) and match["stem"] in document_stems
        if is_unedited_result(file.with_suffix(".xml"))
    }
    duplicate_images |= rendered_pages
    result_files = {
        image.with_suffix(".xml") for image in duplicate_images if is_unedited_result(image.with_suffix(".xml"))
    }
    return [file for file in files if file not in duplicate_images and file not in result_files]


def _drop_superseded_pages(pages: Corpus, files: Sequence[Path]) -> Corpus:
    """Remove each one-line page of machine text, if its image is one of `files` and has a transcript file."""
    line_counts = Counter(line.source for line in pages)
    machine_images = {
        line.image_path.resolve(): line.source
        for line in pages
        if line.image_path and line.provenance == "machine" and line_counts[line.source] == 1
    }
    transcribed_images = (
        file.resolve() for file in files if machine_images and has_image_suffix(file) and find_transcript_file(file)
    )
    superseded_by_image = {path: machine_images[path] for path in transcribed_images if path in machine_images}
    superseded_sources = set(superseded_by_image.values())
    lines = [line for line in pages if line.source not in superseded_sources]
    return Corpus(
        lines,
        pages.skipped,
        [path for path in pages.source_files if not superseded_by_image or path.resolve() not in superseded_by_image],
    )


def _read_archive(path: Path, has_other_lines: bool, options: CorpusOptions) -> Corpus:
    """Read a zip archive that was found in a directory, unless the directory may contain its unpacked contents."""
    if has_other_lines:
        return Corpus(
            [], [SkippedItem(str(path), "", "an archive beside other lines is read only if it is passed itself")]
        )
    return replace(
        _read_paths([unpack_zip(path)], replace(options, include=None), is_archive=True), source_files=[path]
    )
