"""Lines of handwriting, and corpora of them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from PIL import Image
from xxhash import xxh3_64_hexdigest

from hmmhtr.data.identifiers import find_duplicates, make_unique_ids, number_duplicates, split_id
from hmmhtr.data.provenance import MACHINE_TEXT_REASON, Provenance
from hmmhtr.data.text import TextRules, normalize_text
from hmmhtr.errors import InputError


@dataclass(frozen=True)
class DocumentPage:
    """One page of a PDF or of a multi-page TIFF file."""

    path: Path
    index: int  # from 0; in a TIFF file, thumbnails count

    def __str__(self) -> str:
        return f"{self.path}, page {self.index + 1},"


type ImageSource = Path | DocumentPage | Image.Image | np.ndarray
type LineLike = Line | str | os.PathLike[str] | Image.Image | np.ndarray


class TextBlock(NamedTuple):
    """A TextRegion of PAGE or a TextBlock of ALTO."""

    id: str
    polygon: np.ndarray | None  # (points, 2)
    line_count: int


@dataclass(frozen=True, eq=False)
class LineRegion:
    """The position of a line on its page, in the units of the XML file."""

    page_size: tuple[float, float] | None  # width and height
    polygon: np.ndarray | None  # (points, 2)
    baseline: np.ndarray | None = None  # (points, 2)
    orientation: float = 0.0  # the clockwise rotation, in degrees, that makes the writing upright
    element_index: int | None = None  # among the file's TextLine elements, if the file has this line
    block_index: int | None = None  # among the file's text blocks, if the line is, or was detected in, an empty one
    image_name: str = ""  # as declared in the XML file
    line_spacing: float | None = None  # the distance between baselines, if the file gives this line one
    block: TextBlock | None = None  # the one that contains the line in the XML file


@dataclass(frozen=True, eq=False)
class Line:
    """A line image with its transcript and metadata. Without an `id`, it is named after its image's path or pixels."""

    id: str = ""
    image: ImageSource | None = None  # of the line, or with `region` of its page; None if it was not found
    text: str | None = None  # the transcript; None if there is none
    writer: str | None = None
    page: str | None = None
    source: Path | None = None  # the file that lists or transcribes it
    region: LineRegion | None = None
    type: str = "default"  # as marked in PAGE and ALTO
    provenance: Provenance = "unknown"  # of `text`, or "machine" if the line has only `machine_text`
    machine_text: str | None = None  # a recognizer's unedited output, which is never a transcript
    spans_lines: bool = False  # the input describes it as a page or a text block, not as one line
    transcript_rows: tuple[str, ...] = ()  # the rows that `text` joins, if its file has several

    def __post_init__(self) -> None:
        if isinstance(self.image, str | os.PathLike) and not isinstance(self.image, Path):
            object.__setattr__(self, "image", Path(self.image))
        if not isinstance(self.image, Path | DocumentPage | Image.Image | np.ndarray | None):
            raise TypeError(f"image must be a path, a Pillow image or an array, not {type(self.image).__name__}")
        for name in ("id", "writer", "page"):
            if isinstance(value := getattr(self, name), int | np.integer):
                object.__setattr__(self, name, str(value))
        for name in ("id", "text", "writer", "page"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string or None, not {value!r} (line {self.id!r})")
        if not self.id:
            object.__setattr__(self, "id", _derive_id(self.image))

    @property
    def writer_key(self) -> str | None:
        """A key that is equal for lines that can be assumed to have one writer."""
        return self.writer or self.page

    @property
    def image_path(self) -> Path | None:
        """The file that contains the image, if any."""
        if isinstance(self.image, DocumentPage):
            return self.image.path
        return self.image if isinstance(self.image, Path) else None

    def to_skipped_item(self, reason: str) -> SkippedItem:
        return SkippedItem(str(self.source or self.image_path or ""), self.id, reason)


class SkippedItem(NamedTuple):
    """A line or a file that could not be used."""

    file: str
    id: str  # empty for a whole file
    reason: str

    def __str__(self) -> str:
        return f"{self.id or self.file} ({self.reason})"


@dataclass(frozen=True, eq=False)
class Corpus(Sequence[Line]):
    """Lines in their input order, and what was skipped while they were read."""

    lines: list[Line]
    skipped: list[SkippedItem] = field(default_factory=list)
    source_files: list[Path] = field(default_factory=list)

    @classmethod
    def from_lines(cls, lines: Iterable[Line], argument_name: str = "lines") -> Corpus:
        if isinstance(lines, Corpus):
            return lines
        if isinstance(lines, Iterable) and not isinstance(lines, str):
            corpus = cls(list(lines))
            if all(isinstance(line, Line) for line in corpus):
                return corpus
        raise InputError(
            f"{argument_name}: expected lines (`Line` objects). hmmhtr.read_corpus(path) reads them from files."
        )

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Line | Corpus:
        return replace(self, lines=self.lines[index]) if isinstance(index, slice) else self.lines[index]

    def __iter__(self) -> Iterator[Line]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)

    def __add__(self, other: Iterable[Line]) -> Corpus:
        return concatenate_corpora([self, Corpus.from_lines(other, "the right operand of +")])

    def __repr__(self) -> str:
        return f"<Corpus of {len(self)} lines, {len(self.skipped)} skipped>"

    def iter_files(self) -> Iterator[Path]:
        """Yield every file that belongs to the corpus."""
        yield from self.source_files
        yield from {path for line in self for path in (line.source, line.image_path) if path}

    def select_transcribed(self, rules: TextRules) -> Corpus:
        """Return the lines that have a transcript after `rules` are applied. All other lines are listed as skipped."""
        lines, skipped = [], list(self.skipped)
        skipped_ids = {item.id for item in skipped}
        for line in self:
            if line.text is None:
                if line.id not in skipped_ids:
                    reason = MACHINE_TEXT_REASON if line.provenance == "machine" else "not transcribed"
                    skipped.append(line.to_skipped_item(reason))
            elif (text := _apply_rules(line, rules)) is None:
                skipped.append(line.to_skipped_item("dropped by a rule"))
            else:
                lines.append(line if text == line.text else replace(line, text=text))
        return Corpus(lines, skipped, self.source_files)


