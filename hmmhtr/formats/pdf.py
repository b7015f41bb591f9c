"""PDF: reading scanned pages, and writing searchable pages with an invisible text layer over each image."""

import ctypes
import io
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
import pypdfium2 as pdfium
from bidi import get_display
from PIL import Image
lazy from fontTools.fontBuilder import FontBuilder
lazy from fontTools.pens.ttGlyphPen import TTGlyphPen

from hmmhtr.common.limits import MAX_DOCUMENT_PAGES, describe_size_violation
from hmmhtr.errors import LineError
from hmmhtr.formats.page_layout import PageLayout

POINTS_PER_INCH = 72
DEFAULT_DPI = 300  # for input pages without an image, and for all output pages
JPEG_QUALITY = 85
FONT_UNITS = 1000  # the width and the height of every glyph

_pdfium_lock = threading.Lock()  # PDFium is not thread-safe


def count_pdf_pages(path: Path) -> int:
    with _open_document(path) as document:
        if len(document) > MAX_DOCUMENT_PAGES:
            raise LineError(f"its {len(document):,} pages exceed the limit of {MAX_DOCUMENT_PAGES:,}; split it")
        return len(document)


def render_pdf_page(path: Path, page_index: int) -> Image.Image:
    """Return the page's embedded image without resampling; if the page is not one upright image, a rendering of it."""
    with _open_document(path) as document, closing(document[page_index]) as page:
        objects = list(page.get_objects())
        images = [item for item in objects if isinstance(item, pdfium.PdfImage)]
        for image in images:
            _check_image_size(*image.get_px_size())
        width, height = page.get_size()
        scale = DEFAULT_DPI / POINTS_PER_INCH
        if images:
            page_image = max(images, key=lambda image: math.prod(image.get_px_size()))
            left, bottom, right, top = page_image.get_bounds()
            covered_area = (right - left) * (top - bottom)
            if page_image.level == 0 and covered_area > width * height / 4:
                scale = math.sqrt(math.prod(page_image.get_px_size()) / covered_area)
                matrix = page_image.get_matrix()
                is_upright = matrix.b == matrix.c == page.get_rotation() == 0 and min(matrix.a, matrix.d) > 0
                is_only_graphic = all(
                    item is page_image or item.type == pdfium.raw.FPDF_PAGEOBJ_TEXT for item in objects
                )
                if is_upright and is_only_graphic and math.isclose(covered_area, width * height, rel_tol=0.02):
                    return page_image.get_bitmap().to_pil().copy()
        _check_image_size(math.ceil(scale * width), math.ceil(scale * height))
        return page.render(scale=scale).to_pil().copy()


@contextmanager
def _open_document(path: Path) -> Iterator[pdfium.PdfDocument]:
    try:
        with _pdfium_lock, closing(pdfium.PdfDocument(path)) as document:
            yield document
    except pdfium.PdfiumError as error:
        raise LineError(f"it is a damaged or encrypted PDF: {error}") from None


def _check_image_size(width: int, height: int) -> None:
    if reason := describe_size_violation(width, height):
        raise LineError(reason)


def write_searchable_pdf(file: IO[bytes], pages: Iterable[tuple[Image.Image, PageLayout]]) -> None:
    """Write one PDF page for each image of `pages`, with the words of its layout as invisible text."""
    with _pdfium_lock:
        document = pdfium.PdfDocument.new()
    try:
        for image, layout in pages:
            image.save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
            with _pdfium_lock:
                _add_page(document, jpeg, layout)
        with _pdfium_lock:
            document.save(file)
    finally:
        with _pdfium_lock:
            document.close()


