"""Emission scores to text. The GMM-HMM and neural networks' outputs share this decoder."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hmmhtr.data.bidi import to_logical_order, to_scan_order
from hmmhtr.data.text import normalize_text
from hmmhtr.decoding.metadata import TrainingMetadata
from hmmhtr.evaluation.protocol import SystemProtocol
from hmmhtr.execution.cache import load_or_compute_entry
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.hmm.pruning import retry_with_wider_beam
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.search.decoder import DEFAULT_LATTICE_BEAM, Decoder, Decoding, build_search_graph, widen_beam
from hmmhtr.search.graph_builder import SearchGraph
from hmmhtr.search.lattice_paths import sample_paths
from hmmhtr.settings import Settings

RETRY_BEAM_FACTORS = (1, 1.4, 3)
FAST_BEAM_FACTOR = 0.7
FAST_MAX_ACTIVE = 1500
MAX_UNCACHED_LEXICON_SIZE = 10_000  # words; the graph of a larger lexicon is cached on disk


@dataclass
class _DecoderSlot:
    """The lazily built decoder that is shared by all copies that differ only in search settings."""

    decoder: Decoder | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, eq=False, repr=False)
class TextDecoder[Model: EmissionModel]:
    settings: Settings
    optical_model: Model
    language_model: LanguageModel
    record: TrainingMetadata = field(default_factory=TrainingMetadata)
    marks_follow_base: bool = False  # see `data.bidi`

    @property
    def decoder(self) -> Decoder:
        slot = self._get_decoder_slot()
        with slot.lock:
            slot.decoder = slot.decoder or Decoder(self.language_model, self._load_graph(), self.to_scan_order)
        return slot.decoder

    @property
    def token_penalties(self) -> np.ndarray:
        return self.decoder.get_penalties(self.settings)

    def with_settings(self, **changes: Any) -> Self:
        """Return the same models with the search settings in `changes`: `with_settings(beam=8)`."""
        return self._replace_sharing_decoder(settings=self.settings.with_search_changes(changes))

    def with_record(self, **changes: Any) -> Self:
        return self._replace_sharing_decoder(record=replace(self.record, **changes))

    def with_wider_beam(self, factor: float) -> Self:
        return self._replace_sharing_decoder(settings=widen_beam(self.settings, factor))

    def fast(self) -> Self:
        """Return a one-pass system with a narrower beam: several times faster, and slightly less accurate."""
        beam, max_active = FAST_BEAM_FACTOR * self.settings.beam, min(self.settings.max_active, FAST_MAX_ACTIVE)
        return self.with_settings(beam=beam, max_active=max_active, adaptation=False, line_context=False, ctc_weight=0)

    def decode(
        self, scores: EmissionScores, *, lattice: bool = False, lattice_beam: float = DEFAULT_LATTICE_BEAM
    ) -> Decoding:
        """Return the best path. If pruning leaves no complete path, the beam is widened."""
        scores = self.add_lookahead(scores)

        def decode_with_beam(beam_factor: float) -> Decoding:
            settings = widen_beam(self.settings, beam_factor)
            decoding = self.decoder.decode_line(scores, settings, lattice=lattice, lattice_beam=lattice_beam)
            return decoding._replace(beam_factor=beam_factor)

        return retry_with_wider_beam(decode_with_beam, RETRY_BEAM_FACTORS, lambda decoding: decoding.score > -np.inf)

    def add_lookahead(self, scores: EmissionScores) -> EmissionScores:
        return self.optical_model.add_lookahead(scores, self.settings.optical_lookahead)

    def to_scan_order(self, text: str) -> str:
        """Return `text` in the order of the frames."""
        return (
            to_scan_order(text, marks_follow_base=self.marks_follow_base) if self.settings.direction == "rtl" else text
        )

    def tokens_to_text(self, tokens: Sequence[str]) -> str:
        """Return the text of the decoder's `tokens`, in logical order."""
        text = self.language_model.detokenize(tokens)
        if self.settings.direction == "rtl":
            text = to_logical_order(text, marks_follow_base=self.marks_follow_base)
        return normalize_text(text)

    def compute_lm_costs(self, text: str) -> np.ndarray:
        """Return the unscaled cost of each token of the line `text`, and last that of the end token."""
        return self.decoder.compute_lm_costs(self.decoder.words_to_ids(self.language_model.tokenize(text)))

    def sample_text_posteriors(self, decoding: Decoding, sample_count: int) -> dict[str, float]:
        """Return each text's fraction of `sample_count` paths sampled from the lattice's posterior distribution."""
        if decoding.lattice is None:
            return {self.tokens_to_text(decoding.tokens): 1.0}
        posteriors, decoder = defaultdict[str, float](float), self.decoder
        for links, count in sample_paths(decoding.lattice, self.settings.lm_scale, self.token_penalties, sample_count):
            posteriors[self.tokens_to_text(decoder.ids_to_words(links["token"]))] += count / sample_count
        return dict(posteriors)

    def describe_protocol(self, *, rescorer_name: str | None = None) -> SystemProtocol:
        model, lm_files = self.language_model, self.record.lm_files
        lexicon = (
            "none" if model.unit == "char" else "open vocabulary" if model.oov_model else "no out-of-vocabulary words"
        )
        extra_text = "unknown" if lm_files is None else ", ".join(lm_files.texts) or "none"
        extra_text = f"that of {lm_files.arpa}" if lm_files and lm_files.arpa else extra_text
        if rescorer_name:
            extra_text = f"{extra_text} for the search, and the training text of {rescorer_name} is unknown"
        return SystemProtocol(
            language_model=f"{model}, rescored with {rescorer_name}" if rescorer_name else str(model),
            lexicon=f"only the words of {lm_files.lexicon}" if lm_files and lm_files.lexicon else lexicon,
            extra_text=extra_text,
            adaptation="none",
            tuning_digest=self.record.tuning_digest,
        )

    def _load_graph(self) -> SearchGraph:
        alphabet = self.optical_model.alphabet
        topology = self.optical_model.topology
        language_model = self.language_model

        def build_graph() -> SearchGraph:
            return build_search_graph(alphabet, topology, language_model, self.to_scan_order)

        if len(language_model.lexicon) <= MAX_UNCACHED_LEXICON_SIZE:
            return build_graph()
        ngram_models = [model for model in (language_model.ngrams, language_model.oov_model) if model]
        token_key = (
            language_model.unit,
            language_model.lexicon,
            language_model.spacing,
            [model.vocabulary for model in ngram_models],
        )
        spelling_key = type(alphabet).__name__, alphabet, self.settings.direction, self.marks_follow_base
        return load_or_compute_entry(hash_values("graph", token_key, spelling_key, topology), build_graph)

    def _get_decoder_slot(self) -> _DecoderSlot:
        return vars(self).get("_decoder_slot") or vars(self).setdefault("_decoder_slot", _DecoderSlot())

    def _replace_sharing_decoder(self, **changes: Any) -> Self:
        updated_decoder = replace(self, **changes)
        vars(updated_decoder)["_decoder_slot"] = self._get_decoder_slot()
        return updated_decoder
