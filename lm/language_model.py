"""A recognizer's language model: a back-off n-gram model, a lexicon, and the conversion between text and tokens."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from .ngrams import SPECIAL_TOKENS, NgramModel
from .tokenization import (
    SPACE,
    SpacingRules,
    Tokenizer,
    build_tokenizer_from_vocabulary,
    split_symbols,
    tokenize_characters,
    tokenize_words,
)

Unit = Literal["word", "char"]


@dataclass(frozen=True, eq=False)
class LanguageModel:
    ngrams: NgramModel
    unit: Unit
    lexicon: list[str]  # the tokens that the decoder can output
    # For a character model, the rules apply to the substrings between its spaces.
    spacing: SpacingRules = SpacingRules()  # noqa: RUF009 (the default is immutable)
    oov_model: NgramModel | None = (
        None  # character model of out-of-vocabulary (OOV) words; None for a closed vocabulary
    )

    @classmethod
    def from_ngrams(
        cls, ngrams: NgramModel, transcripts: Iterable[str] = (), *, lexicon: Collection[str] | None = None
    ) -> Self:
        """Wrap `ngrams`, with spacing rules estimated from `transcripts`.

        The unit is "char" if `lexicon` is None and the vocabulary contains `<space>` or only single symbols.
        """
        tokens = set(ngrams.vocabulary) - SPECIAL_TOKENS
        if lexicon is None and (SPACE in tokens or all(len(split_symbols(token)) == 1 for token in tokens)):
            return cls(ngrams.with_words([SPACE]), "char", sorted(tokens - {SPACE}))
        if lexicon is not None:
            ngrams = ngrams.with_words(lexicon)
            tokens = set(lexicon) - SPECIAL_TOKENS
        return cls(
            ngrams,
            "word",
            sorted(tokens),
            SpacingRules().fit_transcripts(transcripts, build_tokenizer_from_vocabulary(tokens), tokens),
        )

    def tokenize(self, text: str) -> list[str]:
        return tokenize_words(text, self._tokenizer) if self.unit == "word" else tokenize_characters(text)

    def detokenize(self, tokens: Sequence[str]) -> str:
        if self.unit == "char":
            tokens = "".join(" " if token == SPACE else token for token in tokens).split()
        return self.spacing.join_tokens(tokens)

    def contains_token(self, token: str) -> bool:
        return token in self._lexicon_set or (token == SPACE and self.unit == "char")

    def is_in_vocabulary(self, text: str) -> bool:
        """Return whether every token of `text` is in the lexicon."""
        return all(map(self.contains_token, self.tokenize(text)))

    def can_generate(self, text: str) -> bool:
        """Return whether every token of `text` is in the lexicon, or consists of symbols of `oov_model`."""
        oov_tokens = [token for token in self.tokenize(text) if not self.contains_token(token)]
        oov_symbols = self.oov_model.token_ids if self.oov_model else {}
        return all(symbol in oov_symbols for token in oov_tokens for symbol in split_symbols(token))

    def compute_oov_rate(self, texts: Iterable[str]) -> float:
        """Return the fraction of the tokens of `texts` that are not in the lexicon."""
        is_in_lexicon = [self.contains_token(token) for text in texts for token in self.tokenize(text)]
        return is_in_lexicon.count(False) / max(len(is_in_lexicon), 1)

    def __str__(self) -> str:
        if self.unit == "char":
            return f"character {self.ngrams.order}-gram"
        oov_description = f", with a character {self.oov_model.order}-gram for other words" if self.oov_model else ""
        return f"word {self.ngrams.order}-gram over {len(self.lexicon):,} words{oov_description}"

    @cached_property
    def _lexicon_set(self) -> frozenset[str]:
        return frozenset(self.lexicon)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return build_tokenizer_from_vocabulary(self._lexicon_set)
