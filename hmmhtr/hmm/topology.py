"""Left-to-right (Bakis) HMM topology: the states of each character model, their tying and their transitions."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hmmhtr.hmm.alphabet import WHITESPACE

# A *transition id* is an index into the flattened transition table. Each emission id has a row of three transitions:
LOOP, NEXT, SKIP = range(3)
TRANSITION_COUNT = 3
# Three fixed rows precede those: whitespace at the ends of a line (the margin), whitespace between words,
# and an epsilon transition with probability 1.
ENTER_MARGIN, BYPASS_MARGIN, _, ENTER_WHITESPACE, BYPASS_WHITESPACE, _, EPSILON_TRANSITION = range(7)
FIXED_ROW_COUNT = 3
# Overlapping frames count each observation about ten times. Unless the log probabilities of the fixed rows are scaled
# equally, training assigns the whitespace frames to the adjacent letters.
WHITESPACE_TRANSITION_SCALE = 10


class ExpandedRuns(NamedTuple):
    run_indices: np.ndarray  # (elements,) the run that contains each element
    positions: np.ndarray  # (elements,) its position in that run


class ExpandedStates(NamedTuple):
    character_indices: np.ndarray  # (states,) indices into the character sequence
    context_ids: np.ndarray  # (states,) see `Topology.compute_context_ids`


def expand_run_lengths(lengths: np.ndarray) -> ExpandedRuns:
    """Return the run index and the position in the run for each element of consecutive runs of `lengths`."""
    run_indices = np.repeat(np.arange(len(lengths)), lengths)
    return ExpandedRuns(run_indices, np.arange(len(run_indices)) - (np.cumsum(lengths) - lengths)[run_indices])


@dataclass(frozen=True, eq=False)
class Topology:
    """Left-to-right character HMMs with context-dependent, tied states.

    The first `left_context_state_counts` states of a character can depend on its left neighbor, and the other states
    on its right neighbor.
    """

    state_counts: np.ndarray  # (characters,) number of states
    left_context_state_counts: np.ndarray  # (characters,)
    emission_ids: np.ndarray  # (states, characters) for each pair (state, neighbor); one column if context-independent
    transitions: np.ndarray  # (FIXED_ROW_COUNT + emissions, TRANSITION_COUNT) probabilities

    @classmethod
    def create_context_independent(
        cls, state_counts: np.ndarray, *, frames_per_state: float = 2.0, skips: bool = True
    ) -> Self:
        """Build a topology with `state_counts` states per character and one emission id per state.

        `frames_per_state` is the expected state duration, and `skips` enables skip transitions.
        """
        characters, positions = expand_run_lengths(state_counts)
        exit_probability = np.clip(1 / frames_per_state, 0.1, 0.9)
        skip_probabilities = np.where(skips & (positions < state_counts[characters] - 1), 0.05 * exit_probability, 0)
        loop_probabilities = np.full(len(skip_probabilities), 1 - exit_probability)
        state_rows = np.column_stack([loop_probabilities, exit_probability - skip_probabilities, skip_probabilities])
        transitions = np.vstack([[0.9, 0.1, 0], [0.9, 0.1, 0], [1, 0, 0], state_rows])
        emission_ids = np.arange(len(characters), dtype=np.int32)[:, None]
        return cls(state_counts, state_counts, emission_ids, transitions)

    @property
    def emission_count(self) -> int:
        return len(self.transitions) - FIXED_ROW_COUNT

    @property
    def is_whitespace_optional(self) -> bool:
        return bool(self.transitions.flat[BYPASS_WHITESPACE])

    @cached_property
    def state_offsets(self) -> np.ndarray:
        """The index of each character's first state."""
        return np.cumsum(self.state_counts) - self.state_counts

    @property
    def emission_table(self) -> np.ndarray:
        """A read-only view of `emission_ids` with a column for every neighbor."""
        return np.broadcast_to(self.emission_ids, (len(self.emission_ids), len(self.state_counts)))

    @cached_property
    def state_of_emission(self) -> np.ndarray:
        """The context-independent state of each emission id."""
        states = np.zeros(self.emission_count, int)
        states[self.emission_ids] = np.arange(len(self.emission_ids))[:, None]
        return states

    @cached_property
    def context_classes(self) -> np.ndarray:
        """For each character, an id that it shares with those that are equivalent to it as a neighbor."""
        ids_by_column: dict[bytes, int] = {}
        class_ids = [ids_by_column.setdefault(column.tobytes(), len(ids_by_column)) for column in self.emission_ids.T]
        return np.broadcast_to(class_ids, len(self.state_counts))

    @cached_property
    def log_transitions(self) -> np.ndarray:
        """The arc weight of each transition id: its log probability, scaled in the fixed rows."""
        with np.errstate(divide="ignore"):
            weights = np.log(self.transitions)
        weights[:FIXED_ROW_COUNT] *= WHITESPACE_TRANSITION_SCALE
        return weights.ravel()

    def compute_context_ids(
        self, left: np.ndarray, character: np.ndarray, right: np.ndarray, position: np.ndarray
    ) -> np.ndarray:
        """Return the context id of state `position` of `character` between `left` and `right`, elementwise.

        A *context id* is the index of a pair (state, neighbor) in the flattened `emission_ids`.
        """
        neighbor = np.where(position < self.left_context_state_counts[character], left, right)
        column_count = self.emission_ids.shape[1]
        return (self.state_offsets[character] + position) * column_count + neighbor % column_count

    def get_emission_ids(
        self, left: np.ndarray, character: np.ndarray, right: np.ndarray, position: np.ndarray
    ) -> np.ndarray:
        """Return the emission id of state `position` of `character` between `left` and `right`, elementwise."""
        return self.emission_ids.ravel()[self.compute_context_ids(left, character, right, position)]

    def expand_states(self, characters: np.ndarray) -> ExpandedStates:
        """Return the index into `characters` and the context id of each state of the concatenated character HMMs."""
        indices, positions = expand_run_lengths(self.state_counts[characters])
        padded = np.concatenate([[WHITESPACE], characters, [WHITESPACE]])
        context_ids = self.compute_context_ids(padded[indices], characters[indices], padded[indices + 2], positions)
        return ExpandedStates(indices, context_ids)
