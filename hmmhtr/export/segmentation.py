"""The lines that are detected on page images, as results without text."""

from collections.abc import Iterator
from dataclasses import replace

from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.results import LineResult, PageResult, Reading
from hmmhtr.errors import LineError
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.page_segmentation import segment_image


def segment_pages(pages: Corpus, executor: Executor, *, right_to_left: bool) -> Iterator[PageResult]:
    """Yield a result for each of `pages`. If no line is detected, it contains the page, with `spans_lines` set."""

    def segment_page(page: Line) -> PageResult:
        page = replace(page, spans_lines=True)
        try:
            image = LineImageLoader().load(page)
        except LineError as error:
            return PageResult([LineResult(page, Reading(page.id, problem=str(error)))])
        lines = segment_image(page, image, right_to_left=right_to_left) or [page]
        return PageResult([LineResult(line, Reading(line.id, image_size=image.page_size)) for line in lines])

    return executor.map(segment_page, pages, "Detecting lines")
