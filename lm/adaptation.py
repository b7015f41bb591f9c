"""Adaptation of an existing language model to the transcripts of another collection."""

from collections.abc import Sequence
from dataclasses import replace

from .estimation import estimate_interpolated_model
from .language_model import LanguageModel
from .ngrams import SPECIAL_TOKENS, NgramModel
from .tokenization import SPACE, build_tokenizer_from_vocabulary, split_symbols
from .tokenized_text import TokenizedText


def adapt_language_model(
    language_model: LanguageModel, transcripts: Sequence[str], *, keeps_lexicon: bool = False
) -> LanguageModel:
    """Return `language_model` with the spacing of `transcripts`, interpolated with their n-grams.

    With `keeps_lexicon`, only the spacing changes.
    """
    if not keeps_lexicon:
        lines = list(map(language_model.tokenize, transcripts))
        tokens = sorted({token for line in lines for token in line} - SPECIAL_TOKENS - {SPACE})
        oov_model = language_model.oov_model
        language_model = replace(
            language_model,
            ngrams=_interpolate_with_lines(language_model.ngrams, lines),
            lexicon=sorted({*language_model.lexicon, *tokens}),
            oov_model=oov_model and _interpolate_with_lines(oov_model, list(map(split_symbols, tokens))),
        )
    vocabulary = set(language_model.lexicon)
    tokenizer = build_tokenizer_from_vocabulary(vocabulary)
    return replace(language_model, spacing=language_model.spacing.fit_transcripts(transcripts, tokenizer, vocabulary))


def _interpolate_with_lines(model: NgramModel, lines: Sequence[Sequence[str]]) -> NgramModel:
    text = TokenizedText.from_lines(lines)
    model = model.with_words(text.types)
    return estimate_interpolated_model([text], model.order, set(model.vocabulary) - SPECIAL_TOKENS, [model])
