"""N-best extraction, path sampling and pruning, compared with an enumeration of all paths of a small lattice."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np
import pytest
from helpers import create_decoder, make_random_topology

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.search.decoder import SearchSettings
from hmmhtr.search.lattice import Lattice
from hmmhtr.search.lattice_paths import POSTERIOR_SCALE, iterate_best_paths, prune_lattice, sample_paths

LM_SCALE = 3
SETTINGS = SearchSettings(lm_scale=LM_SCALE, insertion_penalty=-2, beam=100)


class EnumeratedLattice(NamedTuple):
    lattice: Lattice
    penalties: np.ndarray  # by token id
    scores_by_tokens: dict[tuple[int, ...], list[float]]  # the scores of all paths with each token sequence


@pytest.fixture(scope="module")
def enumerated_lattice():
    rng = np.random.default_rng(0)
    ngrams = estimate([rng.choice(["a", "ab", "b", "ba"], 4).tolist() for _ in range(20)], order=2)
    topology = make_random_topology([1, 2, 2], rng)
    decoder = create_decoder(Alphabet.from_texts(["ab"]), topology, LanguageModel.from_ngrams(ngrams))
    lattice = decoder.decode_line(wrap_score_matrix(rng.normal(0, 2, (8, 5))), SETTINGS, lattice=True).lattice
    penalties, scores_by_tokens = decoder.get_penalties(SETTINGS), defaultdict(list)

    def enumerate_paths(vertex, tokens, score):
        if vertex == lattice.vertex_count - 1:
            scores_by_tokens[tokens].append(score)
        for _, target, token, optical_score, lm_cost in lattice.links[lattice.links["source"] == vertex].tolist():
            target_score = score + optical_score - LM_SCALE * lm_cost - float(penalties[token])
            enumerate_paths(target, (*tokens, token), target_score)

    enumerate_paths(0, (), 0.0)
    assert len(scores_by_tokens) > 20
    return EnumeratedLattice(lattice, penalties, dict(scores_by_tokens))


def test_nbest_paths_match_the_enumeration_in_descending_score_order(enumerated_lattice):
    lattice, penalties, scores_by_tokens = enumerated_lattice
    nbest = list(islice(iterate_best_paths(lattice, LM_SCALE, penalties), 20))
    scores = [score for score, _ in nbest]
    assert scores == pytest.approx(sorted(map(max, scores_by_tokens.values()), reverse=True)[:20])
    assert scores == pytest.approx([max(scores_by_tokens[tuple(path["token"])]) for _, path in nbest])


def test_sampled_path_frequencies_match_the_posteriors(enumerated_lattice):
    lattice, penalties, scores_by_tokens = enumerated_lattice
    sample_count = 20_000
    weights = {
        tokens: np.exp(np.array(scores) * POSTERIOR_SCALE / LM_SCALE).sum()
        for tokens, scores in scores_by_tokens.items()
    }
    frequencies = {
        tuple(links["token"]): count / sample_count
        for links, count in sample_paths(lattice, LM_SCALE, penalties, sample_count)
    }
    for tokens, weight in weights.items():
        assert frequencies.get(tokens, 0) == pytest.approx(weight / sum(weights.values()), abs=0.01)


def test_pruned_lattice_retains_the_best_path(enumerated_lattice):
    lattice, penalties, scores_by_tokens = enumerated_lattice
    pruned_lattice = prune_lattice(lattice, LM_SCALE, penalties, 12)
    expected_tokens = max(scores_by_tokens, key=lambda tokens: max(scores_by_tokens[tokens]))
    assert len(pruned_lattice.links) < 12
    assert tuple(pruned_lattice.find_best_tokens(LM_SCALE, penalties)) == expected_tokens
