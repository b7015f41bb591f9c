"""Context across lines: a Viterbi search through the n-best lists of consecutive lines.

The score of one text for each line is the sum of their own scores, plus `lm_scale` times the score of each line break.
That term replaces the end and start tokens of the language model (LM) by the LM's probability of the joined text.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from hmmhtr.decoding.nbest import NbestEntry, rerank_entries
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.lm.line_breaking import HYPHENS

CANDIDATE_COUNT = 30  # texts of each line
# The log prior probabilities of a line break at one position between words, at one inside a word, and of a line that
# does not continue the previous one, such as a heading.
LOG_BREAK_BETWEEN_WORDS, LOG_BREAK_INSIDE_WORD, LOG_UNRELATED = np.log([0.1, 0.01, 0.1])


def rescore_paragraph(text_decoder: TextDecoder, nbest_lists: Sequence[list[NbestEntry]]) -> list[list[NbestEntry]]:
    """Return the `nbest_lists` of consecutive lines, each sorted so that the jointly best texts come first.

    An entry is ranked by the score of the best paragraph that contains it (its max-marginal).
    """
    line_scores = [np.array([entry.score for entry in entries]) for entries in nbest_lists]
    break_scores = [
        text_decoder.settings.lm_scale * compute_break_scores(text_decoder, *pair)
        for pair in pairwise([entry.text for entry in entries] for entries in nbest_lists)
    ]
    forward_scores = line_scores[:1]
    for scores, matrix in zip(line_scores[1:], break_scores, strict=True):
        forward_scores.append((forward_scores[-1][:, None] + matrix).max(axis=0) + scores)
    backward_scores = [np.zeros(len(line_scores[-1]))]
    for scores, matrix in zip(line_scores[:0:-1], break_scores[::-1], strict=True):
        backward_scores.append((matrix + scores + backward_scores[-1]).max(axis=1))
    max_marginals = map(np.add, forward_scores, backward_scores[::-1], strict=True)
    return list(map(rerank_entries, nbest_lists, max_marginals, strict=True))


def compute_break_scores(text_decoder: TextDecoder, texts: Sequence[str], next_texts: Sequence[str]) -> np.ndarray:
    """Return the (texts, next texts) matrix of log P(joined) / (P(text) P(next text)), with the priors of the break.

    P(joined) sums over the ways to join two lines: with a space, without one, and without a final hyphen. Only the ends
    of the lines are scored, since the LM's probabilities of the other tokens cancel.
    """
    language_model = text_decoder.language_model
    order = max(language_model.ngrams.order, 1)
    compute_costs = cache(text_decoder.compute_lm_costs)

    @cache
    def score_break(suffix: str, prefix: str) -> float:
        joined_texts = {f"{suffix} {prefix}": LOG_BREAK_BETWEEN_WORDS}
        if prefix[:1].isalnum() and suffix[-1:] and (suffix[-1].isalnum() or suffix[-1] in HYPHENS):
            word_joins = filter(language_model.can_generate, [suffix + prefix, suffix.rstrip(HYPHENS) + prefix])
            joined_texts |= dict.fromkeys(word_joins, LOG_BREAK_INSIDE_WORD)
        separate_cost = compute_costs(suffix).sum() + compute_costs(prefix)[:-1].sum()
        scores = [prior + separate_cost - compute_costs(text)[:-1].sum() for text, prior in joined_texts.items()]
        return float(np.logaddexp.reduce([LOG_UNRELATED, *scores]))

    if language_model.unit == "word":
        suffixes = [" ".join(text.split()[-order:]) for text in texts]
        prefixes = [" ".join(text.split()[:order]) for text in next_texts]
    else:
        suffixes, prefixes = [text[-order:] for text in texts], [text[:order] for text in next_texts]
    return np.array([[score_break(suffix, prefix) for prefix in prefixes] for suffix in suffixes])
