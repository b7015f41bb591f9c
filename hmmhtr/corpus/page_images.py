"""Finding the image that a PAGE or ALTO file describes."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hmmhtr.corpus.discovery import IMAGE_DIRECTORY_NAMES, MAX_DEPTH, index_images
from hmmhtr.data.identifiers import split_id

# The parent is searched for images only from these directories; otherwise it may contain another document's images.
XML_DIRECTORY_NAMES = ("page", "alto", "xml", "pagexml", "page_xml", "page-xml", "alto4", "gt", "gt-page", "ocr")


def get_document_directory(xml_path: Path) -> Path:
    directory = xml_path.absolute().parent
    return directory.parent if directory.name.lower() in XML_DIRECTORY_NAMES else directory


class PageImageFinder:
    def __init__(self, image_directory: Path | None) -> None:
        self._image_directory = image_directory
        self._get_index = cache(lambda directory, max_depth: index_images(directory, max_depth=max_depth))
        self._get_search_directories = cache(lambda directory: list(self._iter_search_directories(directory)))

    def find_image(self, xml_path: Path, image_name: str) -> Path | None:
        """Return the image of the file `xml_path`, which references `image_name`."""
        directory = xml_path.absolute().parent
        image_name = image_name.replace("\\", "/")
        # In an OCR-D workspace, paths are relative to the directory of mets.xml.
        if (
            "/" in image_name
            and (directory.parent / "mets.xml").is_file()
            and (directory.parent / image_name).is_file()
        ):
            return directory.parent / image_name

        file_name = image_name.rpartition("/")[2]
        stem = split_id(file_name)[-1]
        if stem != xml_path.stem and not xml_path.name.startswith(f"{stem}.") and (directory / f"{stem}.xml").is_file():
            file_name = image_name = ""  # that image belongs to another page
        # The XML file's own name has priority, since templates and renamed exports contain stale image names.
        names = [file_name if stem == xml_path.stem else "", xml_path.stem, file_name, xml_path.name.split(".")[0]]
        for search_directory, max_depth in self._get_search_directories(directory):
            for name in filter(None, names):
                matches = self._get_index(search_directory, max_depth).find_matches(name)
                matches = _filter_by_document(matches, search_directory, get_document_directory(xml_path))
                if len({Path(image).parent for image in matches}) == 1:
                    return Path(matches[0])
        return directory / image_name if (directory / image_name).is_file() else None

    def _iter_search_directories(self, xml_directory: Path) -> Iterator[tuple[Path, int]]:
        """Yield each directory that may contain the image, with its maximum search depth."""
        if self._image_directory:
            yield self._image_directory, MAX_DEPTH
            return
        should_search_parent = xml_directory.name.lower() in XML_DIRECTORY_NAMES
        for directory in [xml_directory, xml_directory.parent] if should_search_parent else [xml_directory]:
            yield directory, 0
            for child in sorted(directory.iterdir()):
                if child.name.lower() in IMAGE_DIRECTORY_NAMES and child.is_dir():
                    yield child, 0


def _filter_by_document(images: list[str], search_directory: Path, document_directory: Path) -> list[str]:
    """Return the `images` in a directory with the document's name; else those outside other documents' directories."""
    directory_names = {image: Path(image).relative_to(search_directory).parts[:-1] for image in images}

    def is_other_document(name: str) -> bool:
        return any((document_directory.parent / name).glob("**/*.xml"))

    matches = [image for image in images if document_directory.name in directory_names[image]]
    return matches or [image for image in images if not any(map(is_other_document, directory_names[image]))]
