"""Search errors and model errors: compare the forced-alignment score of a reference with the best hypothesis."""

from typing import Literal, NamedTuple

import numpy as np

from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.forced_alignment import force_align
from hmmhtr.search.decoder import Decoding

SCORE_TOLERANCE = 0.05  # a smaller difference between two path scores is attributed to rounding

ErrorCause = Literal[
    "read right",
    "unknown character",
    "unknown word",
    "too long",
    "pruned",
    "optical score",
    "language model",
    "reranking",
]


class PathScore(NamedTuple):
    optical_score: float
    lm_score: float  # the scaled log probability minus the penalties

    @property
    def total(self) -> float:
        return self.optical_score + self.lm_score


class ErrorDiagnosis(NamedTuple):
    """The reason why the decoder did not return the reference."""

    cause: ErrorCause
    unknown_units: list[str]  # characters if `cause` is "unknown character", otherwise out-of-vocabulary words
    hypothesis_score: PathScore
    reference_score: PathScore | None = None


def score_text(text_decoder: TextDecoder, emission_scores: EmissionScores, text: str) -> PathScore | None:
    """Return the score that the search would assign to `text`, or None if the line has too few frames for it.

    Out-of-vocabulary words are scored character by character.
    """
    optical_model = text_decoder.optical_model
    language_model = text_decoder.language_model
    decoder, settings = text_decoder.decoder, text_decoder.settings
    tokens = language_model.tokenize(text)
    if language_model.unit == "word" and optical_model.topology.is_whitespace_optional:
        words = [text_decoder.to_scan_order(token) for token in tokens]
    else:
        words = text_decoder.to_scan_order(text).split()
    alignment = force_align(optical_model, emission_scores, words)
    token_ids = decoder.words_to_ids(tokens)
    lm_cost = (
        settings.lm_scale * decoder.compute_lm_costs(token_ids).sum() + decoder.get_penalties(settings)[token_ids].sum()
    )
    return alignment and PathScore(alignment.score, -float(lm_cost))


def is_search_error(
    text_decoder: TextDecoder, emission_scores: EmissionScores, hypothesis_score: float, reference: str
) -> bool | None:
    """Return whether `reference` scores above `hypothesis_score`, or None if the search could not output it."""
    alphabet = text_decoder.optical_model.alphabet
    if not text_decoder.language_model.can_generate(reference) or alphabet.find_unknown_symbols(reference):
        return None
    reference_score = score_text(text_decoder, emission_scores, reference)
    return reference_score is not None and reference_score.total > hypothesis_score + SCORE_TOLERANCE


def diagnose_error(
    text_decoder: TextDecoder, emission_scores: EmissionScores, decoding: Decoding, reference: str
) -> ErrorDiagnosis:
    """Return the reason why `decoding` differs from `reference`, with the scores of both."""
    language_model = text_decoder.language_model
    optical_score = float(decoding.path["optical"].sum(dtype=float))
    hypothesis_score = PathScore(optical_score, decoding.score - optical_score)
    if text_decoder.tokens_to_text(decoding.tokens) == reference:
        return ErrorDiagnosis("read right", [], hypothesis_score)

    oov_tokens = [token for token in language_model.tokenize(reference) if not language_model.contains_token(token)]
    unknown_characters = text_decoder.optical_model.alphabet.find_unknown_symbols(reference)
    if not unknown_characters and language_model.unit == "char":
        unknown_characters = oov_tokens
    if unknown_characters:
        return ErrorDiagnosis("unknown character", unknown_characters, hypothesis_score)
    reference_score = score_text(text_decoder, emission_scores, reference)
    if oov_tokens and not language_model.oov_model:
        reference_score = reference_score and reference_score._replace(lm_score=-np.inf)
        return ErrorDiagnosis("unknown word", oov_tokens, hypothesis_score, reference_score)
    if reference_score is None:
        return ErrorDiagnosis("too long", oov_tokens, hypothesis_score)
    if reference_score.total > hypothesis_score.total + SCORE_TOLERANCE:
        return ErrorDiagnosis("pruned", oov_tokens, hypothesis_score, reference_score)
    optical_margin, lm_margin = np.subtract(hypothesis_score, reference_score)
    cause: ErrorCause = "optical score" if optical_margin > lm_margin else "language model"
    return ErrorDiagnosis(cause, oov_tokens, hypothesis_score, reference_score)
