"""The best path of a generated lattice is the search's result, under pruning and in SLF output."""

import json
import re

import numpy as np
import pytest
from helpers import create_decoder, make_random_topology

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.search.decoder import SearchSettings


def create_character_decoder(rng):
    """Return a decoder with 11 emissions and a character 5-gram model of random text."""
    ngrams = estimate([rng.choice(list("abcde"), 12).tolist() for _ in range(300)], order=5)
    topology = make_random_topology([1, *[2] * 5], rng)
    return create_decoder(Alphabet.from_texts(["abcde"]), topology, LanguageModel.from_ngrams(ngrams))


def test_lattice_best_path_equals_the_search_result_under_histogram_pruning():
    rng = np.random.default_rng(0)
    decoder, lattice_count = create_character_decoder(rng), 0
    for max_active in [12, 40, 1000] * 10:
        settings = SearchSettings(lm_scale=4, character_penalty=-6, max_active=max_active)
        decoding = decoder.decode_line(wrap_score_matrix(rng.normal(0, 2, (60, 11))), settings, lattice=True)
        if decoding.lattice:  # there is none if no path reached the final state
            best_tokens = decoding.lattice.find_best_tokens(settings.lm_scale, decoder.get_penalties(settings))
            assert np.array_equal(best_tokens, decoding.path["token"])
            lattice_count += 1
    assert lattice_count >= 27


def test_word_end_limit_reduces_a_dense_lattice_and_retains_the_best_path(monkeypatch):
    rng = np.random.default_rng(0)
    decoder, settings = create_character_decoder(rng), SearchSettings(lm_scale=4)
    emission_scores = wrap_score_matrix(rng.normal(0, 2, (60, 11)))
    limited_lattice = decoder.decode_line(emission_scores, settings, lattice=True).lattice
    monkeypatch.setattr("hmmhtr.search.lattice.MAX_WORD_ENDS_PER_FRAME", 10**6)
    unlimited_decoding = decoder.decode_line(emission_scores, settings, lattice=True)
    assert len(limited_lattice.links) < 0.7 * len(unlimited_decoding.lattice.links)
    best_tokens = limited_lattice.find_best_tokens(settings.lm_scale, decoder.get_penalties(settings))
    assert np.array_equal(best_tokens, unlimited_decoding.path["token"])


def test_slf_best_path_equals_the_recognized_text(run_command, model_path, synthetic_directory, tmp_path):
    options = "--format", "jsonl", "--nbest", "3", "--lattices", "slf"
    stdout = run_command("recognize", model_path, synthetic_directory / "val.tsv", *options).stdout
    for record in map(json.loads, stdout.splitlines()):
        slf_text = (tmp_path / "slf" / f"{record['id']}.slf").read_text("utf-8")
        lm_scale, node_count, link_count = map(
            float, re.search(r"lmscale=(\S+) .*\nN=(\d+) L=(\d+)", slf_text).groups()
        )
        links = re.findall(r"S=(\d+) E=(\d+) W=(\S+) a=(\S+) l=(\S+)", slf_text)
        best_path_by_node = {"0": (0, [])}
        for source, target, word, optical_score, lm_score in links:
            score, words = best_path_by_node[source]
            candidate = score + float(optical_score) + lm_scale * float(lm_score), [*words, word]
            best_path_by_node[target] = max(best_path_by_node.get(target, candidate), candidate)
        assert (len(best_path_by_node), len(links)) == (node_count, link_count)

        score, words = best_path_by_node[str(len(best_path_by_node) - 1)]
        assert "".join(word for word in words if word[0] not in "<!") == record["text"].replace(" ", "")
        assert score == pytest.approx(record["score"], abs=0.1)
        nbest_texts = [alternative["text"] for alternative in record["alternatives"]]
        assert nbest_texts[0] == record["text"]
        assert len(set(nbest_texts)) == len(nbest_texts)
