"""The Python interface of the Viterbi beam search: graph selection, memory management, traceback and token ids."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.topology import Topology, expand_run_lengths
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import END_TOKEN, SPECIAL_TOKENS, UNKNOWN_TOKEN
from hmmhtr.lm.open_vocabulary import join_tries
from hmmhtr.lm.tokenization import SPACE, split_symbols
from hmmhtr.lm.trie import compute_backoff_cost, score_token_sequence
from hmmhtr.search import beam_search
from hmmhtr.search.graph_builder import SearchGraph
from hmmhtr.search.graphs import OovBoundaryIds, build_character_loop, build_lexicon_tree, build_open_vocabulary_graph
from hmmhtr.search.lattice import Lattice, build_lattice
from hmmhtr.search.lookahead import create_lookahead_cache

DEFAULT_LATTICE_BEAM = 8.0

Penalty = Annotated[float, Meta(ge=-10_000, le=10_000)]


@dataclass(frozen=True)
class SearchSettings:
    """The weights and pruning thresholds of the search. docs/settings.md describes each field."""

    lm_scale: Annotated[float, Meta(gt=0, le=1000)] = 8.0
    insertion_penalty: Penalty = 0.0
    character_penalty: Penalty = 0.0
    unknown_penalty: Penalty = 0.0
    beam: Annotated[float, Meta(gt=0, le=1e6)] = 13.0
    word_beam_share: Annotated[float, Meta(gt=0, le=1)] = 0.85
    optical_lookahead: Annotated[float, Meta(ge=0, le=10)] = 0.0
    max_active: Annotated[int, Meta(ge=1, le=10**9)] = 10_000
    rescore_weight: Annotated[float, Meta(ge=0, le=1)] = 0.5
    rescore_scale: Annotated[float, Meta(gt=0, le=100)] = 1.0
    rescore_penalty: Penalty = 0.0


class Decoding(NamedTuple):
    """The best path of one line."""

    score: float  # minus infinity if no path reached the final node
    tokens: list[str]
    path: np.ndarray  # WORD_END: the best path's entries of the trace
    lattice: Lattice | None
    beam_factor: float = 1  # by which the beam was widened to find a complete path


class SearchResult(NamedTuple):
    trace: np.ndarray  # WORD_END: a view that the thread's next search overwrites
    best_index: int  # of the best path's last word end in `trace`


class FrameSnapshot(NamedTuple):
    """The paths in the search after one frame."""

    paths: np.ndarray  # a record for each cell that holds a path; see `Decoder.iterate_snapshots`
    cutoff: float  # paths that do not score above it are pruned
    is_limited_by_count: bool  # histogram pruning has raised the cutoff


class TokenGroups(NamedTuple):
    words: list[str]
    word_indices: list[int]  # for each token, its index in `words`; len(words) for the end token


def widen_beam[SettingsType: SearchSettings](settings: SettingsType, factor: float) -> SettingsType:
    """Return `settings` with both pruning thresholds multiplied by `factor`."""
    return (
        settings
        if factor == 1
        else replace(settings, beam=factor * settings.beam, max_active=int(factor * settings.max_active))
    )


def build_search_graph(
    alphabet: Alphabet, topology: Topology, language_model: LanguageModel, to_scan_order: Callable[[str], str] = str
) -> SearchGraph:
    """Return the graph for `language_model`. `to_scan_order` puts a word's symbols in the order of the frames."""
    ngrams, oov_model, spacing = language_model.ngrams, language_model.oov_model, language_model.spacing
    lexicon_ids = {to_scan_order(entry): ngrams.token_ids[entry] for entry in language_model.lexicon}
    if language_model.unit == "char":
        return build_character_loop(alphabet, topology, lexicon_ids, ngrams.token_ids[SPACE])
    if oov_model is None:
        return build_lexicon_tree(alphabet, topology, lexicon_ids, spacing)
    id_offset = len(ngrams.vocabulary)
    symbol_ids = {
        symbol: id_offset + token for symbol, token in oov_model.token_ids.items() if symbol not in SPECIAL_TOKENS
    }
    boundary_ids = _get_oov_boundary_ids(language_model)
    return build_open_vocabulary_graph(alphabet, topology, lexicon_ids, spacing, symbol_ids, boundary_ids)


def _list_token_names(language_model: LanguageModel, to_scan_order: Callable[[str], str]) -> list[str]:
    markers, oov_model = SPECIAL_TOKENS | {SPACE}, language_model.oov_model
    names = [token if token in markers else to_scan_order(token) for token in language_model.ngrams.vocabulary]
    return names + (oov_model.vocabulary if oov_model else [])


def _get_oov_boundary_ids(language_model: LanguageModel) -> OovBoundaryIds:
    ngrams, oov_model = language_model.ngrams, language_model.oov_model
    if oov_model is None:
        return OovBoundaryIds(-1, -1)
    return OovBoundaryIds(ngrams.token_ids[UNKNOWN_TOKEN], len(ngrams.vocabulary) + oov_model.token_ids[END_TOKEN])


