"""From the search's ids to text: the finished words of a path, and the letters that it has reached in the next."""

from functools import cache
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Prefix

from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.hmm.alphabet import WHITESPACE
from hmmhtr.hmm.topology import expand_run_lengths
from hmmhtr.lm.tokenization import SPACE, split_symbols
from hmmhtr.search.lookahead import NO_LOOKAHEAD

SPACE_SIGN, UNDECIDED_SIGN = "␣", "?"
FINAL_MARGIN_NOTE = " (line ended)"
MAX_HISTORY_LENGTH = 40  # characters


class Label(NamedTuple):
    words: str  # the end of the finished text
    letters: str  # of the current word, up to the one that emits the frame; SPACE_SIGN in whitespace
    continuation: str  # the rest of that word, or the number of lexicon words that it can become
    is_spelled: bool  # the word is not from the lexicon, but scored letter by letter


class HypothesisLabeler:
    """Labels the paths of one search, whose word ends are `trace`."""

    def __init__(self, text_decoder: TextDecoder, trace: np.ndarray) -> None:
        self.text_decoder, self.decoder, self.trace = text_decoder, text_decoder.decoder, trace
        # Word ends that differ only in their segmentation have the same history. Its id is the first one's index.
        self.history_id_by_key: dict[tuple[int, int], int] = {}
        history_ids = [0]
        for index, (predecessor, token) in enumerate(trace[["predecessor", "token"]].tolist()[1:], 1):
            history_ids.append(self.history_id_by_key.setdefault((history_ids[predecessor], token), index))
        self.history_ids = np.array(history_ids)

        graph, topology = self.decoder.graph, text_decoder.optical_model.topology
        self._parent_chains = np.zeros(len(graph.chains), int)
        self._parent_chains[graph.arcs["target"]] = expand_run_lengths(np.diff(graph.chains["first_arc"]).astype(int))[
            0
        ]
        self._whitespace_ids = topology.emission_ids.ravel()[topology.expand_states(np.array([WHITESPACE]))[1]]
        self._prefix_ids, self._id_by_prefix = np.full(len(graph.emission_ids), -1), dict[tuple[str, bool, bool], int]()
        self._label_state = cache(self._compute_state_label)

    def compute_keys(self, paths: np.ndarray) -> np.ndarray:
        """Return a key for each of the snapshot's `paths`, equal for those with equal words and letters."""
        new_paths = paths[self._prefix_ids[paths["hmm_state"]] < 0]
        for chain_id, state in set(new_paths[["chain_id", "hmm_state"]].tolist()):
            label = self._label_state(chain_id, state)
            prefix = label.letters, label.is_spelled, label.continuation == FINAL_MARGIN_NOTE
            self._prefix_ids[state] = self._id_by_prefix.setdefault(prefix, len(self._id_by_prefix))
        return self.history_ids[paths["backpointer"]] << 32 | self._prefix_ids[paths["hmm_state"]]

    def count_letters(self, paths: np.ndarray) -> np.ndarray:
        """Return the length of each path's `Label.letters` within its token. `compute_keys` must have seen `paths`."""
        counts = [len(split_symbols(letters.strip(SPACE_SIGN))) for letters, _, _ in self._id_by_prefix]
        return np.array(counts)[self._prefix_ids[paths["hmm_state"]]]

    def label_path(self, path: np.void) -> Label:
        history = self.label_word_end(path["backpointer"])
        state_label = self._label_state(int(path["chain_id"]), int(path["hmm_state"]))
        if history.is_spelled and state_label.letters != SPACE_SIGN:
            return history._replace(letters=history.letters + state_label.letters)
        return state_label._replace(words=self._format_words(path["backpointer"]))

    def label_word_end(self, index: int) -> Label:
        """Return the text up to the word end `index`. A word that is still being spelled is in `letters`."""
        letters = list[str]()
        while index > 0 and self._is_letter(token := int(self.trace["token"][index])):
            letters.append(self.decoder.token_names[token])
            index = self.trace["predecessor"][index]
        is_spelled = bool(letters) or (index > 0 and self.decoder.get_token_type(token) == "open")
        return Label(self._format_words(index), "".join(reversed(letters)), "", is_spelled)

    def list_word_ends(self, index: int) -> list[int]:
        """Return the indices in the trace of the path that ends at the word end `index`, in order."""
        indices = []
        while index > 0:
            indices.append(index)
            index = self.trace["predecessor"][index]
        return indices[::-1]

    def get_token_ranges(self, chain_id: int) -> np.ndarray | None:
        """Return the half-open ranges of the tokens that the chain leads to, or None if it has no look-ahead."""
        token_sets, set_id = self.decoder.graph.token_sets, self.decoder.graph.chains["token_set_id"][chain_id]
        return None if set_id == NO_LOOKAHEAD else token_sets.ranges[slice(*token_sets.offsets[set_id : set_id + 2])]

    def _is_letter(self, token: int) -> bool:
        token_type, is_character_model = self.decoder.get_token_type(token), self.decoder.language_model.unit == "char"
        return token_type == "letter" or (
            is_character_model and token_type == "token" and self.decoder.token_names[token] != SPACE
        )

    def _format_words(self, index: int) -> str:
        text = self.text_decoder.tokens_to_text(
            self.decoder.ids_to_words(self.trace["token"][self.list_word_ends(index)])
        )
        return text if len(text) <= MAX_HISTORY_LENGTH else f"… {text[-MAX_HISTORY_LENGTH:].split(' ', 1)[-1]}"

    def _compute_state_label(self, chain_id: int, state: int) -> Label:
        graph, model = self.decoder.graph, self.text_decoder.optical_model
        if graph.emission_ids[state] in self._whitespace_ids:
            return Label("", SPACE_SIGN, FINAL_MARGIN_NOTE if chain_id == graph.final_margin_id else "", False)
        if (ranges := self.get_token_ranges(chain_id)) is None or not len(ranges):
            return Label("", "", "", True)  # the end of a spelled word's last letter
        token_count, names = (
            int(np.diff(ranges).sum()),
            [self.decoder.token_names[i] for i in (ranges - [0, 1]).ravel()],
        )
        if self._is_letter(int(ranges[0, 0])):
            return Label("", names[0] if token_count == 1 else "", "", True)

        depth = state - int(graph.chains["first_state"][chain_id])  # in states, from the root of the lexicon tree
        while length := int(graph.chains["length"][chain_id := self._parent_chains[chain_id]]):
            depth += length
        symbols = split_symbols(names[0])
        state_counts = [model.topology.state_counts[model.alphabet.encode_word(symbol)].sum() for symbol in symbols]
        letters = "".join(symbols[: np.searchsorted(np.cumsum(state_counts), depth, side="right") + 1])
        common_prefix = names[0][: Prefix.similarity(min(names), max(names))]
        if not common_prefix.startswith(letters):  # different letters can start with the same tied states
            letters = common_prefix + UNDECIDED_SIGN
        remainder = names[0][len(letters) :]
        return Label("", letters, remainder and f"[{remainder}]" if token_count == 1 else f"… ({token_count:,})", False)