def concatenate_corpora(corpora: Sequence[Corpus]) -> Corpus:
    """Return the lines of all `corpora`. An id that occurs twice is prefixed with the directories of its line."""
    lines = [line for corpus in corpora for line in corpus]
    duplicate_ids = set(find_duplicates(line.id for line in lines))
    indices = [index for index, line in enumerate(lines) if line.id in duplicate_ids]
    for index, line_id in zip(indices, _qualify_ids([lines[index] for index in indices]), strict=True):
        page = line_id.rpartition("/")[0] if lines[index].region else lines[index].page
        lines[index] = replace(lines[index], id=line_id, page=page or None)
    return Corpus(
        lines,
        [item for corpus in corpora for item in corpus.skipped],
        [path for corpus in corpora for path in corpus.source_files],
    )


def to_line(line: LineLike) -> Line:
    if isinstance(line, Line):
        return line
    if isinstance(line, str | os.PathLike):
        return Line(Path(line).stem, Path(line))
    if isinstance(line, Image.Image | np.ndarray):
        return Line(image=line)
    hint = " `recognize_all` takes several lines." if isinstance(line, Iterable) else ""
    raise TypeError(f"line must be a Line, a path, a Pillow image or an array, not {type(line).__name__}.{hint}")


def to_lines(lines: Iterable[LineLike]) -> list[Line]:
    """Return a `Line` for each item of `lines`. Paths and images get distinct ids."""
    is_single_image_array = isinstance(lines, np.ndarray) and (
        lines.ndim < 3 or (lines.ndim == 3 and lines.shape[2] <= 4)
    )
    if is_single_image_array or isinstance(lines, Line | str | os.PathLike | Image.Image):
        raise InputError(
            "lines: expected several lines. `recognize` takes one, and hmmhtr.read_corpus(path) reads a directory."
        )
    items = list(lines)
    converted_lines = {index: to_line(item) for index, item in enumerate(items) if not isinstance(item, Line)}
    ids = make_unique_ids([str(line.image_path or line.id) for line in converted_lines.values()])
    lines_with_ids = {
        index: replace(line, id=line_id) for (index, line), line_id in zip(converted_lines.items(), ids, strict=True)
    }
    return [item if isinstance(item, Line) else lines_with_ids[index] for index, item in enumerate(items)]


def _apply_rules(line: Line, rules: TextRules) -> str | None:
    """Rules apply to each row of a transcript. One that drops a row drops them all, since the image shows that row."""
    has_rows = line.transcript_rows and " ".join(line.transcript_rows) == line.text
    rows = list(map(rules.apply_rules, line.transcript_rows if has_rows else [normalize_text(line.text or "")]))
    return None if None in rows else " ".join(filter(None, rows))


def _derive_id(image: ImageSource | None) -> str:
    if isinstance(image, Path):
        return "/".join(split_id(str(image)))
    if isinstance(image, Image.Image | np.ndarray):
        return f"image-{xxh3_64_hexdigest(image.tobytes())}"
    return ""


def _qualify_ids(lines: Sequence[Line]) -> list[str]:
    """Return each line's id after as many of its directories as distinguish it from the lines with an equal id."""

    def build_qualified_path(line: Line) -> str:
        is_named_after_image = line.image_path and not line.region and split_id(line.image_path.name) == (line.id,)
        file = line.image_path if is_named_after_image else line.source or line.image_path
        # Escaping slashes and appending .png prevents `split_id` from splitting the id or removing its suffix.
        return f"{file.absolute().parent if file else ''}/{line.id.replace('/', '\0')}.png"

    return number_duplicates(
        name.replace("\0", "/") for name in make_unique_ids(list(map(build_qualified_path, lines)))
    )


def compute_region_overlap(*lines: Line) -> float:
    """Return the intersection over union of the bounding boxes of two lines' regions."""
    regions = [line.region for line in lines if line.region]
    has_sizes = all(region.page_size for region in regions)
    polygons = [
        region.polygon / (region.page_size if has_sizes else 1) for region in regions if region.polygon is not None
    ]
    if len(polygons) < 2:
        return 0.0
    min_corners = np.array([polygon.min(axis=0) for polygon in polygons])
    max_corners = np.array([polygon.max(axis=0) for polygon in polygons])
    intersection = np.maximum(max_corners.min(axis=0) - min_corners.max(axis=0), 0).prod()
    return float(intersection / max((max_corners - min_corners).prod(axis=1).sum() - intersection, 1e-12))
