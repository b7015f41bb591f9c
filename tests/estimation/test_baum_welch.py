"""Monotonic convergence of Baum-Welch re-estimation."""

from dataclasses import replace

import numpy as np
from helpers import make_random_topology

from hmmhtr.estimation.e_step import align_shard
from hmmhtr.estimation.m_step import update_mixtures, update_transitions
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.estimation.statistics import accumulate_gaussian_statistics
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel


def test_unpruned_em_never_decreases_the_log_likelihood():
    rng, alphabet = np.random.default_rng(2), Alphabet.from_texts(["ab"])
    transcripts = [["ab"], ["ba", "a"], ["b", "b"], ["aab"]] * 5
    samples = [
        Sample("", rng.normal(0, 1, (40, 3)).cumsum(axis=0), alphabet.encode_line(words)) for words in transcripts
    ]
    shard = Shard.from_samples(samples, lambda frames: frames)
    mixtures = Mixtures(np.arange(0, 16, 2), np.full(14, 0.5), rng.normal(0, 2, (14, 3)), np.full((14, 3), 9.0))
    model, log_likelihoods = OpticalModel(alphabet, make_random_topology([1, 3, 3], rng), mixtures), []
    for _ in range(12):
        alignment = align_shard(model, shard, beam=np.inf, threshold=0)
        log_likelihoods.append(alignment.log_likelihood)
        posteriors = alignment.build_posterior_matrix(len(shard.frames))
        statistics = accumulate_gaussian_statistics(model.mixtures, shard.frames, posteriors)
        model = replace(
            model,
            mixtures=update_mixtures(model.mixtures, statistics, np.full(3, 0.01)),
            topology=update_transitions(model.topology, alignment.transition_counts, pseudocount=0),
        )
    assert np.diff(log_likelihoods).min() > -1e-2
    assert log_likelihoods[-1] > log_likelihoods[0] + 100
