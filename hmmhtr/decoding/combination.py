"""System combination: ROVER (Fiscus, 1997), and confusion-network combination (Evermann and Woodland, 2000).

Both align the systems' texts, and select in each slot the token with the most votes. In ROVER, a system's best text
casts the vote weight (1 - confidence_weight + confidence_weight confidence). In confusion-network combination, each
text of a system's n-best list casts weight times its posterior; a system without such a list votes as in ROVER.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from hmmhtr.data.results import Hypothesis
from hmmhtr.data.text import normalize_text
from hmmhtr.decoding.confusion_network import EPSILON, align_texts, group_split_words, select_winner
from hmmhtr.evaluation.error_rates import ErrorCounts, count_errors
from hmmhtr.lm.language_model import Unit
from hmmhtr.lm.tokenization import split_symbols

MAX_ALTERNATIVE_COUNT = 20
MIN_POSTERIOR = 0.01
SCORE_SCALES = np.geomspace(1e-3, 10, 60)
# The values that tuning tries.
WEIGHT_FACTORS, CONFIDENCES, CONFIDENCE_WEIGHTS = (0.4, 0.7, 1.4, 2.5), (0.3, 0.5, 0.7, 0.9), (0.0, 0.5, 1.0)
MIN_TUNING_GAIN = 0.002  # the relative decrease of the objective for which a value is changed

type Method = Literal["rover", "confusion-network"]
type LineHypotheses = Sequence[Hypothesis | None]  # one for each system; None if it lacks the line


@dataclass(frozen=True)
class VotingWeights:
    system_weights: tuple[float, ...]
    confidence_weight: float
    default_confidence: float  # of a token that has none, and of the absence of a token


class ConfusionNetwork(NamedTuple):
    """The confusion network of one line."""

    tokens: np.ndarray  # (slots, texts) of strings
    confidences: np.ndarray  # (slots, texts) NaN where there is none
    system_indices: np.ndarray  # (texts,)
    posteriors: np.ndarray  # (texts,) they sum to 1 for each system
    separator: str  # of tokens

    def select_text(self, weights: VotingWeights) -> str:
        confidences = np.where(np.isnan(self.confidences), weights.default_confidence, self.confidences)
        text_weights = np.take(weights.system_weights, self.system_indices) * self.posteriors
        votes = text_weights * (1 - weights.confidence_weight + weights.confidence_weight * confidences)
        winners = map(select_winner, self.tokens.tolist(), votes.tolist(), strict=True)
        return normalize_text(self.separator.join(filter(None, winners)))


class _Voter(NamedTuple):
    tokens: list[str]
    confidences: list[float]  # for each token, and last for EPSILON
    system_index: int
    posterior: float


def build_confusion_networks(lines: Sequence[LineHypotheses], method: Method, unit: Unit) -> list[ConfusionNetwork]:
    scales = [estimate_score_scale([item for item in items if item]) for items in zip(*lines, strict=True)]

    def iter_voters(hypotheses: LineHypotheses) -> Iterator[_Voter]:
        for system_index, (hypothesis, scale) in enumerate(zip(hypotheses, scales, strict=True)):
            if hypothesis and hypothesis.alternatives and method == "confusion-network":
                texts, scores = zip(*hypothesis.alternatives[:MAX_ALTERNATIVE_COUNT], strict=True)
                posteriors = softmax(scale * np.array(scores))
                posteriors[posteriors < MIN_POSTERIOR] = 0
                for text, posterior in zip(texts, posteriors / posteriors.sum(), strict=True):
                    if posterior:
                        tokens, _ = _split_tokens(Hypothesis(text), unit)
                        yield _Voter(tokens, [1.0] * (len(tokens) + 1), system_index, posterior)
            elif hypothesis:
                tokens, confidences = _split_tokens(hypothesis, unit)
                yield _Voter(tokens, [*confidences, np.nan], system_index, 1.0)

    def build_confusion_network(hypotheses: LineHypotheses) -> ConfusionNetwork:
        voters = list(iter_voters(hypotheses))
        indices = align_texts([voter.tokens for voter in voters])
        tokens, confidences = np.empty(indices.shape, object), np.empty(indices.shape)
        for column, voter in enumerate(voters):
            tokens[:, column] = np.array([*voter.tokens, EPSILON], object)[indices[:, column]]
            confidences[:, column] = np.array(voter.confidences)[indices[:, column]]
        if unit == "word" and len(tokens):
            runs = group_split_words(tokens.tolist())
            confidences = np.array([_merge_confidences(tokens[run], confidences[run]) for run in runs])
            tokens = np.array([[" ".join(filter(None, words)) for words in tokens[run].T] for run in runs], object)
        system_indices = np.array([voter.system_index for voter in voters], int)
        posteriors = np.array([voter.posterior for voter in voters])
        return ConfusionNetwork(tokens, confidences, system_indices, posteriors, " " if unit == "word" else "")

    return list(map(build_confusion_network, lines))


def estimate_score_scale(hypotheses: Sequence[Hypothesis]) -> float:
    """Return the factor that turns one system's n-best scores into log posteriors.

    With it, the best texts' mean posterior equals the mean product of their words' confidences. Without confidences,
    the scores count as log probabilities.
    """
    hypotheses = [item for item in hypotheses if item.alternatives and item.confidences]
    if not hypotheses:
        return 1.0
    posterior_sums = sum(
        softmax(np.outer(SCORE_SCALES, [score for _, score in item.alternatives]), axis=1).max(axis=1)
        for item in hypotheses
    )
    expected_sum = sum(np.prod(item.confidences) for item in hypotheses)
    return float(SCORE_SCALES[np.abs(posterior_sums - expected_sum).argmin()])


def tune_weights(
    networks: Sequence[ConfusionNetwork], references: Sequence[str], weights: VotingWeights
) -> tuple[VotingWeights, ErrorCounts]:
    """Return the best weights that a coordinate search from `weights` finds, and their errors on `references`."""

    def count_total_errors(candidate: VotingWeights) -> ErrorCounts:
        texts = (network.select_text(candidate) for network in networks)
        return ErrorCounts.sum(map(count_errors, references, texts, strict=True))

    errors = count_total_errors(weights)
    while True:
        trials = ((candidate, count_total_errors(candidate)) for candidate in _iter_neighbors(weights))
        best_weights, best_errors = min(trials, key=lambda trial: trial[1].tuning_objective)
        if best_errors.tuning_objective > (1 - MIN_TUNING_GAIN) * errors.tuning_objective:
            return weights, errors
        weights, errors = best_weights, best_errors


def _iter_neighbors(weights: VotingWeights) -> Iterator[VotingWeights]:
    values = weights.system_weights
    for index, value in enumerate(values):
        for factor in WEIGHT_FACTORS:
            yield replace(weights, system_weights=(*values[:index], round(factor * value, 3), *values[index + 1 :]))
    yield from (replace(weights, confidence_weight=value) for value in CONFIDENCE_WEIGHTS)
    yield from (replace(weights, default_confidence=value) for value in CONFIDENCES)


def _merge_confidences(tokens: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """Return, for each text, the lowest confidence of its words in the slots of `tokens`, or else that of EPSILON."""
    has_word = tokens != EPSILON
    return np.where(has_word.any(axis=0), np.where(has_word, confidences, 1).min(axis=0), confidences[0])


def _split_tokens(hypothesis: Hypothesis, unit: Unit) -> tuple[list[str], list[float]]:
    """Return the tokens and their confidences. A character has its word's, and a space the lower of its neighbors'."""
    words = hypothesis.text.split()
    word_confidences = list(hypothesis.confidences) or [np.nan] * len(words)
    if unit == "word":
        return words, word_confidences
    tokens, confidences = list[str](), list[float]()
    for word, confidence in zip(words, word_confidences, strict=True):
        if tokens:
            tokens.append(" ")
            confidences.append(min(confidences[-1], confidence))
        tokens += (symbols := split_symbols(word))
        confidences += [confidence] * len(symbols)
    return tokens, confidences
