import numpy as np
from helpers import create_decoder, make_random_topology

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import wrap_score_matrix
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.search.decoder import SearchSettings
from hmmhtr.search.slf import format_slf


def test_only_one_word_enters_each_node_as_htk_requires():
    rng, settings = np.random.default_rng(0), SearchSettings(lm_scale=3, beam=100)
    unigram = LanguageModel.from_ngrams(estimate([["a", "ab", "b", "ba"]], order=1))
    decoder = create_decoder(Alphabet.from_texts(["ab"]), make_random_topology([1, 2, 2], rng), unigram)
    lattice = decoder.decode_line(wrap_score_matrix(rng.normal(0, 2, (12, 5))), settings, lattice=True).lattice
    assert len(set(lattice.links[["target", "token"]].tolist())) > len(set(lattice.links["target"]))

    text = "".join(format_slf("line", lattice, decoder.token_names, 3, decoder.get_penalties(settings)))
    links = [dict(field.split("=") for field in row.split()) for row in text.splitlines() if row.startswith("J=")]
    sources, targets = ({link[key] for link in links} for key in "SE")
    assert len({(link["E"], link["W"]) for link in links}) == len(targets)
    assert len(sources - targets) == len(targets - sources) == 1
