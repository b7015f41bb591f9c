"""The weights of lines whose transcripts fit badly."""

import numpy as np

from hmmhtr.estimation.denominator_graph import build_denominator_graph, compute_bigram_costs, count_bigrams
from hmmhtr.estimation.line_weights import compute_line_weights
from hmmhtr.estimation.mmi import MmiAccumulator
from hmmhtr.estimation.shards import Sample, Shard


def test_only_low_outliers_get_low_weights():
    weights = compute_line_weights([*np.linspace(-1, 1, 20), 9, -9])
    assert (weights[:21] == 1).all()
    assert weights[21] < 0.01


def test_wrong_transcript_hardly_contributes_to_mmi_statistics(recognizer, validation):
    model = recognizer.optical_model
    samples = [
        Sample(line.id, recognizer.frames_of(line), model.alphabet.encode_line(line.text.split()))
        for line in validation
    ]
    wrong_sample = samples[0]._replace(characters=model.alphabet.encode_line(["my", "kettle"]))
    costs = compute_bigram_costs(count_bigrams((sample.characters for sample in samples), len(model.alphabet)))
    accumulator = MmiAccumulator(build_denominator_graph(model.topology, costs, 0.05), 0.05, beam=50)

    def compute_occupancy(samples):
        return accumulator.accumulate_statistics(
            model, Shard.from_samples(samples, np.asarray)
        ).denominator_occupancy.sum()

    contribution = compute_occupancy([*samples, wrong_sample]) - compute_occupancy(samples)
    assert abs(contribution) < 0.2 * compute_occupancy([wrong_sample])
