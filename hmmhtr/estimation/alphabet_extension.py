"""New characters for a trained model, from a few lines: single Gaussians, trained by Baum-Welch with MAP means."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hmmhtr.estimation.e_step import align_shard
from hmmhtr.estimation.shards import Shard
from hmmhtr.estimation.statistics import accumulate_shard_statistics
from hmmhtr.hmm.alphabet import WHITESPACE, Alphabet
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology

EM_ITERATION_COUNT = 4
MEAN_TAU = 1.0  # the weight of the initial mean, in frames
VARIANCE_INFLATION = 1.5  # times the average variance, to cover the estimation error of a mean from few frames
INITIAL_TRANSITIONS = (0.35, 0.65, 0)  # the self-loop, next and skip probabilities of a new state


def add_characters(model: OpticalModel, symbols: Sequence[str]) -> OpticalModel:
    """Return `model` with a new character HMM for each of `symbols`, with one Gaussian per state.

    A symbol is initialized from its base character, which is the symbol without diacritics. If `model` has none, the
    symbol gets the median state count, and the mean and variance over all states. As a neighbor, it is tied like its
    base character, or else like whitespace.
    """
    alphabet, topology, mixtures = model.alphabet, model.topology, model.mixtures
    mixture_means = np.add.reduceat(mixtures.weights[:, None] * mixtures.means, mixtures.offsets[:-1])
    within_mixture_variance = np.average(
        mixtures.variances + (mixtures.means - mixture_means[mixtures.emission_of_component]) ** 2, 0, mixtures.weights
    )
    # WHITESPACE marks a symbol without a base character.
    base_characters = [
        (alphabet.encode_word(unicodedata.normalize("NFKD", symbol)[0]) or [WHITESPACE])[0] for symbol in symbols
    ]
    median_state_count = int(np.median(topology.state_counts[1:]))
    new_means, new_variances = [], []
    for base_character in base_characters:
        if base_character == WHITESPACE:
            state_means = np.tile(mixture_means.mean(axis=0), (median_state_count, 1))
            variance = within_mixture_variance + mixture_means.var(axis=0)
        else:
            base_emissions = topology.emission_ids[topology.state_offsets[base_character] :][
                : topology.state_counts[base_character]
            ]
            state_means = mixture_means[base_emissions].mean(axis=1)
            variance = within_mixture_variance
        new_means.append(state_means)
        new_variances.append(np.tile(variance, (len(state_means), 1)))

    new_state_counts = np.array(list(map(len, new_means)))
    new_states = np.arange(new_state_counts.sum())
    new_character_ids = {symbol: character_id for character_id, symbol in enumerate(symbols, len(alphabet))}
    old_state_emissions = topology.emission_ids
    if old_state_emissions.shape[1] > 1:
        old_state_emissions = np.hstack([old_state_emissions, old_state_emissions[:, base_characters]])
    new_state_emissions = np.tile(len(mixtures) + new_states[:, None], old_state_emissions.shape[1])
    return OpticalModel(
        Alphabet([*alphabet.model_names, *symbols], alphabet.model_ids | new_character_ids),
        Topology(
            np.append(topology.state_counts, new_state_counts),
            np.append(topology.left_context_state_counts, (new_state_counts + 1) // 2),
            np.vstack([old_state_emissions, new_state_emissions]).astype(np.int32),
            np.vstack([topology.transitions, np.tile(INITIAL_TRANSITIONS, (len(new_states), 1))]),
        ),
        Mixtures(
            np.append(mixtures.offsets, mixtures.offsets[-1] + 1 + new_states),
            np.append(mixtures.weights, np.ones(len(new_states))),
            np.vstack([mixtures.means, *new_means]),
            np.vstack([mixtures.variances, *new_variances]),
        ),
    )


def estimate_new_gaussians(model: OpticalModel, first_new_index: int, adaptation_data: Shard) -> OpticalModel:
    """Return `model` after Baum-Welch on `adaptation_data` for the means of the Gaussians from `first_new_index` on.

        mu' = (sum_t gamma(t) x_t + MEAN_TAU mu) / (sum_t gamma(t) + MEAN_TAU)

    is the MAP estimate (Gauvain and Lee, 1994), where mu is the mean in `model`, and gamma(t) the Gaussian's posterior
    for frame x_t. The variances become VARIANCE_INFLATION times the average of the trained Gaussians. Those stay fixed,
    and constrain the alignment on both sides of a new character.
    """
    initial_mixtures = model.mixtures
    variances = initial_mixtures.variances.copy()
    average_variance = np.average(variances[:first_new_index], 0, initial_mixtures.weights[:first_new_index])
    variances[first_new_index:] = VARIANCE_INFLATION * average_variance
    for _ in range(EM_ITERATION_COUNT):
        alignment = align_shard(model, adaptation_data, beam=1000, threshold=0.02)
        occupancy, sums, _ = accumulate_shard_statistics(model.mixtures, adaptation_data, alignment)
        means = initial_mixtures.means.copy()
        map_means = (sums + MEAN_TAU * means) / (occupancy + MEAN_TAU)[:, None]
        means[first_new_index:] = map_means[first_new_index:]
        model = replace(model, mixtures=replace(initial_mixtures, means=means, variances=variances))
    return model
