"""Linking or copying a page's image into the directory of its layout document.

eScriptorium matches a document's image by its base name, and kraken opens that name relative to the document. Only
an image in the document's own directory satisfies both.
"""

import filecmp
import os
import shutil
from pathlib import Path

from hmmhtr.common.files import is_stream, open_atomic
from hmmhtr.corpus.images import load_grayscale, to_pillow_image
from hmmhtr.data.identifiers import has_image_suffix, to_relative_path
from hmmhtr.data.lines import DocumentPage, Line
from hmmhtr.errors import LineError
from hmmhtr.execution.cache import get_cache_directory


def get_rendered_image_path(line: Line, document_path: Path) -> Path | None:
    """Return the path at which the image of `line` is written as PNG, if it is a PDF page or pen strokes."""
    is_rendered = isinstance(line.image, DocumentPage) or (
        line.image_path and line.image_path.suffix.lower() in (".pdf", ".xml", ".inkml")
    )
    if not is_rendered or is_stream(document_path):
        return None
    return document_path.with_name(to_relative_path((line.region and line.page) or line.id, ".png").name)


def attach_image(line: Line, document_path: Path | None) -> str | None:
    """Link or write the image of `line` next to `document_path`. Return its relative path, or None without a file."""
    if line.image_path is None or not line.image_path.is_file():
        return None
    declared_name = line.region.image_name.replace("\\", "/").rpartition("/")[2] if line.region else ""
    candidate_names = [declared_name] if has_image_suffix(declared_name) else []
    candidate_names.append(line.image_path.name)
    if document_path is None or is_stream(document_path):
        return candidate_names[0]
    document_path.parent.mkdir(parents=True, exist_ok=True)
    if rendered_path := get_rendered_image_path(line, document_path):
        try:
            image = to_pillow_image(load_grayscale(line.image))
        except LineError:
            return candidate_names[0]
        with open_atomic(rendered_path) as file:
            image.save(file, "PNG", compress_level=1)
        return rendered_path.name

    source, directory = line.image_path.resolve(), document_path.resolve().parent
    for target in (directory / name for name in candidate_names):
        if not os.path.lexists(target):
            _link_or_copy(source, target)
        if target.is_file() and (target.samefile(source) or filecmp.cmp(target, source, shallow=False)):
            return target.name
    # Every candidate name belongs to a different file, which is never replaced.
    return Path(os.path.relpath(source, directory) if source.anchor == directory.anchor else source).as_posix()


def _link_or_copy(source: Path, target: Path) -> None:
    if not source.is_relative_to(get_cache_directory().resolve()):  # a link into the cache would break
        try:
            target.symlink_to(os.path.relpath(source, target.parent))
        except OSError, ValueError:  # Windows restricts links, and has no relative path between drives
            pass
        else:
            return
    with source.open("rb") as source_file, open_atomic(target) as file:
        shutil.copyfileobj(source_file, file)
