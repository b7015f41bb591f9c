"""hOCR 1.2: recognized pages as XHTML, with boxes in `title` attributes."""

from collections.abc import Iterable, Iterator
from html import escape

from hmmhtr import __version__
from hmmhtr.formats.page_layout import PageLayout

_DOCUMENT_HEADER = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>hmmhtr</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="hmmhtr {__version__}"/>
<meta name="ocr-capabilities" content="ocr_page ocr_line ocrx_word ocrp_dir ocrp_wconf"/>
</head>
<body>
"""


def format_hocr(pages: Iterable[tuple[str, PageLayout]]) -> Iterator[str]:
    """Yield one document for `pages`, which are pairs of an image name and a layout."""
    yield _DOCUMENT_HEADER
    for page_number, (image_name, layout) in enumerate(pages, 1):
        width, height = map(round, layout.size)
        title = f'image "{image_name.replace('"', "")}"; bbox 0 0 {width} {height}; ppageno {page_number - 1}'
        direction = "rtl" if layout.right_to_left else "ltr"
        yield f'<div class="ocr_page" id="page_{page_number}" dir="{direction}" title="{escape(title)}">\n'
        for line_number, line in enumerate(layout.lines, 1):
            word_spans = []
            for word in line.get_words(layout.right_to_left):
                confidence = "" if word.confidence is None else f"; x_wconf {round(100 * word.confidence)}"
                title = _format_box(word.box) + confidence
                word_spans.append(f'<span class="ocrx_word" title="{title}">{escape(word.text)}</span>')
            attributes = f'id="line_{page_number}_{line_number}" title="{_format_box(line.box)}"'
            yield f'<span class="ocr_line" {attributes}>{" ".join(word_spans)}</span><br/>\n'
        yield "</div>\n"
    yield "</body>\n</html>\n"


def _format_box(box: Iterable[int]) -> str:
    return "bbox " + " ".join(map(str, box))
