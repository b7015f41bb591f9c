"""The intermediate results of recognizing one line, for the page of `explain`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmhtr.data.identifiers import list_input_ids
from hmmhtr.data.lines import Corpus
from hmmhtr.data.text import normalize_text
from hmmhtr.decoding.error_analysis import ErrorDiagnosis, diagnose_error
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.lm.ngrams import NgramLookup
from hmmhtr.recognition.batch import partition_independently
from hmmhtr.recognition.line_groups import find_context_groups
from hmmhtr.recognition.line_recognition import RecognitionOptions, recognize_text_lines
from hmmhtr.recognition.preprocessing import PreprocessedLine, preprocess_lines
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.recognition.writer_adaptation import adapt_to_writers, group_by_writer
from hmmhtr.search.decoder import Decoding
from hmmhtr.search.lattice import Lattice
from hmmhtr.search.lattice_paths import prune_lattice
from hmmhtr.settings import Settings

LATTICE_BEAM = 16.0  # wide, because the page rescores with weights that differ widely from the search's
MAX_LINK_COUNT = 30_000


class LmQueries(NamedTuple):
    pairs: np.ndarray  # (queries, 2) the distinct pairs of language-model state and token on the lattice's links
    query_of_link: np.ndarray  # (links,)


@dataclass(frozen=True, eq=False)
class LineExplanation:
    system: RecognitionSystem
    preprocessed: PreprocessedLine
    scores: EmissionScores
    decoding: Decoding
    lattice: Lattice | None  # None if the beam has pruned every complete path
    transcript: str | None
    text: str  # as `recognize` outputs it

    @property
    def search_text(self) -> str:
        """The text of the best path. Context across lines, or a hybrid's CTC layer, can prefer another."""
        return self.system.tokens_to_text(self.decoding.tokens)

    @cached_property
    def verdict(self) -> ErrorDiagnosis | None:
        if not self.transcript:
            return None
        diagnosis = diagnose_error(self.system, self.scores, self.decoding, self.transcript)
        if self.transcript in (self.text, self.search_text):
            return diagnosis._replace(cause="read right" if self.text == self.transcript else "reranking")
        return diagnosis

    @property
    def orders(self) -> list[int]:
        """The n-gram orders that the page offers. 0 is no language model."""
        full_order = self.system.language_model.ngrams.order
        return sorted({*range(min(full_order, 3) + 1), full_order})

    @property
    def penalty_name(self) -> str:
        return "insertion_penalty" if self.system.language_model.unit == "word" else "character_penalty"

    @cached_property
    def lm_queries(self) -> LmQueries:
        assert self.lattice
        links = self.lattice.links
        pairs = np.column_stack([self.lattice.lm_states[links["source"]], links["token"]])
        distinct_pairs, query_of_link = np.unique(pairs, axis=0, return_inverse=True)
        return LmQueries(distinct_pairs, query_of_link.ravel())

    @cached_property
    def lm_lookups(self) -> list[list[NgramLookup]]:
        """For each query, its lookup at each of `orders`. The model of out-of-vocabulary words keeps its order."""
        assert self.lattice
        ngrams, queries = self.system.language_model.ngrams, self.lm_queries
        full_costs = np.zeros(len(queries.pairs))
        full_costs[queries.query_of_link] = self.lattice.links["cost"]
        return [
            ngrams.look_up_token(state, token, self.orders)
            if token < len(ngrams.vocabulary)
            else [NgramLookup(cost, 0, -1)] * len(self.orders)
            for (state, token), cost in zip(queries.pairs.tolist(), full_costs.tolist(), strict=True)
        ]

    def get_settings(self, scale: float, penalty: float) -> Settings:
        return self.system.settings.with_changes({"lm_scale": scale, self.penalty_name: penalty})

    def rescore(self, *, scale: float, penalty: float, order: int | None = None) -> str:
        """Return the best text in the lattice under other weights, as the page's sliders do."""
        if order not in (*self.orders, None):
            raise InputError(f"order must be one of {self.orders}.")
        if self.lattice is None:
            raise InputError("the beam has pruned every complete path, so there is no lattice. Widen it.")
        order_index = -1 if order is None else self.orders.index(order)
        links, decoder = self.lattice.links.copy(), self.system.decoder
        links["cost"] = np.array([lookups[order_index].cost for lookups in self.lm_lookups])[
            self.lm_queries.query_of_link
        ]
        token_ids = self.lattice._replace(links=links).find_best_tokens(
            scale, decoder.get_penalties(self.get_settings(scale, penalty))
        )
        return self.system.tokens_to_text(decoder.ids_to_words(token_ids))


def explain_line(
    system: RecognitionSystem,
    lines: Sequence[PreprocessedLine],
    line_index: int,
    transcript: str | None,
    executor: Executor,
) -> LineExplanation:
    """Explain one of `lines`, as it is recognized among them: with their writer adaptation, and in their context."""
    preprocessed, line = lines[line_index], lines[line_index].line
    if preprocessed.normalized is None:
        raise InputError(f"{line.id}: {preprocessed.unusable_reason}.")
    paragraph = next(group for group in find_context_groups(lines, system.settings) if line_index in group)
    groups = [group for group in group_by_writer(system, lines) if not set(paragraph).isdisjoint(group)]
    models = adapt_to_writers(system, lines, executor, groups)
    paragraph_lines, paragraph_models = [lines[index] for index in paragraph], [models[index] for index in paragraph]
    readings = recognize_text_lines(system, paragraph_lines, paragraph_models, RecognitionOptions(False), executor)

    scores = models[line_index].score_frames(system.compute_frames(preprocessed))
    decoding = system.decode(scores, lattice=True, lattice_beam=LATTICE_BEAM)
    system, lattice = system.with_wider_beam(decoding.beam_factor), decoding.lattice
    lattice = lattice and prune_lattice(lattice, system.settings.lm_scale, system.token_penalties, MAX_LINK_COUNT)
    reference = system.settings.apply_replacements(normalize_text(transcript or line.text or "")) or None
    text = readings[paragraph.index(line_index)].text
    return LineExplanation(system, preprocessed, scores, decoding, lattice, reference, text)


def explain_corpus_line(
    system: RecognitionSystem, corpus: Corpus, line_id: str | None, transcript: str | None, executor: Executor
) -> LineExplanation:
    """Explain the line `line_id`, or else the first, as `recognize` reads it in `corpus`."""
    line_id = normalize_text(line_id or corpus[0].id)
    parent = next((line for input_id in list_input_ids(line_id) for line in corpus if line.id == input_id), None)
    if parent is None:
        raise InputError(
            f"there is no line {line_id}. The ids are {format_truncated_list(line.id for line in corpus)}."
        )
    parent_index = corpus.lines.index(parent)
    group = next(group for group in partition_independently(corpus, system.settings) if parent_index in group)
    if not parent.writer_key and system.preprocess(parent).detected_lines:  # a page depends on no other input
        group = [parent_index]
    inputs = preprocess_lines([corpus[index] for index in group], system.settings, executor)
    selected_lines = next(item for item in inputs if item.line is parent).text_lines
    if line_id != parent.id and not (
        selected_lines := tuple(item for item in selected_lines if item.line.id == line_id)
    ):
        raise InputError(f"there is no line {line_id} among those that were detected on {parent.id}.")
    lines = [line for item in inputs for line in item.text_lines]
    line_index = next(index for index, line in enumerate(lines) if line is selected_lines[0])
    return explain_line(system, lines, line_index, transcript, executor)
