"""The probable texts of a line with their word boxes, from paths that are sampled from its lattice."""

from collections import defaultdict
from functools import cache

import numpy as np

from hmmhtr.data.results import Box, TextSample
from hmmhtr.decoding.word_spans import WordSpan, compute_word_spans
from hmmhtr.recognition.bounding_boxes import compute_bounding_box, compute_column_extents
from hmmhtr.recognition.preprocessing import PreprocessedLine
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.search.lattice import Lattice
from hmmhtr.search.lattice_paths import sample_paths


def sample_texts(
    system: RecognitionSystem, line: PreprocessedLine, lattice: Lattice, sample_count: int
) -> tuple[TextSample, ...]:
    """Return the distinct texts of `sample_count` paths, most probable first."""
    assert line.normalized and line.page_size and line.to_page is not None
    extents = compute_column_extents(line.normalized, line.to_page, line.page_size)

    @cache
    def locate_frames(start_frame: int, end_frame: int) -> Box:
        start_frame = min(start_frame, len(extents) - 1)
        return compute_bounding_box(extents[start_frame : max(end_frame, start_frame + 1)])

    samples: dict[str, TextSample] = {}
    for links, count in sample_paths(lattice, system.settings.lm_scale, system.token_penalties, sample_count):
        text = system.tokens_to_text(system.decoder.ids_to_words(links["token"]))
        if text not in samples:
            spans = _to_logical_order(system, compute_word_spans(system, lattice, links), text.split())
            boxes = np.array([locate_frames(span.start_frame, span.end_frame) for span in spans], np.int32)
            samples[text] = TextSample(text, 0.0, boxes)
        samples[text] = samples[text]._replace(probability=samples[text].probability + count / sample_count)
    return tuple(sorted(samples.values(), key=lambda sample: -sample.probability))


def _to_logical_order(system: RecognitionSystem, spans: list[WordSpan], words: list[str]) -> list[WordSpan]:
    """Return the span of each of `words`. Within right-to-left text, the frames meet left-to-right words in reverse."""
    if system.settings.direction != "rtl" and len(spans) == len(words):
        return spans
    spans_by_symbols = defaultdict(list)
    for span in reversed(spans):
        spans_by_symbols[frozenset(span.text)].append(span)
    return [
        (spans_by_symbols[frozenset(word)] or [spans[min(index, len(spans) - 1)]]).pop()
        for index, word in enumerate(words)
    ]
