"""The files that a language model is built from, and the candidate models that are built from them."""

import hashlib
import os
import random
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

from hmmhtr.common.files import PathLike
from hmmhtr.data.text import TextRules
from hmmhtr.decoding.metadata import LmFileNames
from hmmhtr.errors import InputError
from hmmhtr.execution.cache import load_or_compute_entry
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.formats.lm_files import read_arpa, read_lexicon, read_lm_text
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.lm.estimation import LanguageModelSettings, add_oov_model, estimate_language_model
from hmmhtr.lm.language_model import LanguageModel, Unit
from hmmhtr.lm.ngrams import NgramModel
from hmmhtr.lm.tokenization import SPACE, split_symbols

MIN_COVERAGE = 0.1
WORDS_PER_SYNTHETIC_LINE = 10
MAX_MEAN_WORD_LENGTH = 14  # symbols
MIN_OVERLAP_TOKENS = {"word": 5, "char": 25}  # shorter lines match an n-gram model by chance


class Coverage(NamedTuple):
    lexicon_fraction: float  # of the lexicon's entries, those that the alphabet can encode
    token_fraction: float  # of the transcripts' words or letters, those that are in the lexicon


@dataclass(frozen=True)
class LmSources:
    texts: Sequence[list[str]] = ()
    ngrams: NgramModel | None = None
    lexicon: Collection[str] | None = None
    file_names: LmFileNames = field(default_factory=LmFileNames)
    hashes: Mapping[str, str] = field(default_factory=dict)  # SHA-256, by role and file name

    @classmethod
    def read(
        cls,
        texts: PathLike | Iterable[PathLike],
        lm: PathLike | None,
        lexicon: PathLike | None,
        rules: TextRules,
        encoding: str,
    ) -> Self:
        text_paths = [texts] if isinstance(texts, str | os.PathLike) else list(texts)
        if text_paths and lm:
            raise InputError("pass either --text, to estimate a language model, or --lm, to use one; not both.")
        paths_by_role = {f"text {number}": path for number, path in enumerate(text_paths, 1)} | {
            "lm": lm,
            "lexicon": lexicon,
        }
        return cls(
            [read_lm_text(path, rules, encoding) for path in text_paths],
            read_arpa(lm, encoding) if lm else None,
            read_lexicon(lexicon, encoding) if lexicon else None,
            LmFileNames(
                tuple(Path(path).name for path in text_paths),
                *(Path(path).name if path else None for path in (lm, lexicon)),
            ),
            {
                f"{role}: {Path(path).name}": hashlib.sha256(Path(path).read_bytes()).hexdigest()
                for role, path in paths_by_role.items()
                if path and Path(path).is_file()  # a pipe cannot be read again
            },
        )

    @property
    def name(self) -> str:
        """The name of the lexicon or the ARPA model, for messages."""
        return self.file_names.lexicon or self.file_names.arpa or "the lexicon"

    @property
    def is_empty(self) -> bool:
        return not (self.texts or self.ngrams or self.lexicon)

    def to_language_model(self) -> LanguageModel:
        """Return the ARPA model or the lexicon unmodified, for counting out-of-vocabulary words."""
        return LanguageModel.from_ngrams(
            self.ngrams or NgramModel.create_uniform(self.lexicon or ()), lexicon=self.lexicon
        )

    def build_language_models(
        self,
        transcripts: Sequence[str],
        alphabet: Alphabet,
        settings: LanguageModelSettings,
        word_counts: Mapping[str, int] | None = None,
    ) -> list[LanguageModel]:
        """Return the one model that the sources and `settings` determine, or else a word and a character model.

        Without `transcripts`, their `word_counts` determine the spacing rules and the model of out-of-vocabulary words.
        """
        sample_texts = transcripts or _synthesize_lines(word_counts or {})
        if self.ngrams is None and self.lexicon is None:
            auto_units: list[Unit] = ["word", "char"] if _has_word_spaces(sample_texts) else ["char"]
            units = auto_units if settings.unit == "auto" else [settings.unit]
            return [self._estimate_model(transcripts, sample_texts, unit, settings) for unit in units]
        if self.ngrams is None:
            model = self._estimate_model(transcripts, sample_texts, "word", settings)
        else:
            model = LanguageModel.from_ngrams(self.ngrams, sample_texts, lexicon=self.lexicon)
        coverage = compute_coverage(model, alphabet, sample_texts)
        if not coverage.lexicon_fraction or (self.lexicon is None and coverage.token_fraction < MIN_COVERAGE):
            raise InputError(
                f"{self.name} does not fit this script: the alphabet spells {coverage.lexicon_fraction:.0%} of its "
                f"tokens, and it has {coverage.token_fraction:.0%} of those in the transcripts. "
                "Check its language and its letter case."
            )
        if model.unit == "word" and settings.open_vocabulary and self.lexicon is None:
            model = add_oov_model(model, sample_texts, model.lexicon)
        return [model]

    def check_arpa_overlap(self, references: Sequence[str]) -> Iterator[str]:
        """Yield a note if the ARPA model lists every highest-order n-gram of some of `references`."""
        if self.ngrams:
            model = LanguageModel.from_ngrams(self.ngrams)
            yield from check_ngram_overlap(model, str(self.file_names.arpa), references)

    def _estimate_model(
        self, transcripts: Sequence[str], sample_texts: Sequence[str], unit: Unit, settings: LanguageModelSettings
    ) -> LanguageModel:
        if transcripts or not sample_texts:
            estimate_model = partial(estimate_language_model, transcripts, self.texts, unit, settings, self.lexicon)
            if not self.texts:
                return estimate_model()
            values = [getattr(settings, setting.name) for setting in fields(LanguageModelSettings)]
            key = hash_values("language model", transcripts, self.texts, unit, values, self.lexicon)
            return load_or_compute_entry(key, estimate_model)
        if not self.texts:  # the order of the words in `sample_texts` is arbitrary
            return estimate_language_model(
                sample_texts, [], unit, replace(settings, word_order=min(settings.word_order, 1)), self.lexicon
            )
        model = estimate_language_model([], self.texts, unit, replace(settings, open_vocabulary=False), self.lexicon)
        if unit == "char":
            return model
        model = LanguageModel.from_ngrams(model.ngrams, sample_texts, lexicon=model.lexicon)
        return (
            add_oov_model(model, sample_texts, model.lexicon)
            if settings.open_vocabulary and self.lexicon is None
            else model
        )