def _add_page(document: pdfium.PdfDocument, jpeg: io.BytesIO, layout: PageLayout) -> None:
    scale = POINTS_PER_INCH / DEFAULT_DPI
    width, height = scale * layout.size[0], scale * layout.size[1]
    with closing(document.new_page(width, height)) as page:
        page_image = pdfium.PdfImage.new(document)
        jpeg.seek(0)
        page_image.load_jpeg(jpeg, inline=True)
        page_image.set_matrix(pdfium.PdfMatrix().scale(width, height))
        page.insert_obj(page_image)

        text_runs = list(_iter_text_runs(layout))
        characters = sorted({character for text, *_ in text_runs for character in text})
        codes = {character: code for code, character in enumerate(characters, 1)}
        font = _load_font(document, codes) if codes else None
        for text, left, top, right, bottom in text_runs:
            text_object = pdfium.raw.FPDFPageObj_CreateTextObj(document, font, 1)
            pdfium.raw.FPDFText_SetCharcodes(
                text_object, (ctypes.c_uint32 * len(text))(*map(codes.__getitem__, text)), len(text)
            )
            pdfium.raw.FPDFTextObj_SetTextRenderMode(text_object, pdfium.raw.FPDF_TEXTRENDERMODE_INVISIBLE)
            glyph_width, glyph_height = scale * (right - left) / len(text), scale * (bottom - top)
            origin = scale * left, height - scale * bottom + glyph_height / 4  # the descent is 1/4 of the height
            pdfium.raw.FPDFPageObj_Transform(text_object, glyph_width, 0, 0, glyph_height, *origin)
            pdfium.raw.FPDFPage_InsertObject(page, text_object)
        page.gen_content()
        if font:
            pdfium.raw.FPDFFont_Close(font)


def _iter_text_runs(layout: PageLayout) -> Iterator[tuple[str, float, float, float, float]]:
    """Yield each word, and each space between two, in display order with its left, top, right and bottom.

    The runs of a line share one height and leave no gap, so that text extractors keep them together.
    """
    for line in layout.lines:
        words = sorted(line.get_words(layout.right_to_left), key=lambda word: word.box.left + word.box.right)
        if not words:
            continue
        top, bottom = np.median([(word.box.top, word.box.bottom) for word in words], axis=0)
        x_boundaries = [float(edge) for word in words for edge in (word.box.left, word.box.right)]
        for index in range(1, len(x_boundaries)):
            x_boundaries[index] = max(x_boundaries[index], x_boundaries[index - 1] + 2)
        for index, word in enumerate(words):
            if index:
                yield " ", x_boundaries[2 * index - 1], top, x_boundaries[2 * index], max(bottom, top + 1)
            display_text = _convert_to_display_order(word.text, layout)
            yield display_text, x_boundaries[2 * index], top, x_boundaries[2 * index + 1], max(bottom, top + 1)


def _convert_to_display_order(text: str, layout: PageLayout) -> str:
    return get_display(text, base_dir="R" if layout.right_to_left else "L")


def _load_font(document: pdfium.PdfDocument, codes: dict[str, int]) -> object:
    """Return a font in which every one of `codes` draws the same empty glyph, and extracts as its character."""
    mappings = "".join(
        f"1 beginbfchar <{code:04x}> <{character.encode('utf-16-be').hex()}> endbfchar\n"
        for character, code in codes.items()
    )
    to_unicode = (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /hmmhtr def /CMapType 2 def\n"
        f"1 begincodespacerange <0000> <ffff> endcodespacerange\n{mappings}"
        "endcmap CMapName currentdict /CMap defineresource pop end end\n"
    )
    font = _build_empty_font()
    glyph_ids = b"\0\1" * (len(codes) + 1)
    font_data, glyph_data = ((ctypes.c_uint8 * len(data))(*data) for data in (font, glyph_ids))
    return pdfium.raw.FPDFText_LoadCidType2Font(
        document, font_data, len(font), to_unicode.encode(), glyph_data, len(glyph_ids)
    )


@cache
def _build_empty_font() -> bytes:
    builder = FontBuilder(FONT_UNITS)
    glyph_names = [".notdef", "empty"]
    builder.setupGlyphOrder(glyph_names)
    builder.setupCharacterMap({ord(" "): "empty"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in glyph_names})
    builder.setupHorizontalMetrics(dict.fromkeys(glyph_names, (FONT_UNITS, 0)))
    builder.setupHorizontalHeader(ascent=3 * FONT_UNITS // 4, descent=-FONT_UNITS // 4)
    builder.setupNameTable({"familyName": "Invisible", "styleName": "Regular", "psName": "Invisible"})
    builder.setupPost()
    builder.save(buffer := io.BytesIO())
    return buffer.getvalue()
