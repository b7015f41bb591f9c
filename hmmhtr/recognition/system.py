"""A trained recognition system: its settings, front end, optical model, language model and metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hmmhtr.data.lines import Line, LineLike, to_line
from hmmhtr.data.paragraphs import find_paragraphs
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.protocol import SystemProtocol
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.hybrid import HybridScorer, StateNetwork
from hmmhtr.hmm.model import FrameScorer, OpticalModel
from hmmhtr.recognition.line_groups import partition_by_writer
from hmmhtr.recognition.preprocessing import LinePreprocessor, PreprocessedLine, is_single_line

MIN_ADAPTATION_LINES = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RecognitionSystem(TextDecoder[OpticalModel]):
    front_end: FrontEnd
    network: StateNetwork | None = None  # of a hybrid

    @property
    def uses_adaptation(self) -> bool:
        """Only the mixtures are adapted to writers, and a hybrid may give them no weight."""
        return self.settings.adaptation and not (self.network and self.settings.network_weight == 1)

    @property
    def network_weight_count(self) -> int:
        return sum(array.size for array in self.network.weights.values()) if self.network else 0

    def preprocess(self, line: LineLike) -> PreprocessedLine:
        """Return `line` after foreground extraction and normalization; `normalized.ink` is its image."""
        return LinePreprocessor(self.settings)(to_line(line))

    def compute_frames(self, line: PreprocessedLine) -> np.ndarray:
        assert line.normalized
        return self.front_end.compute_frames(line.normalized.ink)

    def score_line(self, line: PreprocessedLine) -> EmissionScores:
        """Return the emission scores of `line` without writer adaptation."""
        assert line.normalized
        return self.score_ink(line.normalized.ink)

    def score_ink(self, ink: np.ndarray) -> EmissionScores:
        return self.create_scorer(ink).score_frames(self.front_end.compute_frames(ink))

    def create_scorer(self, ink: np.ndarray) -> FrameScorer:
        """Return the unadapted model of the normalized line `ink`. That of a hybrid is valid for no other line."""
        if not (self.network and (weight := self.settings.network_weight)):
            return self.optical_model
        return HybridScorer(self.optical_model, self.network, self.network.compute_output(ink), weight)

    def describe_protocol(self, *, rescorer_name: str | None = None, inputs: Sequence[Line] = ()) -> SystemProtocol:
        """Return the protocol of recognizing `inputs`."""
        adaptations = []
        if self.record.initial_line_count:
            adaptations.append(f"from a model of {self.record.initial_line_count} other transcribed lines")
        if self.record.self_training_line_count:
            adaptations.append(f"self-training, on {self.record.self_training_line_count} model-labelled lines")
        if self.record.adaptation_line_count:
            adaptations.append(f"supervised, on {self.record.adaptation_line_count} lines")
        has_pages, may_have_pages = any(line.spans_lines for line in inputs), not all(map(is_single_line, inputs))
        groups = [group for group in partition_by_writer(inputs) if len(group) >= MIN_ADAPTATION_LINES]
        if self.uses_adaptation and not all(inputs[group[0]].writer_key for group in groups):
            adaptations.append("unsupervised, to each evaluation writer, page or cluster of lines in one style")
        elif self.uses_adaptation and (groups or has_pages):
            adaptations.append("unsupervised, to each evaluation writer or page")
        elif self.uses_adaptation and may_have_pages:
            adaptations.append("unsupervised, to each input that is a whole page")
        protocol = super().describe_protocol(rescorer_name=rescorer_name)
        has_paragraphs = has_pages or len(find_paragraphs(inputs)) < len(inputs)
        if self.settings.line_context and (has_paragraphs or may_have_pages):
            context = "context across lines" if has_paragraphs else "context across lines if an input is a whole page"
            protocol = replace(protocol, language_model=f"{protocol.language_model}, with {context}")
        return replace(protocol, adaptation=", and ".join(adaptations) or protocol.adaptation)
