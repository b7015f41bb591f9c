"""Decoding images of every format, depth and color space to grayscale."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hmmhtr.common.limits import MAX_DOCUMENT_PAGES, MAX_PIXELS, describe_size_violation
from hmmhtr.data.lines import DocumentPage, ImageSource
from hmmhtr.errors import LineError
from hmmhtr.formats.strokes import is_stroke_file, read_strokes
lazy from hmmhtr.features.pen.rasterization import rasterize_strokes
lazy from hmmhtr.formats.pdf import count_pdf_pages, render_pdf_page

MULTI_PAGE_SUFFIXES = (".pdf", ".tif", ".tiff", ".dcx")

# For these formats, Pillow parses only the header or runs an external program.
_UNDECODABLE_FORMATS = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
# For each EXIF orientation that swaps width and height: the transposition that restores the image as stored.
_INVERSE_TRANSPOSITIONS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def load_grayscale(source: ImageSource | None, page_size: tuple[float, float] | None = None) -> np.ndarray:
    """Return the brightness as uint8, or as float32 from 0 to 1 if the image has a higher bit depth.

    EXIF rotation is applied, unless only the image as stored has the orientation of `page_size`.
    """
    if source is None:
        raise LineError("its image was not found; --images names the directory to search")
    if isinstance(source, np.ndarray):
        return _convert_array(source)
    if isinstance(source, Path) and is_stroke_file(source):
        return rasterize_strokes(read_strokes(source))
    with _translate_errors(source):
        if isinstance(source, Image.Image):
            return _convert_image(source, page_size)
        if isinstance(source, Path):
            pages = list_pages(source)
            if len(pages) > 1:
                raise LineError("it holds several pages; pass the file itself, not a manifest or XML that names it")
            source = pages[0]
        if isinstance(source, DocumentPage) and _is_pdf(source.path):
            return _convert_image(render_pdf_page(source.path, source.index), page_size)
        with _open_image(source.path if isinstance(source, DocumentPage) else source) as image:
            if isinstance(source, DocumentPage):
                image.seek(source.index)
            return _convert_image(image, page_size)


def list_pages(path: Path) -> list[Path | DocumentPage]:
    """Return the pages of the image file or PDF `path`: the path itself if it is a single image."""
    if path.suffix.lower() not in MULTI_PAGE_SUFFIXES:
        return [path]
    with _translate_errors(path):
        if _is_pdf(path):
            return [DocumentPage(path, index) for index in range(count_pdf_pages(path))] or [path]
        with _open_image(path) as image:
            frame_count = getattr(image, "n_frames", 1)
            pages: list[Path | DocumentPage] = []
            if frame_count > MAX_DOCUMENT_PAGES:
                raise LineError(f"its {frame_count:,} pages exceed the limit of {MAX_DOCUMENT_PAGES:,}; split it")
            for index in range(frame_count if frame_count > 1 else 0):
                image.seek(index)
                if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 0b101:  # neither thumbnail nor mask
                    pages.append(DocumentPage(path, index))
            return [path] if pages in ([], [DocumentPage(path, 0)]) else pages


def read_image_header(path: Path) -> tuple[tuple[int, int], float | None] | None:
    """Return the size of the image `path` and its resolution in dpi, without decoding it. None for a non-image."""
    try:
        with _translate_errors(path), _open_image(path) as image:
            return image.size, float(image.info.get("dpi", [0])[0]) or None
    except LineError:
        return None


def to_unit_range(grayscale: np.ndarray) -> np.ndarray:
    """Return a float32 copy of a result of `load_grayscale`, from 0 to 1."""
    return np.divide(grayscale, np.float32(255 if grayscale.dtype == np.uint8 else 1), dtype=np.float32)


def to_pillow_image(grayscale: np.ndarray) -> Image.Image:
    return Image.fromarray(grayscale if grayscale.dtype == np.uint8 else (255 * grayscale).round().astype(np.uint8))


def _is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def _open_image(path: Path) -> Image.Image:
    image = Image.open(path)
    if image.format in _UNDECODABLE_FORMATS:
        image.close()
        raise Image.UnidentifiedImageError
    return image


@contextmanager
def _translate_errors(source: object) -> Iterator[None]:
    """Convert a decoder's exceptions into a `LineError` that names `source`."""
    try:
        yield
    except FileNotFoundError:
        raise LineError(f"{source} does not exist") from None
    except Image.DecompressionBombError:
        raise LineError(
            f"{source} cannot be read: it exceeds the limit of {MAX_PIXELS:,} pixels; scale it down"
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error) as error:
        if isinstance(error, LineError) and str(error).startswith(str(source)):
            raise
        reason = "it is damaged or not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise LineError(f"{source} cannot be read: {reason}") from None


def _convert_image(image: Image.Image, page_size: tuple[float, float] | None) -> np.ndarray:
    if reason := describe_size_violation(*image.size):
        raise LineError(reason)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    image.load()  # Pillow rotates a TIFF file here, and removes its tag
    if orientation != 1:
        image = ImageOps.exif_transpose(image)
    is_transposed = page_size is not None and (page_size[0] > page_size[1]) != (image.width > image.height)
    if is_transposed and orientation in _INVERSE_TRANSPOSITIONS:
        image = image.transpose(_INVERSE_TRANSPOSITIONS[orientation])
    if image.mode[0] in "IF":
        return _normalize_range(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.getchannel("L") if image.mode == "LAB" else image.convert("L"))


def _convert_array(array: np.ndarray) -> np.ndarray:
    if array.ndim not in (2, 3) or array.size == 0 or (array.ndim == 3 and array.shape[2] > 4):
        raise LineError(f"an image array has the shape (height, width) or (height, width, channels), not {array.shape}")
    if array.ndim == 2 or array.shape[2] == 1:
        grayscale = array.reshape(array.shape[:2])
        return grayscale if grayscale.dtype == np.uint8 else _normalize_range(grayscale)
    color_pixels = array if array.dtype == np.uint8 else (255 * _normalize_range(array)).round().astype(np.uint8)
    return _convert_image(Image.fromarray(color_pixels), None)


def _normalize_range(values: np.ndarray) -> np.ndarray:
    """Scale so that the brightest pixel is 1, since a 16-bit file may use 10, 12 or 16 of its bits."""
    values = np.nan_to_num(values.astype(np.float32), nan=0, posinf=0, neginf=0)
    values -= min(values.min(), 0)
    return values / (values.max() or 1)