def check_ngram_overlap(model: LanguageModel, name: str, references: Sequence[str]) -> Iterator[str]:
    """Yield a note if `model`, which messages call `name`, lists every highest-order n-gram of some of `references`."""
    token_lines = [
        tokens for tokens in map(model.tokenize, references) if len(tokens) >= MIN_OVERLAP_TOKENS[model.unit]
    ]
    if model.ngrams.order > 1 and (overlap_count := sum(map(model.ngrams.contains_sequence, token_lines))):
        yield (
            f"{overlap_count} of its {len(references)} lines probably also occur in the language-model text: "
            f"{name} lists all their {model.ngrams.order}-grams."
        )


def compute_coverage(model: LanguageModel, alphabet: Alphabet, transcripts: Sequence[str] = ()) -> Coverage:
    lexicon_fraction = sum(bool(alphabet.encode_word(token)) for token in model.lexicon) / max(len(model.lexicon), 1)
    tokens = [
        token
        for text in transcripts
        for token in model.tokenize(text)
        if token != SPACE and any(map(str.isalnum, token))
    ]
    return Coverage(lexicon_fraction, sum(map(model.contains_token, tokens)) / len(tokens) if tokens else 1.0)


def count_words(transcripts: Iterable[str]) -> dict[str, int]:
    """Return the count of each space-separated word, in sorted order, which discloses no sentence."""
    return dict(sorted(Counter(word for text in transcripts for word in text.split()).items()))


def _has_word_spaces(texts: Sequence[str]) -> bool:
    """Return whether spaces divide `texts` into words, rather than into whole lines or clauses."""
    words = [word for text in texts for word in text.split()]
    return sum(len(split_symbols(word)) for word in words) <= MAX_MEAN_WORD_LENGTH * len(words)


def _synthesize_lines(word_counts: Mapping[str, int]) -> list[str]:
    """Return lines that contain each word with its count in `word_counts`, in a seeded random order."""
    words = list(Counter(word_counts).elements())
    random.Random(0).shuffle(words)
    return list(map(" ".join, batched(words, WORDS_PER_SYNTHETIC_LINE, strict=False)))
