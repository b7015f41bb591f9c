"""`hmmhtr decode` on CTC posteriors, and the formats of its input."""

import json

import kaldiio
import numpy as np
import pytest
from scipy.special import log_softmax

import hmmhtr
from hmmhtr.formats.matrix_archives import read_matrices, write_npz
from hmmhtr.lm.tokenization import SPACE, tokenize_characters

SYMBOLS = ["<ctc>", SPACE, *"abct,"]
BEST_PATH = "--method", "best-path"


def make_log_posteriors(text, symbols=SYMBOLS):
    """Return CTC log posteriors with a one-frame peak for each character of `text`, and blank frames between them."""
    columns = [0, *(column for symbol in tokenize_characters(text) for column in (symbols.index(symbol), 0, 0))]
    return log_softmax(6 * np.eye(len(symbols), dtype=np.float32)[columns], axis=1)


@pytest.fixture
def decode_scores(run_command, write_file, tmp_path):
    """Return a function that decodes a score matrix, and returns the text or, with `expect_error`, stderr."""
    write_file("syms.txt", "".join(f"{symbol} {index}\n" for index, symbol in enumerate(SYMBOLS)))

    def run_decode(scores, *options, symbols_path="syms.txt", expect_error=False):
        write_npz(tmp_path / "scores.npz", [("file", scores), ("empty", scores[:0])])
        result = run_command("decode", "scores.npz", "--symbols", symbols_path, *options, expect_error=expect_error)
        return result.stderr if expect_error else result.stdout.splitlines()[1].removeprefix("file\t")

    return run_decode


def test_nearest_word_and_lexicon_search_correct_a_best_path_error(decode_scores, write_file):
    write_file("train.txt", "l1 a cat, a bat\nl2 a bat, a cab\n")
    scores, lexicon_path = make_log_posteriors("a cbt, a bat"), write_file("words", "a\ncat\nbat\n,")
    assert decode_scores(scores, *BEST_PATH) == "a cbt, a bat"
    assert decode_scores(scores, "--method", "nearest-word", "--train", "train.txt") == "a cat, a bat"
    assert decode_scores(scores, "--train", "train.txt", "--lexicon", lexicon_path) == "a cat, a bat"


def test_tuning_corrects_the_error_of_a_low_lm_scale(decode_scores, write_file):
    write_file("train.txt", "".join(f"l{index} a cat\n" for index in range(20)) + "x cab bat\n")
    scores = np.logaddexp(make_log_posteriors("a cat") + np.log(0.01), make_log_posteriors("a cbt") + np.log(0.99))
    scores[10, 4] = scores[10, 3]
    scores = log_softmax(scores, axis=1)
    options = "--train", "train.txt", "--set", "unit=char"
    assert decode_scores(scores, *options, "--set", "lm_scale=0.1") != "a cat"
    assert decode_scores(scores, *options, "--val", write_file("val.tsv", "id\ttext\nfile\ta cat\n")) == "a cat"


def test_score_type_is_validated_and_logits_must_be_declared(decode_scores):
    log_posteriors = make_log_posteriors("cab")
    posteriors, logits = np.exp(log_posteriors), log_posteriors + 3
    assert decode_scores(posteriors, *BEST_PATH) == "cab"
    assert decode_scores(log_posteriors.astype(np.float16), *BEST_PATH) == "cab"
    assert "--scores logits" in decode_scores(logits, *BEST_PATH, expect_error=True)
    assert decode_scores(logits, *BEST_PATH, "--scores", "logits") == "cab"
    assert "not log scores" in decode_scores(posteriors, *BEST_PATH, "--scores", "log", expect_error=True)
    assert "NaN" in decode_scores(log_posteriors * np.nan, *BEST_PATH, expect_error=True)
    assert "columns" in decode_scores(log_posteriors.T, *BEST_PATH, expect_error=True)


def test_blank_symbol_must_be_declared_and_is_validated(decode_scores, write_file):
    scores = make_log_posteriors("a cab")
    blank_last_scores = np.roll(scores, -1, axis=1)
    assert "column 6 behaves like it" in decode_scores(blank_last_scores, *BEST_PATH, expect_error=True)

    write_file("plain.txt", " \r\n" + "\r\n".join("abct,"))
    assert "--blank last" in decode_scores(blank_last_scores, *BEST_PATH, symbols_path="plain.txt", expect_error=True)
    assert decode_scores(blank_last_scores, *BEST_PATH, "--blank", "last", symbols_path="plain.txt") == "a cab"

    write_file("vocab.json", json.dumps({name: index for index, name in enumerate(["<pad>", "|", *"abct", "<unk>"])}))
    options = *BEST_PATH, "--blank", "<pad>"
    assert "--blank" in decode_scores(scores, *BEST_PATH, symbols_path="vocab.json", expect_error=True)
    assert "--space" in decode_scores(scores, *options, symbols_path="vocab.json", expect_error=True)
    assert decode_scores(scores, *options, "--space", "|", symbols_path="vocab.json") == "a cab"


def test_combining_accent_symbols_match_a_precomposed_lexicon(decode_scores, write_file):
    symbols = ["<blank>", SPACE, *"et\u0301"]
    symbols_path, lexicon_path = write_file("nfd", "\n".join(symbols)), write_file("words", "été\ntete")
    scores = make_log_posteriors("e\u0301te\u0301", symbols)
    assert decode_scores(scores, "--lexicon", lexicon_path, symbols_path=symbols_path) == "été"


def test_right_to_left_script_requires_the_frame_direction(decode_scores, write_file, model_path):
    symbols = ["<ctc>", SPACE, *"אבג19"]
    scores, symbols_path = make_log_posteriors("אבג 91", symbols), write_file("hebrew", "\n".join(symbols))
    assert "--frames-from" in decode_scores(scores, *BEST_PATH, symbols_path=symbols_path, expect_error=True)
    for matrix, side in (scores, "right"), (scores[::-1], "left"):
        assert decode_scores(matrix, *BEST_PATH, "--frames-from", side, symbols_path=symbols_path) == "אבג 19"
    options = "--model", model_path, "--frames-from", "right"
    assert "can encode 0%" in decode_scores(scores, *options, symbols_path=symbols_path, expect_error=True)


@pytest.mark.parametrize("is_text_format", [False, True])
def test_kaldi_archive_from_kaldiio_is_read_and_truncation_is_detected(is_text_format, tmp_path):
    path, expected = (
        tmp_path / "x.ark",
        {"a": make_log_posteriors("cab"), "é/b": make_log_posteriors("at").astype(float)},
    )
    kaldiio.save_ark(str(path), expected, text=is_text_format)
    matrices = read_matrices(path)
    assert list(matrices) == list(expected)
    assert all(np.allclose(matrices[line_id], expected[line_id]) for line_id in matrices)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(hmmhtr.InputError, match="damaged"):
        read_matrices(path)
