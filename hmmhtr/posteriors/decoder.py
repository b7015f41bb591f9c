"""From a network's output matrices to readings, with the search and the tuning that the HMM uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from hmmhtr.common.files import PathLike
from hmmhtr.data.bidi import detect_marks_follow_base, is_right_to_left, to_logical_order, to_scan_order
from hmmhtr.data.lines import Corpus, Line
from hmmhtr.data.paragraphs import find_paragraphs
from hmmhtr.data.results import Reading
from hmmhtr.data.text import normalize_text
from hmmhtr.decoding.closed_list import build_list_decoder, rank_scores
from hmmhtr.decoding.metadata import TrainingMetadata
from hmmhtr.decoding.nbest import NbestEntry, extract_nbest
from hmmhtr.decoding.rescoring import Rescorer
from hmmhtr.decoding.second_pass import RescoringExample, rescore_nbest_lists, tune_rescoring
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.decoding.tuning import TuningExample, subsample_evenly, subsample_groups, tune_search
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.evaluation.pairing import ReferenceIndex
from hmmhtr.evaluation.protocol import hash_transcripts
from hmmhtr.execution.executor import Executor
from hmmhtr.formats.matrix_archives import read_matrices
from hmmhtr.hmm.ctc import CtcModel
from hmmhtr.hmm.model import EmissionModel, HybridModel
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.posteriors.normalization import (
    ScoreMatrices,
    ScoreType,
    check_blank,
    get_column_count,
    to_log_probabilities,
    to_scaled_likelihoods,
)
from hmmhtr.posteriors.symbol_table import map_columns, read_symbols
from hmmhtr.settings import Settings

# Initial values for tuning. A network's scores are calibrated, whereas a GMM's overlapping frames inflate its scores.
INITIAL_CTC_SETTINGS = {"lm_scale": 0.8, "beam": 15.0, "max_active": 4000}
INITIAL_HYBRID_SETTINGS = {"lm_scale": 6.0, "beam": 13.0, "max_active": 4000}
INITIAL_PENALTIES = dict.fromkeys(("insertion_penalty", "character_penalty", "unknown_penalty", "rescore_penalty"), 0.0)


@dataclass(frozen=True)
class NetworkOutputs:
    model: EmissionModel
    scores: ScoreMatrices  # with the frames in scan order
    is_right_to_left: bool = False
    marks_follow_base: bool = False  # see `data.bidi`

    @classmethod
    def from_ctc_file(
        cls,
        path: PathLike,
        symbols_path: PathLike,
        *,
        blank: str | None = None,
        space: str | None = None,
        score_type: ScoreType | None = None,
        frames_from: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        matrices = read_matrices(path)
        model = CtcModel.from_symbols(
            map_columns(read_symbols(symbols_path, encoding), get_column_count(matrices), blank, space)
        )
        scores = to_log_probabilities(matrices, score_type)
        check_blank(model, scores)
        is_rtl = is_right_to_left(filter(None, model.symbols))
        if is_rtl and frames_from is None:
            raise InputError(
                "this script runs from right to left. State where the frames start: --frames-from left or right."
            )
        if frames_from == ("left" if is_rtl else "right"):
            scores = {line_id: matrix[::-1] for line_id, matrix in scores.items()}
        marks_follow_base = is_rtl and detect_marks_follow_base(map(model.decode_best_path, scores.values()))
        # Without evidence, frames from the left are assumed to be kraken's, and frames from the right hmmhtr's.
        return cls(model, scores, is_rtl, frames_from == "left" if marks_follow_base is None else marks_follow_base)

    @classmethod
    def from_hybrid_file(
        cls, path: PathLike, model: EmissionModel, priors_path: PathLike | None, *, score_type: ScoreType | None = None
    ) -> Self:
        scores = to_scaled_likelihoods(read_matrices(path), model.topology.emission_count, score_type, priors_path)
        return cls(HybridModel(model.alphabet, model.topology), scores)

    def get_initial_settings(self, settings: Settings) -> Settings:
        """Return `settings` with the initial weights for these outputs, except where the user has fixed one."""
        initial_values = (
            INITIAL_CTC_SETTINGS if isinstance(self.model, CtcModel) else INITIAL_HYBRID_SETTINGS
        ) | INITIAL_PENALTIES
        settings = replace(settings, direction="rtl") if self.is_right_to_left else settings
        preset = Settings.from_preset(settings.preset)
        unfixed_names = [
            name for name in initial_values if name in settings.tune or getattr(settings, name) == getattr(preset, name)
        ]
        return settings.with_changes({name: initial_values[name] for name in unfixed_names} | {"tune": settings.tune})

    def decode_best_paths(self, settings: Settings) -> list[Reading]:
        """Return greedy CTC decodings, without a language model."""
        if not isinstance(self.model, CtcModel):
            raise InputError("only CTC outputs have a best path of symbols. A hybrid's require the search.")
        readings = []
        for line_id, matrix in self.scores.items():
            text = self.model.decode_best_path(matrix)
            if settings.direction == "rtl":
                text = to_logical_order(" ".join(text.split()), marks_follow_base=self.marks_follow_base)
            readings.append(Reading(line_id, normalize_text(text)))
        return readings

    def create_decoders(
        self, settings: Settings, language_models: Iterable[LanguageModel], record: TrainingMetadata
    ) -> list[TextDecoder]:
        """Return a decoder for each usable model. A character model cannot produce "é" from "e" and an accent."""
        encode_word = self.model.alphabet.encode_word
        usable_models = [
            model
            for model in language_models
            if model.unit == "word" or all(len(encode_word(token)) <= 1 for token in model.lexicon)
        ]
        if not usable_models:
            raise InputError("this network outputs accents apart from their letters. Use a language model of words.")
        return [TextDecoder(settings, self.model, model, record, self.marks_follow_base) for model in usable_models]

    def pair_lines(self, lines: Sequence[Line]) -> dict[str, Line]:
        """Return those of `lines` that have one matrix, by the id of that matrix."""
        line_ids = list(self.scores)
        pairing = ReferenceIndex(lines).pair_hypotheses([Line(line_id, text=line_id) for line_id in line_ids])
        return {
            line_ids[pairing[index][0]]: line for index, line in enumerate(lines) if len(pairing.get(index, ())) == 1
        }

    def rank_entries(
        self, lines: Sequence[Line], entries: Iterable[str], top: int, executor: Executor
    ) -> list[Reading]:
        """Return a reading for each of `lines`, whose `alternatives` are the `top` best of `entries`."""
        matrices = {line: self.scores[line_id] for line_id, line in self.pair_lines(lines).items()}
        if missing_ids := [line.id for line in lines if line not in matrices]:
            raise InputError(
                f"{len(missing_ids)} lines have no scores: {format_truncated_list(missing_ids)}. "
                f"The scores' ids look like '{min(self.scores)}'."
            )
        model, settings = self.model, self.get_initial_settings(Settings())
        assert isinstance(model, CtcModel)
        scan_order = partial(to_scan_order, marks_follow_base=self.marks_follow_base) if self.is_right_to_left else str
        decoder = build_list_decoder(self.model, entries, scan_order)

        def rank_line(line: Line) -> Reading:
            if not len(matrices[line]):
                return Reading(line.id)
            return rank_scores(decoder, line.id, model.score_frames(matrices[line], append_space=True), settings, top)

        return list(executor.map(rank_line, lines, "Ranking"))

    def tune_decoders(
        self,
        candidates: Sequence[TextDecoder],
        references: Corpus,
        executor: Executor,
        rescorer: Rescorer | None = None,
    ) -> TextDecoder:
        lines = references.select_transcribed(candidates[0].settings)
        transcripts = {
            line_id: line.text or "" for line_id, line in self.pair_lines(lines).items() if len(self.scores[line_id])
        }
        if not transcripts:
            raise InputError(f"no transcribed validation line has scores, whose ids look like '{min(self.scores)}'.")
        examples = [
            TuningExample(self.scores[line_id], text) for line_id, text in subsample_evenly([*transcripts.items()])
        ]
        text_decoder = tune_search(candidates, examples, executor)
        if rescorer:

            def build_examples(paragraph: list[str]) -> list[RescoringExample]:
                nbest_lists = self._extract_nbest_lists(text_decoder, rescorer, paragraph)
                return list(map(RescoringExample, nbest_lists, map(transcripts.__getitem__, paragraph), strict=True))

            paragraphs = subsample_groups(_group_line_ids([*transcripts], text_decoder.settings))
            paragraph_examples = list(executor.map(build_examples, paragraphs, "Decoding"))
            text_decoder = tune_rescoring(text_decoder, rescorer, paragraph_examples, executor)
        return text_decoder.with_record(tuning_digest=hash_transcripts(line.text for line in references))

    def decode_lines(
        self, text_decoder: TextDecoder, executor: Executor, rescorer: Rescorer | None = None
    ) -> list[Reading]:
        def decode_line(line_id: str) -> Reading:
            decoding = text_decoder.decode(text_decoder.optical_model.score_frames(self.scores[line_id]))
            return Reading(line_id, text_decoder.tokens_to_text(decoding.tokens))

        if rescorer is None:
            return list(executor.map(decode_line, self.scores, "Decoding"))

        def rescore_paragraph(paragraph: list[str]) -> dict[str, str]:
            nbest_lists = self._extract_nbest_lists(text_decoder, rescorer, paragraph)
            reranked_lists = zip(paragraph, rescore_nbest_lists(text_decoder, rescorer, nbest_lists), strict=True)
            return {line_id: entries[0].text if entries else "" for line_id, entries in reranked_lists}

        results = executor.map(rescore_paragraph, _group_line_ids([*self.scores], text_decoder.settings), "Decoding")
        texts = {line_id: text for result in results for line_id, text in result.items()}
        return [Reading(line_id, texts[line_id]) for line_id in self.scores]

    def _extract_nbest_lists(
        self, text_decoder: TextDecoder, rescorer: Rescorer, line_ids: Sequence[str]
    ) -> list[list[NbestEntry]]:
        scores = (text_decoder.optical_model.score_frames(self.scores[line_id]) for line_id in line_ids)
        decodings = (text_decoder.decode(line_scores, lattice=True) for line_scores in scores)
        return [extract_nbest(text_decoder, decoding, rescorer.max_candidate_count) for decoding in decodings]


def _group_line_ids(line_ids: Sequence[str], settings: Settings) -> list[list[str]]:
    """Return the sequences of lines that are each other's context in rescoring."""
    if not settings.line_context:
        return [[line_id] for line_id in line_ids]
    return [[line_ids[index] for index in paragraph] for paragraph in find_paragraphs(list(map(Line, line_ids)))]
