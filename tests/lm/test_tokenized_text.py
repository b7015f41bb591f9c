"""Texts as arrays of token ids, and their n-gram counts, compared with plain lists."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.tokenized_text import TokenizedText

LINES = st.lists(st.lists(st.text("ab", min_size=1, max_size=3), max_size=6), max_size=8)


@given(LINES, LINES)
def test_operations_match_those_on_lists(lines, other_lines):
    text = TokenizedText.from_lines(lines)
    assert list(text) == lines
    assert list(text.split_tokens(list)) == [list("".join(line)) for line in lines]
    assert list(text.drop_last_tokens()) == [line[:-1] for line in lines]
    assert list(TokenizedText.concatenate([text, TokenizedText.from_lines(other_lines)])) == lines + other_lines
    assert text.select_lines(slice(0, None, 2)).count_types() == Counter(token for line in lines[::2] for token in line)


@given(LINES.filter(len))
def test_a_model_lists_exactly_the_ngrams_of_its_lines(lines):
    model, padded_lines = estimate(lines, order=4), [["<s>", *line, "</s>"] for line in lines]
    actual = [
        tuple(model.vocabulary[token] for token in row)
        for ngrams in model.iterate_ngram_lists()
        for row in ngrams.tokens
    ]
    expected = {
        tuple(line[start : start + order])
        for line in padded_lines
        for order in range(1, 5)
        for start in range(len(line))
    }
    assert sorted(actual) == sorted(expected | {("<unk>",)})
