"""The frames that each word of a lattice path covers."""

from typing import NamedTuple

import numpy as np

from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.lm.tokenization import SPACE
from hmmhtr.search.lattice import Lattice


class WordSpan(NamedTuple):
    text: str  # a word between spaces, in scan order
    start_frame: int  # the end of the previous word, so the span includes the whitespace before it
    end_frame: int  # exclusive


def compute_word_spans(text_decoder: TextDecoder, lattice: Lattice, links: np.ndarray) -> list[WordSpan]:
    """Return the words of the path `links`, in scan order. Tokens without a space between them are one word."""
    groups = text_decoder.decoder.group_oov_tokens(links["token"])
    end_frames = dict(zip(groups.word_indices, lattice.frames[links["target"]].tolist(), strict=True))
    words = iter(text_decoder.language_model.detokenize([token for token in groups.words if token]).split())
    spans, word, missing_length = list[WordSpan](), "", 0
    for index, token in enumerate(groups.words):
        if token and token != SPACE:
            if missing_length <= 0:
                missing_length = len(word := next(words, ""))
                spans.append(WordSpan(word, spans[-1].end_frame if spans else 0, 0))
            missing_length -= len(token)
        if spans and (token != SPACE or missing_length <= 0):  # a character token ends before its character does
            spans[-1] = spans[-1]._replace(end_frame=end_frames[index])
    return spans
