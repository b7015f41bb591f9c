"""The interface of a language model that is too large for the search, and its implementation with KenLM."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from hmmhtr.common.files import PathLike, require_path
from hmmhtr.common.output_log import hash_file
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.errors import InputError
from hmmhtr.lm.language_model import Unit
from hmmhtr.lm.tokenization import SPACE

MAX_KENLM_ORDER = 8  # as scripts/install-kenlm builds it


class LineScorer(Protocol):
    """Scores the lines of one paragraph, in order. It may keep what it has computed for the earlier ones."""

    def __call__(
        self, texts: Sequence[str], weights: np.ndarray, previous_texts: Sequence[str], next_text: str
    ) -> np.ndarray:
        """Return the (weights, texts) log probabilities of the alternative `texts` of a line, up to a constant.

        Each row is that of an interpolation, in which the search's language model has 1 minus that entry of `weights`.
        `previous_texts` are the paragraph's earlier lines, and `next_text` is the following one, or empty.
        """


class Rescorer(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def unit(self) -> Unit | None:
        """The unit that the search's language model must have, if any."""

    @property
    def max_candidate_count(self) -> int:
        """The number of each line's best texts to rescore."""

    @property
    def beam(self) -> float:
        """A text is not rescored if its score is more than this times `lm_scale` below the best."""

    def create_line_scorer(self, text_decoder: TextDecoder) -> LineScorer: ...


def require_unit(rescorer: Rescorer | None, unit: str) -> None:
    if rescorer and rescorer.unit and unit not in (rescorer.unit, "auto"):
        raise InputError(f"{rescorer.name} is a model of {rescorer.unit}s, and cannot rescore one of {unit}s.")


@dataclass(frozen=True)
class KenlmRescorer:
    """A `Rescorer` with a KenLM model, binary or ARPA. It interpolates each token's probability, within one line."""

    path: Path
    digest: str  # of the file, so that checkpoints are not reused after it changes
    max_candidate_count: ClassVar[int] = 100
    beam: ClassVar[float] = np.inf

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        return cls(require_path(path), hash_file(path))

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def unit(self) -> Unit:
        return "char" if SPACE in self._model else "word"

    def create_line_scorer(self, text_decoder: TextDecoder) -> LineScorer:
        decoder = text_decoder.decoder

        def score_text(text: str, weights: np.ndarray) -> np.ndarray:
            """A token that KenLM lacks keeps the probability that it has in the search."""
            tokens = text_decoder.language_model.tokenize(text)
            token_ids = decoder.words_to_ids(tokens)
            costs = np.bincount(decoder.group_oov_tokens(token_ids).word_indices, decoder.compute_lm_costs(token_ids))
            log10_probabilities, _, is_oov = np.array(list(self._model.full_scores(" ".join(tokens)))).T
            scores = np.where(is_oov, -costs, np.log(10) * log10_probabilities)
            with np.errstate(divide="ignore"):
                return np.logaddexp(np.log(weights[:, None]) + scores, np.log(1 - weights[:, None]) - costs).sum(axis=1)

        return lambda texts, weights, previous_texts, next_text: np.column_stack(
            [score_text(text, weights) for text in texts]
        )

    @cached_property
    def _model(self) -> Any:
        try:
            import kenlm
        except ModuleNotFoundError:
            raise InputError("rescoring requires KenLM. hmmhtr's scripts/install-kenlm installs it.") from None
        config = kenlm.Config()
        config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
        try:
            return kenlm.Model(os.fspath(self.path), config)
        except OSError:
            raise InputError(f"{self.path} is not a KenLM or ARPA model of order 2 to {MAX_KENLM_ORDER}.") from None
