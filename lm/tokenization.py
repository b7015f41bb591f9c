"""Tokenization of text into characters or words, and detokenization."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from typing import Self

lazy import regex

SPACE = "<space>"

_SYMBOL_PATTERN = re.compile(r"⟬[^⟬⟭\s]+⟭|.", re.DOTALL)
_ELISION_PATTERN = re.compile(r"[^\W\d]{1,4}['’](?=[^\W\d])")
MIN_ELISION_SUCCESSORS = 12

# Splits a *chunk*, a string without whitespace, into tokens.
type Tokenizer = Callable[[str], Sequence[str]]


def split_symbols(text: str) -> list[str]:
    """Split `text` into code points, except that a name in white brackets, such as ⟬qd⟭, is one symbol."""
    return _SYMBOL_PATTERN.findall(text) if "⟬" in text else list(text)


def tokenize_characters(text: str) -> list[str]:
    """Split `text` into the tokens of a character model: its symbols, with `<space>` for each space."""
    return [SPACE if symbol == " " else symbol for symbol in split_symbols(text)]


@cache
def is_punctuation(symbol: str) -> bool:
    """Return whether `symbol` is punctuation. An ampersand is not: manuscripts use it for "et" inside words."""
    return len(symbol) == 1 and unicodedata.category(symbol)[0] == "P" and symbol not in "&⟬⟭⁊"


def tokenize_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """Split `text` into the tokens of a word model: at whitespace, and then with `tokenizer`."""
    return list(chain.from_iterable(map(tokenizer, text.split())))


def build_tokenizer_from_text(lines: Iterable[str]) -> Tokenizer:
    return build_tokenizer_from_counts(Counter(chain.from_iterable(map(str.split, lines))))


def build_tokenizer_from_counts(chunk_counts: Mapping[str, int]) -> Tokenizer:
    """Return a tokenizer that splits punctuation from both ends of a word, based on the `chunk_counts` of a text.

    If a punctuation mark is usually a separate chunk, an attached occurrence stays in its word, as in "Mr.".
    An elided prefix, such as French "l'", is a token if it starts at least MIN_ELISION_SUCCESSORS distinct chunks.
    """
    successor_counts = Counter(match[0].lower() for match in map(_ELISION_PATTERN.match, chunk_counts) if match)
    standalone_votes: Counter[str] = Counter()
    for chunk, count in chunk_counts.items():
        for mark in filter(is_punctuation, {chunk[0], chunk[-1]}):
            standalone_votes[mark] += count if len(chunk) == 1 else -count
    attached_marks = "".join(mark for mark, votes in standalone_votes.items() if votes <= 0)

    @cache
    def tokenize_chunk(chunk: str) -> Sequence[str]:
        if chunk.isalpha():
            return [chunk]
        word = chunk.strip(attached_marks)
        if not word:
            return [chunk] if len(set(chunk)) == 1 else list(chunk)
        leading_marks, _, trailing_marks = chunk.partition(word)
        match = _ELISION_PATTERN.match(word)
        prefix = match[0] if match and successor_counts[match[0].lower()] >= MIN_ELISION_SUCCESSORS else ""
        return [*leading_marks, *filter(None, [prefix, word.removeprefix(prefix)]), *trailing_marks]

    return tokenize_chunk


def build_tokenizer_from_vocabulary(vocabulary: Container[str]) -> Tokenizer:
    """Return a tokenizer that splits only next to punctuation, by dynamic programming.

    It minimizes the number of characters in tokens outside `vocabulary`, and then the number of tokens.
    """

    @cache
    def tokenize_chunk(chunk: str) -> Sequence[str]:
        if chunk in vocabulary:
            return [chunk]
        boundaries = [k for k in range(1, len(chunk)) if is_punctuation(chunk[k - 1]) or is_punctuation(chunk[k])]
        # For each prefix length: the best (out-of-vocabulary character count, token count, tokens).
        best_splits: dict[int, tuple[int, int, list[str]]] = {0: (0, 0, [])}
        for end in [*boundaries, len(chunk)]:
            candidates = []
            for start, (oov_length, token_count, tokens) in best_splits.items():
                token = chunk[start:end]
                token_oov_length = 0 if token in vocabulary else len(token)
                candidates.append((oov_length + token_oov_length, token_count + 1, [*tokens, token]))
            best_splits[end] = min(candidates)
        return best_splits[len(chunk)][2]

    return tokenize_chunk


@dataclass(frozen=True)
class SpacingRules:
    """Detokenization rules: the tokens that have no space on their left, and those that have none on their right."""

    attach_left: frozenset[str] = frozenset()
    attach_right: frozenset[str] = frozenset()

    def fit_transcripts(
        self, transcripts: Iterable[str], tokenizer: Tokenizer, vocabulary: Collection[str] = ()
    ) -> Self:
        """Return the rules by majority vote over each token's occurrences in `transcripts`.

        A terminal punctuation mark or bracket of `vocabulary` without votes is spaced as the other terminal marks are.
        Any other token without votes keeps its rule.
        """
        left_votes: Counter[str] = Counter()
        right_votes: Counter[str] = Counter()
        # Each pair of adjacent tokens votes 1 if both are in one chunk, and -1 if a space separates them.
        token_pairs = [
            (previous_token, token, 1 if position else -1)
            for text in transcripts
            for (_, previous_token), (position, token) in pairwise(
                chain.from_iterable(enumerate(tokenizer(chunk)) for chunk in text.split())
            )
        ]
        for _, token, vote in token_pairs:
            if is_punctuation(token[0]):
                left_votes[token] += vote
        for previous_token, token, vote in token_pairs:
            if is_punctuation(previous_token[-1]) and left_votes[token] <= 0:
                right_votes[previous_token] += vote
        marks = "".join(filter(is_punctuation, vocabulary))
        closing_marks = regex.findall(r"[\p{Terminal_Punctuation}\p{Pe}]", marks)
        if pooled_vote := sum(left_votes[mark] for mark in closing_marks):
            left_votes = Counter(dict.fromkeys(closing_marks, pooled_vote) | left_votes)
            right_votes = Counter(dict.fromkeys(regex.findall(r"\p{Ps}", marks), pooled_vote) | right_votes)
        return type(self)(
            self.attach_left.difference(left_votes).union(+left_votes),
            self.attach_right.difference(right_votes).union(+right_votes),
        )

    def join_tokens(self, tokens: Sequence[str]) -> str:
        substrings = list(tokens[:1])
        for previous_token, token in pairwise(tokens):
            is_attached = previous_token in self.attach_right or token in self.attach_left
            substrings.append(token if is_attached else f" {token}")
        return "".join(substrings)
