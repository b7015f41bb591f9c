"""The HTML page of a keyword search: an image snippet for each hit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from PIL import Image, ImageDraw

from hmmhtr.common.files import PathLike
from hmmhtr.corpus.images import load_grayscale, to_unit_range
from hmmhtr.data.identifiers import list_input_ids
from hmmhtr.data.lines import Corpus, ImageSource
from hmmhtr.data.results import Box
from hmmhtr.errors import LineError
from hmmhtr.report.images import ACCENT_COLOR, shrink_image, to_data_url
from hmmhtr.report.invocation import Invocation
from hmmhtr.report.rendering import write_page
from hmmhtr.spotting.index import Hit

MAX_SNIPPET_COUNT = 1000


@dataclass
class _Snippet:
    hit: Hit
    image_url: str | None = None


def write_hits(
    path: PathLike,
    hits: Mapping[str, Sequence[Hit]],
    limitations: Mapping[str, str],
    min_score: float,
    corpus: Corpus,
    invocation: Invocation,
) -> None:
    """Write the best `hits` of each query to `path`. MAX_SNIPPET_COUNT is divided equally among the queries."""
    lines_by_id = {line.id: line for line in corpus}
    max_count = max(MAX_SNIPPET_COUNT // len(hits), 3)
    snippets = {query: [_Snippet(hit) for hit in query_hits[:max_count]] for query, query_hits in hits.items()}
    snippets_by_image: dict[ImageSource | None, list[_Snippet]] = {}
    for snippet in chain.from_iterable(snippets.values()):
        line = next(lines_by_id[name] for name in list_input_ids(snippet.hit.id) if name in lines_by_id)
        snippets_by_image.setdefault(line.image, []).append(snippet)
    for image, image_snippets in snippets_by_image.items():
        try:
            page = Image.fromarray((255 * to_unit_range(load_grayscale(image))).astype("uint8"))
        except LineError:
            continue
        for snippet in image_snippets:
            snippet.image_url = _render_snippet(page, snippet.hit.box)
    hit_counts = {query: len(query_hits) for query, query_hits in hits.items()}
    write_page(
        path,
        "hits.html",
        snippets=snippets,
        hit_counts=hit_counts,
        limitations=limitations,
        min_score=min_score,
        invocation=invocation,
    )


def _render_snippet(page: Image.Image, box: Box) -> str:
    """Return the data URL of the region of `page` around `box`, with `box` outlined."""
    left, top, right, bottom = box
    margin = max(bottom - top, 20) // 3
    x, y = max(left - 12 * margin, 0), max(top - margin, 0)
    crop = page.crop((x, y, min(right + 12 * margin, page.width), min(bottom + margin, page.height))).convert("RGB")
    ImageDraw.Draw(crop).rectangle(
        (left - x, top - y, right - x, bottom - y), outline=ACCENT_COLOR, width=max(margin // 8, 2)
    )
    return to_data_url(shrink_image(crop, 70))
