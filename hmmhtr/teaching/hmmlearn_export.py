"""Export of the GMM-HMM of a text as an hmmlearn model."""

import numpy as np
from hmmlearn.hmm import GMMHMM

from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.topology import expand_run_lengths
from hmmhtr.textbook import HMM


class FinalStateGMMHMM(GMMHMM):
    """A GMMHMM with final probabilities, `finalprob_`, which are applied to the last frame's likelihoods.

    hmmlearn lets a sequence end in any state. The last state of this model emits nothing: it absorbs the final
    probabilities, so that every row of the transition matrix sums to one.
    """

    def _compute_log_likelihood(self, X: np.ndarray) -> np.ndarray:
        log_likelihoods = super()._compute_log_likelihood(X)
        log_likelihoods[:, -1] = -np.inf
        with np.errstate(divide="ignore"):
            log_likelihoods[-1] += np.log(self.finalprob_)
        return log_likelihoods


def convert_to_hmmlearn(hmm: HMM, emission_ids: np.ndarray, mixtures: Mixtures) -> FinalStateGMMHMM:
    """Return `hmm` as an hmmlearn model whose state i emits with mixture `emission_ids[i]` of `mixtures`.

    hmmlearn requires mixtures of equal size, so smaller ones are padded with components of negligible weight.
    """
    mixture_sizes = mixtures.component_counts[emission_ids]
    state_count = len(emission_ids) + 1
    component_count = int(mixture_sizes.max())
    feature_count = mixtures.means.shape[1]
    model = FinalStateGMMHMM(n_components=state_count, n_mix=component_count, covariance_type="diag", init_params="")
    model.n_features = feature_count
    model.weights_ = np.full((state_count, component_count), 1e-300)
    model.weights_[-1, 0] = 1
    model.means_ = np.zeros((state_count, component_count, feature_count))
    model.covars_ = np.ones((state_count, component_count, feature_count))

    state_indices, component_indices = expand_run_lengths(mixture_sizes)
    gaussian_indices = mixtures.offsets[emission_ids][state_indices] + component_indices
    model.weights_[state_indices, component_indices] = mixtures.weights[gaussian_indices]
    model.means_[state_indices, component_indices] = mixtures.means[gaussian_indices]
    model.covars_[state_indices, component_indices] = mixtures.variances[gaussian_indices]

    # Row 0 holds the start probabilities, and the other rows the transition matrix.
    probabilities = np.exp([hmm.start, *hmm.transitions, np.full(len(emission_ids), -np.inf)])
    probabilities = np.column_stack([probabilities, np.maximum(1 - probabilities.sum(axis=1), 0)])
    model.startprob_ = probabilities[0]
    model.transmat_ = probabilities[1:]
    model.finalprob_ = np.append(np.exp(hmm.final), 0)
    return model
