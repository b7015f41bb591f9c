"""The CTC topology, compared with an enumeration of all alignments and with PyTorch."""

from itertools import groupby, product

import numpy as np
import pytest
from scipy.special import log_softmax

from hmmhtr import textbook
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.hmm.ctc import CtcModel
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.tokenization import SPACE, tokenize_characters
from hmmhtr.settings import Settings

UNPRUNED = Settings(lm_scale=0.3, insertion_penalty=-1, character_penalty=-0.5, beam=1e4)


@pytest.mark.parametrize(("unit", "vocabulary"), [("word", ["a", "ab", "bb", "aab"]), ("char", ["a", "b", SPACE])])
def test_unpruned_search_returns_the_best_of_all_ctc_paths(unit, vocabulary):
    rng, symbols, frame_count = np.random.default_rng(0), ["a", "", " ", "b"], 7
    ngrams = estimate([rng.choice(vocabulary, 4).tolist() for _ in range(20)], order=2)
    text_decoder = TextDecoder(UNPRUNED, CtcModel.from_symbols(symbols), LanguageModel.from_ngrams(ngrams))
    paths = np.array(list(product(range(len(symbols)), repeat=frame_count)))
    texts = ["".join(symbols[column] for column, _ in groupby(path)) for path in paths.tolist()]
    token_penalty = UNPRUNED.insertion_penalty if unit == "word" else UNPRUNED.character_penalty

    def compute_lm_cost(text):
        tokens = text.split() if unit == "word" else tokenize_characters(text.strip())
        if not tokens or text[0] == " " or "  " in text or not set(tokens) <= set(vocabulary):
            return np.inf
        return UNPRUNED.lm_scale * ngrams.costs(tokens).sum() + token_penalty * len(tokens)

    lm_cost_by_text = {text: compute_lm_cost(text) for text in set(texts)}
    lm_costs, best_texts = np.array([lm_cost_by_text[text] for text in texts]), set()
    for _ in range(25):
        scores = log_softmax(rng.normal(0, 2, (frame_count, len(symbols))), axis=1)
        scores[0, symbols.index(" ")] = -30
        path_scores = scores[np.arange(frame_count), paths].sum(axis=1) - lm_costs
        expected_text = texts[path_scores.argmax()]
        decoding = text_decoder.decode(text_decoder.optical_model.score_frames(scores))
        assert decoding.score == pytest.approx(path_scores.max(), abs=1e-4)
        assert text_decoder.tokens_to_text(decoding.tokens) == expected_text.strip()
        best_texts.add(expected_text)
    assert any("bb" in text for text in best_texts)


def test_textbook_ctc_likelihood_matches_pytorch():
    torch = pytest.importorskip("torch")
    scores, labels = log_softmax(np.random.default_rng(0).normal(size=(12, 4)), axis=1), [1, 2, 2, 3]
    hmm, columns = textbook.ctc_hmm(labels, 0)
    loss = torch.nn.functional.ctc_loss(torch.tensor(scores), torch.tensor(labels), (12,), (4,), reduction="sum")
    assert textbook.log_likelihood(hmm, scores[:, columns]) == pytest.approx(-loss.item())