class Decoder:
    """Finds the best token sequence for a line. One decoder can be shared by any number of threads.

    The token ids are those of the n-gram model, followed by those of the character model for out-of-vocabulary (OOV)
    words, if there is one.
    """

    def __init__(
        self, language_model: LanguageModel, graph: SearchGraph, to_scan_order: Callable[[str], str] = str
    ) -> None:
        """`graph` and `to_scan_order` are the result and the argument of `build_search_graph`."""
        ngrams, oov_model = language_model.ngrams, language_model.oov_model
        self.language_model = language_model
        self.graph = graph
        self.token_names = _list_token_names(language_model, to_scan_order)
        self.get_penalties = lru_cache(maxsize=2)(self._compute_penalties)
        self._trie = join_tries(ngrams, oov_model) if oov_model else ngrams.trie
        self._end_token = ngrams.token_ids[END_TOKEN]
        self._oov_boundary_ids = _get_oov_boundary_ids(language_model)
        self._thread_local = threading.local()

    def _compute_penalties(self, settings: SearchSettings) -> np.ndarray:
        """Return each token's penalty, which is subtracted from a path's score in addition to the scaled LM cost."""
        penalties = np.full(len(self.token_names), settings.character_penalty, np.float32)
        if self.language_model.unit == "word":
            penalties[: len(self.language_model.ngrams.vocabulary)] = settings.insertion_penalty
        if self.language_model.oov_model:
            penalties[self._oov_boundary_ids.start] = settings.insertion_penalty + settings.unknown_penalty
            penalties[self._oov_boundary_ids.end] = 0
        penalties[self._end_token] = 0
        return penalties

    def decode_line(
        self,
        emission_scores: EmissionScores,
        settings: SearchSettings,
        *,
        lattice: bool = False,
        lattice_beam: float = DEFAULT_LATTICE_BEAM,
    ) -> Decoding:
        """Search one line and trace the best path back. If no path is complete, return the best partial one.

        If `lattice` is true, also build the lattice of the paths within `lattice_beam` * `lm_scale` of the best.
        """
        trace, word_end_index = self.run_search(emission_scores, settings)
        path_indices = []
        while word_end_index > 0:
            path_indices.append(word_end_index)
            word_end_index = trace["predecessor"][word_end_index]
        path = trace[path_indices[::-1]]
        words = self.ids_to_words(path["token"])
        if not len(path) or path["token"][-1] != self._end_token:
            return Decoding(-np.inf, words, path, None)
        word_lattice = self._build_lattice(trace, path_indices, settings, lattice_beam) if lattice else None
        return Decoding(float(path["score"][-1]), words, path, word_lattice)

    def ids_to_words(self, token_ids: np.ndarray) -> list[str]:
        """Return the texts of `token_ids` in scan order. The characters of an OOV word are joined into one text."""
        return [word for word in self.group_oov_tokens(token_ids).words if word]

    def group_oov_tokens(self, token_ids: np.ndarray) -> TokenGroups:
        """Return the texts as `ids_to_words` does, including empty ones, and the index of each token's text."""
        words: list[str] = []
        word_indices = []
        in_oov_word = False
        for token in token_ids.tolist():
            if token in self._oov_boundary_ids:
                in_oov_word = token == self._oov_boundary_ids.start
                if in_oov_word:
                    words.append("")
            elif in_oov_word:
                words[-1] += self.token_names[token]
            elif token != self._end_token:
                words.append(self.token_names[token])
            word_indices.append(len(words) - (token != self._end_token))
        return TokenGroups(words, word_indices)

    def get_token_type(self, token: int) -> str:
        """Return the type of `token`.

        It is "end" for the end of the line; "open", "letter" or "close" for the start, a character or the end of an
        OOV word; and "token" otherwise.
        """
        oov_start, oov_end = self._oov_boundary_ids
        special_types = {self._end_token: "end", oov_start: "open", oov_end: "close"}
        return special_types.get(token, "token" if token < len(self.language_model.ngrams.vocabulary) else "letter")

    def words_to_ids(self, words: Iterable[str]) -> np.ndarray:
        """Return the token ids of `words`, then the end token. An OOV word is followed by its characters' ids."""
        ngrams, oov_model = self.language_model.ngrams, self.language_model.oov_model
        token_ids = []
        for word in words:
            is_oov = not self.language_model.contains_token(word)
            token_ids.append(ngrams.token_ids[UNKNOWN_TOKEN if is_oov else word])
            if oov_model and is_oov:
                symbol_ids = (
                    oov_model.token_ids.get(symbol, oov_model.token_ids[UNKNOWN_TOKEN])
                    for symbol in (*split_symbols(word), END_TOKEN)
                )
                token_ids += [len(ngrams.vocabulary) + symbol_id for symbol_id in symbol_ids]
        return np.array([*token_ids, self._end_token], np.int32)

    def compute_lm_costs(self, token_ids: np.ndarray) -> np.ndarray:
        """Return the unscaled LM cost of each of `token_ids`, given the tokens before it in the line."""
        lm_costs = np.empty(len(token_ids))
        score_token_sequence(self._trie, self.language_model.ngrams.start_state, token_ids, lm_costs)
        return lm_costs

    def compute_backoff_cost(self, lm_state: int, backoff_state: int) -> float:
        """Return the cost that look-ahead has applied in shortening `lm_state` to `backoff_state`."""
        return float(inspect.unwrap(compute_backoff_cost)(self._trie, lm_state, backoff_state))

    def run_search(self, emission_scores: EmissionScores, settings: SearchSettings) -> SearchResult:
        """Run the beam search in this thread's workspace, and repeat it in a larger one after each overflow."""
        search_input = self._create_search_input(settings)
        workspace = getattr(self._thread_local, "workspace", None)
        if workspace is None:
            workspace = _allocate_workspace(hypothesis_capacity=1 << 14, trace_capacity=1 << 20)
        while True:
            workspace.hash_table[:] = 0
            best_index = beam_search.search_frames(
                search_input, emission_scores, workspace, 0, emission_scores.frame_count
            )
            word_end_count = workspace.search_state[0]["word_end_count"]
            if best_index != beam_search.CAPACITY_EXCEEDED:
                self._thread_local.workspace = workspace
                return SearchResult(workspace.trace[:word_end_count], best_index)
            hypothesis_capacity, trace_capacity = len(workspace.hypotheses), len(workspace.trace)
            if word_end_count == trace_capacity:
                workspace = _allocate_workspace(hypothesis_capacity, 4 * trace_capacity)
            else:
                workspace = _allocate_workspace(2 * hypothesis_capacity, trace_capacity)

    def iterate_snapshots(self, emission_scores: EmissionScores, settings: SearchSettings) -> Iterator[FrameSnapshot]:
        """Run the search one frame at a time, and yield the paths and the cutoff after each frame."""
        self.run_search(emission_scores, settings)  # grows the workspace to the capacity that this line needs
        search_input = self._create_search_input(settings)
        workspace = self._thread_local.workspace
        workspace.hash_table[:] = 0
        for frame in range(emission_scores.frame_count):
            beam_search.search_frames(search_input, emission_scores, workspace, frame, frame)
            search_state = workspace.search_state[0]
            hypotheses = workspace.hypotheses[: search_state["hypothesis_count"]]
            chains = self.graph.chains[hypotheses["chain_id"]]
            lengths = chains["length"].astype(int)
            indices, positions = expand_run_lengths(lengths + 1)  # with the exit cell, which counts as the last state
            cells = workspace.cells[indices, positions]
            columns = {
                "score": cells["score"].astype(float),
                "backpointer": cells["backpointer"],
                "hmm_state": chains["first_state"][indices] + np.minimum(positions, lengths[indices] - 1),
                "is_exit": positions == lengths[indices],
            } | {name: hypotheses[name][indices] for name in ("chain_id", "lm_state", "lookahead_cost")}
            paths = np.asarray(np.rec.fromarrays(list(columns.values()), names=list(columns)))
            cutoff = search_state["cutoff"]
            is_limited = bool(cutoff > search_state["best_score"] - search_input.beam)
            yield FrameSnapshot(paths[np.isfinite(paths["score"])], float(cutoff), is_limited)

    def _create_search_input(self, settings: SearchSettings) -> beam_search.SearchInput:
        beam = settings.beam * settings.lm_scale  # so that one value of `beam` prunes similarly at every scale
        return beam_search.SearchInput(
            graph=self.graph,
            trie=self._trie,
            start_lm_state=self.language_model.ngrams.start_state,
            end_token=self._end_token,
            penalties=self.get_penalties(settings),
            lm_scale=np.float32(settings.lm_scale),
            beam=np.float32(beam),
            word_beam=np.float32(beam * settings.word_beam_share),
            max_active=settings.max_active,
        )

    def _build_lattice(
        self, trace: np.ndarray, best_path_indices: list[int], settings: SearchSettings, lattice_beam: float
    ) -> Lattice:
        lm_scale = float(settings.lm_scale)
        start_lm_state = self.language_model.ngrams.start_state
        penalties = self.get_penalties(settings)
        return build_lattice(
            trace, best_path_indices, self._trie, start_lm_state, lm_scale, penalties, lattice_beam * lm_scale
        )


def _allocate_workspace(hypothesis_capacity: int, trace_capacity: int) -> beam_search.Workspace:
    return beam_search.Workspace(
        hypotheses=np.empty(hypothesis_capacity, beam_search.HYPOTHESIS),
        cells=np.empty((hypothesis_capacity, beam_search.CELLS_PER_HYPOTHESIS), beam_search.CELL),
        hash_table=np.empty(2 * hypothesis_capacity, np.uint32),
        queue=np.empty(2 * hypothesis_capacity, np.uint32),
        trace=np.empty(trace_capacity, beam_search.WORD_END),
        lookahead_cache=create_lookahead_cache(),
        histogram=np.empty(beam_search.HISTOGRAM_BIN_COUNT + 1, int),
        search_state=np.zeros(1, beam_search.SEARCH_STATE),
    )
