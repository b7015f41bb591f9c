"""Text and ARPA files as other toolkits write them."""

import math

import pytest

from hmmhtr import InputError
from hmmhtr.formats.lm_files import read_arpa

SPARSE_ARPA = """\\data\\
ngram 1=4
ngram 2=0
ngram 3=1

\\1-grams:
-99 <s> 0
-1 </s>
-1 a 0
-1 b 0

\\2-grams:

\\3-grams:
-0.25 <s> a b

\\end\\
"""


def test_sentence_markers_in_text_give_the_model_of_the_plain_text(run_command, write_file, tmp_path):
    run_command("lm", write_file("plain.txt", "the cat sat\na cat ran\n"), "-o", "plain.arpa")
    run_command("lm", write_file("marked.txt", "<s> the cat sat </s>\n<s> a cat ran </s>\n"), "-o", "marked.arpa")
    assert (tmp_path / "marked.arpa").read_text() == (tmp_path / "plain.arpa").read_text()


def test_an_empty_middle_order_keeps_the_trigrams(write_file):
    costs = read_arpa(write_file("lm.arpa", SPARSE_ARPA)).costs(["a", "b"])
    assert costs[:2] == pytest.approx([math.log(10), 0.25 * math.log(10)])


def test_the_intermediate_format_of_irstlm_is_rejected(write_file):
    with pytest.raises(InputError, match="iARPA"):
        read_arpa(write_file("lm.arpa", f"iARPA\n\n{SPARSE_ARPA}"))
