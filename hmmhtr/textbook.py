"""The forward, backward, Viterbi and Baum-Welch algorithms (Rabiner, 1989), in plain numpy and the log domain.

An HMM with N states consists of `start` (N,), `transitions` (N, N) and `final` (N,): the log probabilities of the
initial state, of each transition, and of terminating in each state. `emissions` (T, N) is the log likelihood of each
of T frames in each state. The optimized kernels are tested against these functions.

The formulas use Rabiner's symbols: pi_j for `start`, a_ij for `transitions` and b_j(o_t) for `emissions`, and
f_i for `final`.

>>> log_half, log_zero = np.log(0.5), -np.inf
>>> transitions = np.array([[log_half, log_half], [log_zero, log_half]])
>>> hmm = HMM(np.array([0, log_zero]), transitions, np.array([log_zero, log_half]))
>>> viterbi(hmm, np.log([[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]]))[1]
[0, 0, 1]
"""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

log_sum = np.logaddexp.reduce


class HMM(NamedTuple):
    start: np.ndarray
    transitions: np.ndarray
    final: np.ndarray


def gaussian_emissions(frames: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the log densities (T, N) of `frames` (T, D) under diagonal Gaussians of `means` and `variances` (N, D)."""
    return -0.5 * (np.log(2 * np.pi * variances) + (frames[:, None] - means) ** 2 / variances).sum(axis=2)


def forward(hmm: HMM, emissions: np.ndarray) -> np.ndarray:
    """Return alpha[t, j] = log p(frames up to t, state j at t).

    alpha_0(j) = pi_j * b_j(o_0), and alpha_t(j) = b_j(o_t) * sum_i alpha_{t-1}(i) * a_ij.
    """
    alpha = [hmm.start + emissions[0]]
    for emission in emissions[1:]:
        alpha.append(log_sum(alpha[-1][:, None] + hmm.transitions, axis=0) + emission)
    return np.array(alpha)


def backward(hmm: HMM, emissions: np.ndarray) -> np.ndarray:
    """Return beta[t, i] = log p(frames after t | state i at t).

    beta_{T-1}(i) = f_i, and beta_t(i) = sum_j a_ij * b_j(o_{t+1}) * beta_{t+1}(j).
    """
    beta = [hmm.final]
    for emission in emissions[:0:-1]:
        beta.append(log_sum(hmm.transitions + emission + beta[-1], axis=1))
    return np.array(beta[::-1])


def log_likelihood(hmm: HMM, emissions: np.ndarray) -> float:
    """Return log p(frames), summed over all state sequences."""
    return float(log_sum(forward(hmm, emissions)[-1] + hmm.final))


def viterbi(hmm: HMM, emissions: np.ndarray) -> tuple[float, list[int]]:
    """Return the log probability and the states of the best path: `forward` with the sum replaced by a maximum."""
    delta = hmm.start + emissions[0]
    backpointers = []
    for emission in emissions[1:]:
        candidates = delta[:, None] + hmm.transitions
        backpointers.append(candidates.argmax(axis=0))
        delta = candidates.max(axis=0) + emission
    path = [int((delta + hmm.final).argmax())]
    for predecessors in reversed(backpointers):
        path.append(int(predecessors[path[-1]]))
    return float((delta + hmm.final).max()), path[::-1]


def baum_welch_step(
    hmm: HMM, frames: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> tuple[HMM, np.ndarray, np.ndarray]:
    """Return the HMM, means and variances after one EM iteration, which does not decrease the likelihood of `frames`.

    With the state posteriors gamma_t(i), the transition posteriors xi_t(i, j) and the occupancies
    n_i = sum_t gamma_t(i) (Rabiner, 1989):

        pi_i = gamma_0(i)
        a_ij = sum_t xi_t(i, j) / n_i
        f_i = gamma_{T-1}(i) / n_i
        mean_i = sum_t gamma_t(i) * o_t / n_i
        variance_i = sum_t gamma_t(i) * o_t ** 2 / n_i - mean_i ** 2
    """
    emissions = gaussian_emissions(frames, means, variances)
    alpha, beta = forward(hmm, emissions), backward(hmm, emissions)
    total_log_likelihood = log_likelihood(hmm, emissions)

    # E-step: the log posterior of each state at each frame, and of each transition between frames.
    gamma = alpha + beta - total_log_likelihood
    xi = alpha[:-1, :, None] + hmm.transitions + (emissions + beta)[1:, None, :] - total_log_likelihood

    # M-step: relative frequencies and weighted averages.
    log_occupancies = log_sum(gamma, axis=0)
    new_hmm = HMM(gamma[0], log_sum(xi, axis=0) - log_occupancies[:, None], gamma[-1] - log_occupancies)
    weights = np.exp(gamma - log_occupancies).T
    new_means = weights @ frames
    return new_hmm, new_means, weights @ frames**2 - new_means**2


def ctc_hmm(labels: list[int], blank: int) -> tuple[HMM, list[int]]:
    """Return the HMM that is equivalent to CTC (Graves et al., 2006) for `labels`, and the symbol of each state.

    A `blank` state precedes and follows each label, and every allowed transition has log weight 0.
    """
    state_symbols = [blank] + [symbol for label in labels for symbol in (label, blank)]
    states = np.arange(len(state_symbols))
    distance = states - states[:, None]
    is_allowed = (
        (distance == 0) | (distance == 1) | ((distance == 2) & np.not_equal.outer(state_symbols, state_symbols))
    )
    is_initial = states < 2
    is_final = states >= len(states) - 2
    return HMM(*(np.where(mask, 0, -np.inf) for mask in (is_initial, is_allowed, is_final))), state_symbols


def ctc_best_path(scores: np.ndarray, blank: int) -> list[int]:
    """Return the best symbol of each frame of `scores` (T, symbols), with repeats merged and `blank` removed."""
    return [int(symbol) for symbol, _ in groupby(scores.argmax(axis=1)) if symbol != blank]


def bigram(sentences: list[list[str]], before: str, word: str) -> float:
    """Return the maximum-likelihood estimate p(word | before) = count(before, word) / count(before) on `sentences`."""
    successors = [
        second for words in sentences for first, second in pairwise(["<s>", *words, "</s>"]) if first == before
    ]
    return successors.count(word) / len(successors)


def perplexity(probabilities: np.ndarray) -> float:
    """Return the reciprocal of the geometric mean of `probabilities`."""
    return float(np.prod(probabilities ** (-1 / len(probabilities))))
