"""Language model training: vocabulary selection, one Kneser-Ney model per text, and their linear interpolation."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from string import capwords
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from .interpolation import fit_weights, interpolate_models
from .kneser_ney import estimate
from .language_model import LanguageModel, Unit
from .line_breaking import Hyphenation, break_into_lines
from .ngrams import SPECIAL_TOKENS, UNKNOWN_TOKEN, NgramModel
from .tokenization import (
    SPACE,
    build_tokenizer_from_counts,
    build_tokenizer_from_vocabulary,
    split_symbols,
)
from .tokenized_text import TokenizedText

OOV_MODEL_ORDER = 7
PRUNING_THRESHOLD_TOKENS = 2_000_000  # in a longer text, singleton n-grams of the highest orders are pruned for memory
MAX_CHARACTER_TOKENS = 10_000_000
UPPERCASE_LINE_INTERVAL, CAPITALIZED_LINE_INTERVAL = 60, 120  # every nth text line is copied in that case


@dataclass(frozen=True)
class LanguageModelSettings:
    unit: Literal["auto", "word", "char"] = "auto"
    word_order: Annotated[int, Meta(ge=0, le=20)] = 3
    character_order: Annotated[int, Meta(ge=0, le=20)] = 6
    vocabulary: Annotated[int, Meta(ge=1)] = 50_000
    open_vocabulary: bool = False
    case_variants: bool = False


def estimate_pooled_model(
    texts: Iterable[Sequence[str]],
    unit: Unit,
    *,
    order: int,
    vocabulary_size: int,
    lexicon: Collection[str] | None = None,
) -> NgramModel:
    """Estimate one unpruned model of `order` from the concatenation of `texts`, each a sequence of text lines.

    The vocabulary is `lexicon` for a word model that has one, and otherwise the `vocabulary_size` most frequent tokens.
    """
    lines = TokenizedText.concatenate(
        [_tokenize_lines(text_lines, unit, lexicon, Hyphenation()) for text_lines in texts]
    )
    return estimate(lines, order=order, words=_select_vocabulary([lines], unit, vocabulary_size, lexicon))


def estimate_language_model(
    transcripts: Sequence[str],
    texts: Sequence[Sequence[str]],
    unit: Unit,
    settings: LanguageModelSettings,
    lexicon: Collection[str] | None = None,
) -> LanguageModel:
    """Estimate a model from `transcripts` and from each of `texts`, and interpolate them.

    The interpolation weights are fitted on held-out transcripts.
    """
    if settings.case_variants and lexicon is None:
        texts = list(map(_add_case_variants, texts))
    hyphenation = Hyphenation.from_transcripts(transcripts)
    sources = [
        _tokenize_lines(transcripts, unit, lexicon, None, MAX_CHARACTER_TOKENS),
        *(_tokenize_lines(text_lines, unit, lexicon, hyphenation, MAX_CHARACTER_TOKENS) for text_lines in texts),
    ]
    vocabulary = _select_vocabulary(sources, unit, settings.vocabulary, lexicon)
    order = settings.word_order if unit == "word" else settings.character_order
    ngrams = estimate_interpolated_model(sources, order, vocabulary)
    language_model = LanguageModel.from_ngrams(ngrams, transcripts, lexicon=vocabulary if unit == "word" else None)
    if unit == "word" and settings.open_vocabulary and lexicon is None:
        text_words = (word for lines in sources[1:] for word in lines.types)
        return add_oov_model(language_model, transcripts, text_words)
    return language_model


def add_oov_model(
    language_model: LanguageModel, transcripts: Sequence[str], extra_words: Iterable[str]
) -> LanguageModel:
    """Return `language_model` with a character n-gram model for out-of-vocabulary (OOV) words.

    That model is trained on the distinct words of `transcripts` and `extra_words`. The unigram probability of `<unk>`
    is raised to at least (r + 1) / (n + 1), where n counts the tokens of `transcripts`, and r those that are OOV or
    occur once: the Good-Turing estimate of the unseen probability mass (Good, 1953).
    """
    counts = Counter(token for text in transcripts for token in language_model.tokenize(text))
    sources = [
        TokenizedText.from_lines(
            split_symbols(word) for word in dict.fromkeys(source_words) if word not in SPECIAL_TOKENS
        )
        for source_words in (counts, extra_words)
    ]
    oov_vocabulary = {symbol for words in sources for symbol in words.types}
    oov_model = estimate_interpolated_model(sources, OOV_MODEL_ORDER, oov_vocabulary)
    # A lexicon built from a text has an OOV rate of 0 on that text, so singletons count as OOV too.
    oov_or_singleton_count = sum(
        count for word, count in counts.items() if count == 1 or not language_model.contains_token(word)
    )
    ngrams = language_model.ngrams
    unknown_entry = 1 + ngrams.token_ids[UNKNOWN_TOKEN]
    costs = ngrams.trie.cost.copy()
    costs[unknown_entry] = min(costs[unknown_entry], np.log((counts.total() + 1) / (oov_or_singleton_count + 1)))
    ngrams = replace(ngrams, trie=ngrams.trie._replace(cost=costs))
    return replace(language_model, ngrams=ngrams, oov_model=oov_model)


def _add_case_variants(text_lines: Sequence[str]) -> list[str]:
    """Return `text_lines`, followed by copies of some in capitals and with capitalized words.

    The copies are counted within their text: interpolating a separate model would pay its low weight for every word.
    """
    variants = [
        variant
        for change_case, interval in ((str.upper, UPPERCASE_LINE_INTERVAL), (capwords, CAPITALIZED_LINE_INTERVAL))
        for line in text_lines[interval - 1 :: interval]
        if (variant := change_case(line)) != line
    ]
    return [*text_lines, *variants]


def _tokenize_lines(
    text_lines: Sequence[str],
    unit: Unit,
    lexicon: Collection[str] | None,
    hyphenation: Hyphenation | None,
    max_character_count: float = np.inf,
) -> TokenizedText:
    """Tokenize `text_lines`. Unless `hyphenation` is None, break paragraphs into lines first.

    For a character model, the lines are subsampled to about `max_character_count`.
    """
    chunks = TokenizedText.from_lines(
        map(str.split, text_lines) if hyphenation is None else break_into_lines(text_lines, hyphenation)
    )
    if unit == "char":
        stride = 1 + int(sum(map(len, text_lines)) / max_character_count)
        return (
            chunks.select_lines(slice(0, None, stride))
            .split_tokens(lambda chunk: [*split_symbols(chunk), SPACE])
            .drop_last_tokens()
        )
    if lexicon is None:
        return chunks.split_tokens(build_tokenizer_from_counts(chunks.count_types()))
    return chunks.split_tokens(build_tokenizer_from_vocabulary(set(lexicon)))


def _select_vocabulary(
    sources: Sequence[TokenizedText], unit: Unit, max_size: int, lexicon: Collection[str] | None
) -> set[str]:
    """Return `lexicon` for a word model that has one, and otherwise the `max_size` most frequent tokens.

    The counts of `sources[0]` are scaled up to at least a tenth of the other sources' total.
    """
    if lexicon is not None and unit == "word":
        return set(lexicon)
    primary_counts, *other_counts = (Counter(lines.count_types()) for lines in sources)
    primary_weight = max(sum(counts.total() for counts in other_counts) / (10 * primary_counts.total() + 1), 1)
    scores = {token: primary_weight * count for token, count in primary_counts.items()}
    for token, count in chain.from_iterable(counts.items() for counts in other_counts):
        scores[token] = scores.get(token, 0) + count
    ranked_tokens = [
        token for token in sorted(scores, key=scores.__getitem__, reverse=True) if token not in SPECIAL_TOKENS
    ]
    return {*ranked_tokens[:max_size], *([SPACE] if unit == "char" else [])}


def estimate_interpolated_model(
    sources: Sequence[TokenizedText], order: int, vocabulary: Collection[str], base_models: Sequence[NgramModel] = ()
) -> NgramModel:
    """Interpolate `base_models` and a model per non-empty source, with weights fitted on the first one's last fifth."""

    def estimate_source_model(lines: TokenizedText) -> NgramModel:
        is_large = len(lines.type_ids) > PRUNING_THRESHOLD_TOKENS
        return estimate(lines, order=order, words=vocabulary, prune_from=max(order - 1, 4) if is_large else 0)

    if not any(sources):
        return NgramModel.create_uniform(vocabulary)
    primary_lines, *other_sources = [lines for lines in sources if lines]
    models = [*map(estimate_source_model, (primary_lines, *other_sources)), *base_models]
    if len(models) == 1 or order == 0:
        return models[0]
    # The held-out lines are contiguous: a random sample would have words in common with training lines of its pages.
    split_index = len(primary_lines) * 4 // 5
    if split_index:
        training_model = estimate_source_model(primary_lines.select_lines(slice(split_index)))
        weights = fit_weights([training_model, *models[1:]], list(primary_lines.select_lines(slice(split_index, None))))
    else:
        weights = np.full(len(models), 1 / len(models))
    return interpolate_models(models, weights.tolist())
