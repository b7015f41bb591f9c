"""Line ids, and their relation to file names. Nothing here accesses the file system."""

import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

# The suffixes of all raster formats that Pillow decodes without an external program.
IMAGE_SUFFIXES = tuple(
    """
    .apng .avif .avifs .blp .bmp .bw .cur .dcx .dds .dib .fit .fits .flc .fli .ftc .ftu .gbr .gif .icb .icns .ico .iim
    .im .j2c .j2k .jfif .jp2 .jpc .jpe .jpeg .jpf .jpg .jpx .mpo .msp .pbm .pcd .pcx .pfm .pgm .png .pnm .ppm .psd .pxr
    .qoi .ras .rgb .rgba .sgi .tga .tif .tiff .vda .vst .webp .xbm .xpm
    """.split()
)

type IdParts = tuple[str, ...]


def has_image_suffix(name: str | Path) -> bool:
    return str(name).lower().endswith(IMAGE_SUFFIXES)


def split_id(name: str) -> IdParts:
    """Return the directories and the stem of an id or an image path, written with either kind of slash."""
    has_suffix = has_image_suffix(name) or name.lower().endswith((".xml", ".inkml"))
    name = unicodedata.normalize("NFC", name.rpartition(".")[0] if has_suffix else name)
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".")) or ("",)


class NameIndex:
    """Looks names up with or without their directories and an image suffix, in time independent of their number."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_parts: dict[IdParts, list[str]] = defaultdict(list)
        self._by_trailing_parts: dict[IdParts, list[str]] = defaultdict(list)
        for name in names:
            parts = split_id(name)
            self._by_parts[parts].append(name)
            for start in range(len(parts)):
                self._by_trailing_parts[parts[start:]].append(name)

    def __contains__(self, query: str) -> bool:
        parts = split_id(query)
        return parts in self._by_trailing_parts or any(parts[start:] in self._by_parts for start in range(len(parts)))

    def find_matches(self, query: str) -> list[str]:
        """Return the names that end with `query`, or with which it ends. Exact matches take priority."""
        parts = split_id(query)
        if query in self._by_parts.get(parts, ()):
            return [query]
        suffix_matches = (name for start in range(1, len(parts)) for name in self._by_parts.get(parts[start:], ()))
        matches = [*self._by_trailing_parts.get(parts, ()), *suffix_matches]
        suffix = query[query.rindex(".") :] if has_image_suffix(query) else None
        return [name for name in matches if suffix and name.endswith(suffix)] or matches


def make_unique_ids(paths: Sequence[str]) -> list[str]:
    """Return an id for each path: its stem, after as many directories as distinguish it from equal stems."""
    parts = [split_id(path) for path in paths]
    ids = [""] * len(paths)
    indices_by_stem: dict[str, list[int]] = defaultdict(list)
    for index, path_parts in enumerate(parts):
        indices_by_stem[path_parts[-1]].append(index)
    for indices in indices_by_stem.values():
        depth = 1
        while len({parts[index][-depth:] for index in indices}) < len({parts[index] for index in indices}):
            depth += 1
        for index in indices:
            ids[index] = "/".join(parts[index][-depth:])
    return number_duplicates(ids)


def make_file_ids(paths: Iterable[Path]) -> list[str]:
    """Return `make_unique_ids` of existing files, without their last suffix, image suffix or not."""
    return make_unique_ids([str(path.absolute().with_suffix(".png")) for path in paths])


def number_duplicates(names: Iterable[str]) -> list[str]:
    """Return `names` with the second "x" renamed to "x#2", and so on."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name}#{counts[name]}")
    return unique_names


def find_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def to_xml_id(name: str) -> str:
    """Return `name` in the characters that an XML id permits. An XML id cannot start with a digit."""
    xml_id = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
    return xml_id if re.match(r"[A-Za-z_]", xml_id) else f"_{xml_id}"


def to_relative_path(name: str, suffix: str) -> Path:
    """Return the path for the id `name`, which cannot escape the directory that it is joined to."""
    parts = [part.replace(":", "_") for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return Path("/".join(parts) + suffix)


def to_file_stem(name: str, *, with_checksum: bool = False) -> str:
    """Return `name` without spaces, which PyLaia's tables cannot contain, or dots, at which kraken truncates a name.

    `with_checksum` appends a checksum of `name`, which distinguishes ids that would otherwise have the same stem.
    """
    stem = re.sub(r"[^\w-]", "_", name)[-200:]
    return f"{stem}-{zlib.crc32(name.encode(errors='replace')):08x}" if with_checksum else stem


def list_input_ids(line_id: str) -> tuple[str, ...]:
    """Return the ids that the input of `line_id` may have: its own, or that of the page or block that it is in."""
    return line_id, line_id.rpartition("/")[0], line_id.rpartition("_line")[0]
