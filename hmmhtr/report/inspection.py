"""Summary statistics of a corpus, a model or an n-gram file, for `inspect`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np

from hmmhtr.common.files import PathLike, open_atomic
from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.errors import format_truncated_list
from hmmhtr.evaluation.diagnostics import format_code_points
from hmmhtr.execution.executor import Executor
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import MAX_COST, UNKNOWN_TOKEN, NgramModel
from hmmhtr.lm.tokenization import build_tokenizer_from_text, split_symbols, tokenize_words
from hmmhtr.recognition.preprocessing import PreprocessedLine, preprocess_lines
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.report.contact_sheet import draw_contact_sheet
from hmmhtr.settings import Settings
from hmmhtr.training.datasets import resolve_direction

MIN_COMMON_COUNT = 5  # occurrences; a character with fewer is rare
MAX_SHEET_LINES = 40


class Fact(NamedTuple):
    name: str
    value: object


@dataclass(frozen=True)
class CorpusSummary:
    corpus: Corpus
    lines: list[PreprocessedLine]
    texts: list[str]
    skipped: list[SkippedItem]
    direction: str

    @classmethod
    def from_corpus(cls, corpus: Corpus, settings: Settings, executor: Executor) -> Self:
        settings = resolve_direction(settings, corpus)
        lines = preprocess_lines(corpus, settings, executor)
        failures = [item.line.to_skipped_item(item.unusable_reason) for item in lines if not item.normalized]
        texts = [line.text for line in corpus.select_transcribed(settings) if line.text]
        return cls(corpus, lines, texts, corpus.skipped + failures, settings.direction)

    def describe(self) -> Iterator[Fact]:
        usable_count = sum(item.normalized is not None for item in self.lines)
        yield Fact(
            "lines", f"{len(self.corpus):,}: {len(self.texts):,} transcribed, {usable_count:,} with a usable image"
        )
        if machine_count := sum(line.provenance == "machine" for line in self.corpus):
            yield Fact("machine text", f"{machine_count:,} lines, which count as untranscribed")
        yield Fact("skipped", len(self.skipped))
        for attribute in ("writer", "page", "type"):
            counts = Counter(filter(None, (getattr(line, attribute) for line in self.corpus)))
            if counts.keys() - {"default"}:
                entries = format_truncated_list((f"{value} ({count:,})" for value, count in counts.most_common()), 8)
                yield Fact(f"{attribute}s", f"{len(counts):,}: {entries}")
        if self.texts:
            yield from self._describe_texts()

    def describe_coverage(self, system: RecognitionSystem | None, sources: LmSources) -> Iterator[Fact]:
        if system:
            unknown_symbols = system.optical_model.alphabet.find_unknown_symbols(" ".join(self.texts))
            yield Fact("not in the model", ", ".join(format_code_points(unknown_symbols)) or "no character")
            oov_rate = system.language_model.compute_oov_rate(self.texts)
            yield Fact("out of vocabulary", f"{oov_rate:.1%} of the tokens, for the model's {system.language_model}")
        if sources.ngrams or sources.lexicon:
            oov_rate = sources.to_language_model().compute_oov_rate(self.texts)
            yield Fact("out of vocabulary", f"{oov_rate:.1%} of the tokens, for {sources.name}")

    def write_contact_sheet(self, path: PathLike) -> None:
        """Write a sample of the normalized lines, each above its transcript, as a PNG image."""
        step = -1 if self.direction == "rtl" else 1  # the front end mirrors right-to-left lines
        entries = [(item.normalized.ink[:, ::step], item.line.text or "") for item in self.lines if item.normalized]
        with open_atomic(path) as file:
            draw_contact_sheet(entries[:: 1 + len(entries) // MAX_SHEET_LINES], right_to_left=step < 0).save(
                file, "PNG"
            )

    def _describe_texts(self) -> Iterator[Fact]:
        symbol_counts = Counter(symbol for text in self.texts for symbol in split_symbols(text) if symbol != " ")
        yield Fact("direction", self.direction)
        yield Fact("alphabet", f"{len(symbol_counts)}: {' '.join(sorted(symbol_counts))}")
        rare_symbols = sorted(symbol for symbol, count in symbol_counts.items() if count < MIN_COMMON_COUNT)
        names = zip(format_code_points(rare_symbols), rare_symbols, strict=True)
        yield Fact("rare characters", ", ".join(f"{name} ×{symbol_counts[symbol]}" for name, symbol in names) or "none")
        tokenizer = build_tokenizer_from_text(self.texts)
        word_counts = Counter(token for text in self.texts for token in tokenize_words(text, tokenizer))
        yield Fact("words", f"{word_counts.total():,}, {len(word_counts):,} distinct")
        singleton_rate = sum(count == 1 for count in word_counts.values()) / word_counts.total()
        yield Fact(
            "out of vocabulary", f"{singleton_rate:.1%} expected in similar text, with a lexicon of these lines alone"
        )


def describe_model(system: RecognitionSystem) -> Iterator[Fact]:
    model = system.optical_model
    state_counts, mixtures = model.topology.state_counts, model.mixtures
    yield Fact("trained on", f"{system.record.line_count:,} lines")
    yield Fact("alphabet", f"{len(model.alphabet.symbols)}: {' '.join(sorted(model.alphabet.symbols))}")
    yield Fact("states", f"{len(mixtures):,}; a character has {state_counts[1:].min()} to {state_counts.max()}")
    yield Fact("Gaussians", f"{len(mixtures.weights):,} of {mixtures.means.shape[1]} dimensions")
    if system.network:
        yield Fact("network", f"{system.network_weight_count:,} weights")
    yield Fact("language", system.language_model)
    yield Fact("settings", ", ".join(f"{name}={value!r}" for name, value in sorted(asdict(system.settings).items())))


def describe_ngrams(ngrams: NgramModel) -> Iterator[Fact]:
    language_model = LanguageModel.from_ngrams(ngrams)
    yield Fact("language", language_model)
    yield from (Fact(f"{order}-grams", f"{count:,}") for order, count in enumerate(ngrams.ngram_counts, 1))
    alphabet = sorted({symbol for token in language_model.lexicon for symbol in split_symbols(token)})
    yield Fact("alphabet", f"{len(alphabet)}: {' '.join(alphabet)}")
    cost = ngrams.trie.cost[1 + ngrams.token_ids[UNKNOWN_TOKEN]]
    yield Fact("unknown token", f"probability {np.exp(-cost):.2g}" if cost < np.float32(MAX_COST) else "none")
