"""Finding the files of a corpus in a directory tree."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hmmhtr.data.identifiers import NameIndex, has_image_suffix

IMAGE_DIRECTORY_NAMES = ("jpg", "jpeg", "png", "tif", "tiff", "img", "imgs", "image", "images", "scans")
MAX_DEPTH = 64

# A directory that contains all names of one of these groups contains the results of an experiment.
_RESULT_MARKERS = [
    *(("results.json", name) for name in ("model.hmmhtr", "network.safetensors", "fold-1")),
    ("models", "points"),
]


def walk_files(directory: Path, max_depth: int = MAX_DEPTH) -> Iterator[Path]:
    """Yield the files below `directory` in natural order ("page_2" before "page_10").

    Hidden files and the result directories of experiments are omitted. A directory that cannot be listed is yielded
    like a file, so that the caller reports it.
    """

    def get_sort_key(entry: os.DirEntry[str]) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", entry.name))]

    try:
        entries = sorted(os.scandir(directory), key=get_sort_key)
    except PermissionError:
        yield directory
        return
    for entry in entries:
        path = directory / entry.name
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if not entry.is_dir():
            yield path
            continue
        is_cycle = entry.is_symlink() and directory.resolve().is_relative_to(path.resolve())
        if max_depth and not is_cycle and not _is_result_directory(path):
            yield from walk_files(path, max_depth - 1)


def index_images(*directories: Path, max_depth: int = MAX_DEPTH) -> NameIndex:
    paths = (path for directory in directories for path in walk_files(directory, max_depth))
    return NameIndex(map(str, filter(has_image_suffix, paths)))


def find_transcript_file(image_path: Path) -> Path | None:
    """Return the `.gt.txt` or `.txt` file with the directory and stem of `image_path`, or None."""
    stems = dict.fromkeys([image_path.stem, re.sub(r"\.(bin|nrm)$", "", image_path.stem)])
    candidates = (image_path.with_name(stem + suffix) for suffix in (".gt.txt", ".txt") for stem in stems)
    return next(filter(Path.is_file, candidates), None)


def find_transcript_files(image_paths: Iterable[Path]) -> dict[Path, Path | None]:
    """Return the transcript file of each image.

    In a directory where an image has both a `.gt.txt` and a `.txt` file, all `.txt` files are a recognizer's output.
    """
    transcript_files = {image_path: find_transcript_file(image_path) for image_path in image_paths}
    ground_truth_files = {file for file in transcript_files.values() if file and file.name.endswith(".gt.txt")}
    output_directories = {
        file.parent for file in ground_truth_files if file.with_suffix("").with_suffix(".txt").exists()
    }
    return {
        image_path: file if file in ground_truth_files or image_path.parent not in output_directories else None
        for image_path, file in transcript_files.items()
    }


def _is_result_directory(directory: Path) -> bool:
    return any(all((directory / name).exists() for name in names) for names in _RESULT_MARKERS)
