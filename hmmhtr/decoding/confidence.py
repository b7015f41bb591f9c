"""Word confidence: word posteriors from the lattice, calibrated by logistic regression on validation lines."""

from collections.abc import Iterable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.special import expit, log_expit
lazy from scipy.optimize import minimize

from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.breakdown import mark_word_errors
from hmmhtr.search.decoder import Decoding

SAMPLE_COUNT = 200  # paths sampled from each lattice
DEFAULT_WEIGHTS = (0.0, 1.0, 0.0, 0.0, 0.0)  # one per feature; the confidence then equals the word posterior


def compute_confidences(text_decoder: TextDecoder, decoding: Decoding) -> list[float]:
    """Return, for each word of `decoding`, the estimated probability that it is correct."""
    weights = text_decoder.record.calibration or DEFAULT_WEIGHTS
    return expit(_extract_confidence_features(text_decoder, decoding) @ weights).tolist()


def fit_calibration(text_decoder: TextDecoder, decodings: Iterable[Decoding], references: Iterable[str]) -> list[float]:
    """Return the weights of a logistic regression of word correctness on the confidence features.

    A unit Gaussian prior centered on w0 = DEFAULT_WEIGHTS keeps the weights w near w0 when there are few words.
    The loss is

        -sum(log sigmoid(s * (X w))) + |w - w0|^2 / 2

    where X is the feature matrix, and s is 1 for a correct word and -1 for an error.
    """
    line_features = []
    labels: list[bool] = []
    for decoding, reference in zip(decodings, references, strict=True):
        line_features.append(_extract_confidence_features(text_decoder, decoding))
        words = text_decoder.tokens_to_text(decoding.tokens).split()
        labels += [not word.is_error for word in mark_word_errors(reference.split(), words).hypothesis]
    signed_features = np.concatenate(line_features) * np.where(labels, 1, -1)[:, None]

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins, deviations = signed_features @ weights, weights - DEFAULT_WEIGHTS
        loss = deviations @ deviations / 2 - log_expit(margins).sum()
        return loss, deviations - expit(-margins) @ signed_features

    return minimize(compute_loss_and_gradient, DEFAULT_WEIGHTS, jac=True).x.round(4).tolist()


def _extract_confidence_features(text_decoder: TextDecoder, decoding: Decoding) -> np.ndarray:
    """Return a (words, 5) array.

    Its columns are a constant 1, the logit of the word's smoothed posterior, the mean of those logits over the line,
    the log of the word's length, and whether the word is out of vocabulary.
    """
    words = text_decoder.tokens_to_text(decoding.tokens).split()
    posteriors = _compute_word_posteriors(words, text_decoder.sample_text_posteriors(decoding, SAMPLE_COUNT))
    smoothed_posteriors = (SAMPLE_COUNT * posteriors + 0.5) / (SAMPLE_COUNT + 1)
    logits = np.log(smoothed_posteriors / (1 - smoothed_posteriors)) * (decoding.lattice is not None)
    is_oov = [not text_decoder.language_model.is_in_vocabulary(word) for word in words]
    mean_logits = np.full(len(words), logits.sum() / max(len(words), 1))
    return np.column_stack([np.ones(len(words)), logits, mean_logits, np.log(list(map(len, words))), is_oov])


def _compute_word_posteriors(words: Sequence[str], text_posteriors: dict[str, float]) -> np.ndarray:
    """Return, for each of `words`, the summed posterior of the texts whose Levenshtein alignment matches it."""
    word_posteriors = [0.0] * len(words)
    for text, posterior in text_posteriors.items():
        for start, _, length in Levenshtein.editops(words, text.split()).as_matching_blocks():
            for word_index in range(start, start + length):
                word_posteriors[word_index] += posterior
    return np.array(word_posteriors)
