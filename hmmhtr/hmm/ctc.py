"""Connectionist temporal classification (CTC; Graves et al., 2006) expressed as character HMMs.

Each character has two states, its symbol and then the blank, and every allowed transition has weight 1. The blank can
be skipped except between two equal symbols: in that context the symbol state uses a second emission id, which has no
skip transition.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hmmhtr.hmm.alphabet import WHITESPACE, Alphabet
from hmmhtr.hmm.emissions import EmissionScores, wrap_score_matrix
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.hmm.topology import Topology

BLANK = ""
# A network can assign probability 0 to a symbol that every path through the lexicon needs.
LOG_PROBABILITY_FLOOR = -40.0
BLANK_SKIP_THRESHOLD = np.log(0.999)


class _DecomposingAlphabet(Alphabet):
    """An alphabet that falls back to Unicode NFD, for networks that output accents as separate symbols."""

    def encode_word(self, word: str) -> list[int]:
        return super().encode_word(word) or super().encode_word(unicodedata.normalize("NFD", word))


@dataclass(frozen=True, eq=False)
class CtcModel(EmissionModel):
    """An emission model whose frames are a network's log probabilities, with one column for each of `symbols`."""

    symbols: Sequence[str | None]  # of each column: BLANK, " ", a character, or None for a column to ignore
    emission_columns: np.ndarray  # column of each emission id; len(symbols) for the space if the network has none

    @classmethod
    def from_symbols(cls, symbols: Sequence[str | None]) -> Self:
        """Build the CTC topology for a network whose output columns are `symbols`."""
        alphabet = _DecomposingAlphabet.from_texts(filter(None, symbols))
        model_count = len(alphabet)
        # Emission ids: each symbol, then each symbol before an equal symbol, then the blank.
        blank_emission_id = 2 * model_count
        emission_ids = np.full((2 * model_count, model_count), blank_emission_id, np.int32)
        emission_ids[::2] = np.arange(model_count)[:, None] + model_count * np.eye(model_count, dtype=np.int32)
        emission_ids[2 * WHITESPACE] = WHITESPACE

        margin_row, whitespace_row, epsilon_row = [1, 1, 0], [1, 0, 0], [1, 0, 0]
        rows_with_skip = [[1, 1, 1]] * model_count
        rows_without_skip = [[1, 1, 0]] * (model_count + 1)
        transitions = np.array([margin_row, whitespace_row, epsilon_row, *rows_with_skip, *rows_without_skip], float)
        topology = Topology(np.full(model_count, 2), np.zeros(model_count, int), emission_ids, transitions)
        columns = [[*symbols, " "].index(name) for name in alphabet.model_names]
        return cls(alphabet, topology, symbols, np.array([*columns, *columns, symbols.index(BLANK)]))

    def score_frames(self, frames: np.ndarray, *, append_space: bool = False) -> EmissionScores:
        """`append_space` is for a graph whose final margin is not optional."""
        # A run of frames with a blank above BLANK_SKIP_THRESHOLD carries no more information than its first frame.
        is_blank = frames[:, self.emission_columns[-1]] > BLANK_SKIP_THRESHOLD
        retained_frames = frames[~(is_blank & np.append(False, is_blank[:-1]))]
        # Prepend a space frame, so that the margin's blank state can emit any blanks before the first word.
        shape = 1 + len(retained_frames) + append_space, len(self.symbols) + 1
        scores = np.full(shape, LOG_PROBABILITY_FLOOR, np.float32)
        scores[[0, -1] if append_space else 0, self.emission_columns[WHITESPACE]] = 0
        scores[1 : 1 + len(retained_frames), :-1] = np.maximum(retained_frames, LOG_PROBABILITY_FLOOR)
        return wrap_score_matrix(scores[:, self.emission_columns])

    def decode_best_path(self, frames: np.ndarray) -> str:
        """Return the most probable symbol of each of `frames`, with repeats merged and blanks removed."""
        best_columns = frames.argmax(axis=1)
        return "".join(self.symbols[column] or "" for column in best_columns[np.diff(best_columns, prepend=-1) != 0])
