"""Parsing ARPA files."""

import gzip

import numpy as np
import pytest

from hmmhtr import InputError
from hmmhtr.formats.lm_files import read_arpa
from hmmhtr.lm.arpa import parse_arpa

ARPA_TEXT = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-1.0\t<unk>\t0
-99\t<s>\t-0.3
-0.7\t</s>\t0
-0.5\tthe\t-0.2
-0.6\tcat\t0.1

\\2-grams:
-0.2\t<s> the
-0.1\tthe cat
-0.4\tcat </s>

\\end\\
"""


def compute_log10_probabilities(model, text):
    return (model.costs(text.split()) / -np.log(10)).tolist()


@pytest.mark.parametrize(
    "text",
    [
        ARPA_TEXT.replace("ngram 1=5", "ngram  1=        5"),
        ARPA_TEXT.replace("\t", "  "),
        ARPA_TEXT.replace("\t0\n", "\n"),
        ARPA_TEXT.replace("ngram 2=3", "ngram 2=3\nngram 3=0").replace("\\end", "\\3-grams:\n\n\\end"),
        "\ufeffMade by a toolkit\n" + ARPA_TEXT.replace("\n", "\r\n"),
    ],
    ids=["padded counts", "spaces", "omitted back-offs", "empty highest order", "preamble, BOM and CRLF"],
)
def test_arpa_dialects_yield_the_same_scores(text, write_file):
    expected = [-0.2, -0.1, 0.1 - 0.5, -0.2 - 0.7]
    for path in write_file("a.arpa", text), write_file("a.arpa.gz", gzip.compress(text.encode())):
        assert compute_log10_probabilities(read_arpa(path), "the cat the") == pytest.approx(expected)


def test_unigram_model_without_unk_and_with_a_no_break_space_is_parsed():
    model = parse_arpa(["\\data\\", "ngram 1=3", "\\1-grams:", "-99 <s>", "-0.3 </s>", "-0.4 a\xa0b", "\\end\\"])
    assert (model.costs(["a\xa0b"]) / np.log(10)).tolist() == pytest.approx([0.4, 0.3])


def test_trigram_with_pruned_context_and_suffix_is_retained():
    text = ARPA_TEXT.replace("ngram 2=3", "ngram 2=3\nngram 3=1")
    text = text.replace("\\end", "\\3-grams:\n-0.05\tcat the the\n\n\\end")
    model = parse_arpa(text.splitlines())
    assert compute_log10_probabilities(model, "cat the the")[:3] == pytest.approx([-0.9, -0.4, -0.05])


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        (ARPA_TEXT.replace("-0.1\tthe cat", "x\tthe cat"), "line 14"),
        (ARPA_TEXT.replace("the cat", "the dog"), "line 14.*dog"),
        (ARPA_TEXT[:-12], "line 15"),
        (ARPA_TEXT.replace("ngram 2=3", "ngram 2=4"), "declares 4"),
        ("plain text", "not an ARPA file"),
    ],
    ids=["invalid number", "undeclared word", "truncated file", "count mismatch", "no header"],
)
def test_parse_error_names_the_file_and_the_line_or_cause(text, error_pattern, write_file):
    with pytest.raises(InputError, match=f"a.arpa: .*{error_pattern}"):
        read_arpa(write_file("a.arpa", text))
