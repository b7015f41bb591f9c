"""CMLLR and MAP adaptation, on frames sampled from a known model."""

from dataclasses import replace

import numpy as np
import pytest

from hmmhtr.estimation.cmllr import CmllrEstimator
from hmmhtr.estimation.map_adaptation import OTHER_CONTEXT_WEIGHT, Adapter, MapStatistics
from hmmhtr.estimation.shards import Sample, Shard
from hmmhtr.estimation.state_tying import assign_context_sides
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import compute_score_matrix
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology

ALPHABET = Alphabet.from_texts(["ab"])
MEANS = np.random.default_rng(0).normal(0, 4, (9, 3))
MODEL = OpticalModel(
    ALPHABET,
    Topology.create_context_independent(np.array([1, 4, 4]), frames_per_state=5),
    Mixtures.from_single_gaussians(MEANS, np.ones((9, 3))),
)
CHARACTERS = ALPHABET.encode_line(["abba"])
FRAME_EMISSION_IDS = np.repeat(MODEL.topology.emission_ids.ravel()[MODEL.topology.expand_states(CHARACTERS)[1]], 5)
# (lines, frames, dimensions)
CLEAN_FRAMES = MEANS[FRAME_EMISSION_IDS] + np.random.default_rng(1).normal(0, 1, (500, len(FRAME_EMISSION_IDS), 3))
# Only the frames of emission 2 are shifted, which no global affine transform can invert.
SHIFTED_FRAMES = CLEAN_FRAMES + np.where(FRAME_EMISSION_IDS == 2, 1.0, 0)[:, None]


def build_shard(frames_by_line):
    return Shard.from_samples([Sample("", frames, CHARACTERS) for frames in frames_by_line], np.asarray)


def test_cmllr_inverts_a_known_affine_transform():
    shard = build_shard(CLEAN_FRAMES @ [[1.1, 0.15, 0], [-0.1, 0.9, 0.1], [0, 0.1, 1.05]] + [0.4, -0.3, 0.2])
    transform, expected = CmllrEstimator(MODEL).estimate_transform(shard).transform, np.vstack(CLEAN_FRAMES)
    assert np.abs(shard.frames - expected).mean() > 0.4
    assert np.abs(transform(shard.frames) - expected).mean() < 0.05


def test_cmllr_transform_of_a_single_line_is_near_the_identity():
    shard = build_shard(CLEAN_FRAMES[:1] + 0.5)
    transform = CmllrEstimator(MODEL).estimate_transform(shard).transform
    assert np.abs(transform(shard.frames) - shard.frames).mean() < 0.1


def test_cmllr_gain_is_the_log_likelihood_that_the_distortion_has_cost():
    """A shift by d standard deviations costs d^2 / 2 in each frame and dimension."""
    clean_gain, shifted_gain = (
        CmllrEstimator(MODEL).estimate_transform(build_shard(CLEAN_FRAMES + shift)).log_likelihood_gain
        for shift in (0, 0.5)
    )
    assert clean_gain == pytest.approx(0, abs=0.005)
    assert shifted_gain == pytest.approx(0.5**2 / 2, abs=0.01)


def test_map_means_fit_a_state_specific_shift_that_cmllr_cannot():
    adaptation, _ = Adapter(MODEL).adapt_to_transcripts(build_shard(SHIFTED_FRAMES))
    sample_means = [
        adaptation.transform(SHIFTED_FRAMES[:, emission_id == FRAME_EMISSION_IDS]).mean(axis=(0, 1))
        for emission_id in range(1, 9)
    ]
    assert np.abs(MEANS[1:] - sample_means).max() > 0.3
    assert adaptation.compute_adapted_mixtures().means[1:] == pytest.approx(np.array(sample_means), abs=0.05)


def test_leave_one_out_map_adaptation_excludes_the_frames_of_the_decoded_line():
    frames = SHIFTED_FRAMES[0].astype(np.float32)
    writer_adaptation, (held_out_adaptation,) = Adapter(MODEL).adapt_to_transcripts(build_shard([frames]))
    transformed_frames = writer_adaptation.transform(frames)
    cmllr_scores = compute_score_matrix(MODEL.score_frames(transformed_frames))
    assert compute_score_matrix(held_out_adaptation.score_frames(frames)) == pytest.approx(cmllr_scores, abs=0.01)

    map_scores = compute_score_matrix(writer_adaptation.score_frames(frames))
    adapted_model = replace(MODEL, mixtures=writer_adaptation.compute_adapted_mixtures())
    assert map_scores == pytest.approx(compute_score_matrix(adapted_model.score_frames(transformed_frames)), abs=0.01)
    assert np.abs(map_scores - cmllr_scores).max() > 1


def test_leave_one_out_adaptation_equals_the_map_update_from_the_other_lines():
    adapter, shard = Adapter(MODEL), build_shard(SHIFTED_FRAMES[:3])
    adaptation = adapter.adapt_to_transcripts(shard).leave_one_out[1]
    frames = adaptation.transform(SHIFTED_FRAMES[[0, 2]])
    sums = np.array([frames[:, emission_id == FRAME_EMISSION_IDS].sum(axis=(0, 1)) for emission_id in range(1, 9)])
    update = adapter.compute_map_update(MapStatistics(np.arange(1, 9), np.full(8, 20.0), sums))
    assert adaptation.compute_adapted_mixtures().means == pytest.approx(
        MODEL.mixtures.apply_update(update).means, abs=0.15
    )


def test_a_frame_also_adapts_its_state_in_the_contexts_that_the_writer_has_not_written():
    topology = assign_context_sides(MODEL.topology)
    emission_ids = np.repeat(np.arange(9), 3).reshape(9, 3)
    emission_ids[2, 1] = 9  # state 2, the second of "a", after another "a": not in "abba"
    transitions = np.vstack([topology.transitions, topology.transitions[-1]])
    mixtures = Mixtures.from_single_gaussians(MEANS[[*range(9), 2]] + np.eye(10)[9][:, None] * 3, np.ones((10, 3)))
    model = OpticalModel(ALPHABET, replace(topology, emission_ids=emission_ids, transitions=transitions), mixtures)
    adaptation, _ = Adapter(model).adapt_to_transcripts(build_shard(SHIFTED_FRAMES))
    occupancy = dict(zip(adaptation.statistics.gaussian_indices, adaptation.statistics.occupancy, strict=True))
    assert occupancy[9] == pytest.approx(OTHER_CONTEXT_WEIGHT * occupancy[2], rel=1e-3)
    means = adaptation.compute_adapted_mixtures().means
    assert means[9] == pytest.approx(means[2], abs=0.05)
