"""Choosing the language-model scale, the penalties and the beam on validation lines."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np

from hmmhtr.decoding.confidence import fit_calibration
from hmmhtr.decoding.ctc_rescoring import select_ctc_weight
from hmmhtr.decoding.error_analysis import is_search_error
from hmmhtr.decoding.line_context import CANDIDATE_COUNT
from hmmhtr.decoding.metadata import TuningTrial
from hmmhtr.decoding.nbest import extract_nbest
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.error_rates import ErrorCounts, count_errors
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.hybrid import HybridScorer
from hmmhtr.hmm.model import FrameScorer
from hmmhtr.search.decoder import Decoding
from hmmhtr.settings import HYBRID_SETTINGS, Settings

MAX_TUNING_LINES = 500
PILOT_LINE_COUNT = 50
SUFFICIENT_ERROR_COUNT = 1500  # of characters; it determines the relative precision of a comparison
SUFFICIENT_ACTIVE_TIMES_CER = 160  # with that many hypotheses, pruning adds few errors relative to the model's own
MAX_WEIGHT_ITERATIONS = 5
MAX_BEAM_ITERATIONS = 3
SCALE_STEP = 1.12
PENALTY_STEPS = {"insertion_penalty": 0.4, "character_penalty": 0.15, "unknown_penalty": 0.8}  # times the scale
BEAM_STEP = 1.25
NETWORK_WEIGHT_STEP = 0.2
MAX_OBJECTIVE_RATIO = 1.05  # a language model is tuned only if its initial objective is within this ratio of the best
# The objective's minimum relative decrease: on the pilot lines, for new weights, and for another search.
MIN_PILOT_GAIN, MIN_WEIGHT_GAIN, MIN_SEARCH_GAIN = 0.03, 0.005, 0.01
MIN_BEAM_GAIN = 0.025  # each step of the beam about doubles the time of recognition
MAX_SEARCH_ERROR_RATE = 0.01
SEVERE_SEARCH_ERROR_RATE = 0.25  # above it, a wider beam is accepted even if the error rate does not fall yet

type GridPoint = tuple[int, ...]  # for each tuned weight, its number of steps from the starting value

logger = logging.getLogger(__name__)


class TuningExample(NamedTuple):
    frames: np.ndarray
    reference: str
    scorer: FrameScorer | None = None  # an adapted model or a hybrid's, to use instead of the decoder's


class Trial(NamedTuple):
    """The result of decoding the examples with one decoder."""

    text_decoder: TextDecoder
    errors: ErrorCounts
    search_error_rate: float  # see `is_search_error`
    decodings: list[Decoding]

    @property
    def objective(self) -> float:
        return self.errors.tuning_objective


def subsample_evenly[Item](items: Sequence[Item], limit: int = MAX_TUNING_LINES) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items), min(limit, len(items)), endpoint=False).astype(int)]


def subsample_groups[Item](groups: Sequence[list[Item]]) -> list[list[Item]]:
    """Return whole `groups` that have about MAX_TUNING_LINES items in all."""
    return subsample_evenly(groups, math.ceil(len(groups) * MAX_TUNING_LINES / max(sum(map(len, groups)), 1)))


def compute_search_error_rate(search_error_flags: Sequence[bool | None]) -> float:
    """Return the fraction of true values among those results of `is_search_error` that are not None."""
    return search_error_flags.count(True) / max(len(search_error_flags) - search_error_flags.count(None), 1)


def run_trial(
    text_decoder: TextDecoder, examples: Sequence[TuningExample], executor: Executor, *, lattices: bool = False
) -> Trial:
    decode_example = partial(_decode_example, text_decoder, lattices)
    inputs = text_decoder.settings, text_decoder.optical_model, text_decoder.language_model, examples, lattices
    results = executor.checkpoints.run_checkpointed(
        inputs, lambda: list(executor.map_batched(decode_example, examples, "Validating"))
    )
    decodings, search_errors = zip(*results, strict=True)
    errors = ErrorCounts.sum(
        count_errors(example.reference, text_decoder.tokens_to_text(decoding.tokens))
        for example, decoding in zip(examples, decodings, strict=True)
    )
    return Trial(text_decoder, errors, compute_search_error_rate(search_errors), list(decodings))


def _decode_example(text_decoder: TextDecoder, lattices: bool, example: TuningExample) -> tuple[Decoding, bool | None]:
    scorer = example.scorer or text_decoder.optical_model
    if isinstance(scorer, HybridScorer):
        scorer = replace(scorer, network_weight=text_decoder.settings.network_weight)
    scores = scorer.score_frames(example.frames)
    decoding = text_decoder.decode(scores, lattice=lattices)
    return decoding, is_search_error(text_decoder, scores, decoding.score, example.reference)


def tune_search[Tuned: TextDecoder](
    candidates: Sequence[Tuned],
    examples: Sequence[TuningExample],
    executor: Executor,
    *,
    adapt_examples: Callable[[Tuned], Sequence[TuningExample]] | None = None,
    log_level: int = logging.INFO,
) -> Tuned:
    """Return the best of `candidates`, which differ in their language model, tuned and with calibrated confidences.

    `adapt_examples` returns the examples with their adapted models, given a roughly tuned decoder for the fast passes.
    """
    trial_log: list[TuningTrial] = []
    max_active = candidates[0].settings.max_active
    decoders: Sequence[TextDecoder] = candidates
    pilot_decoder, line_count = decoders[0], len(examples)
    if len(examples) >= 2 * PILOT_LINE_COUNT:
        pilots = [_run_pilot(candidate, examples, executor) for candidate in candidates]
        # A weak model is slow to decode, but its many errors permit fewer hypotheses and fewer lines.
        pilot_decoder, errors, *_ = min(pilots, key=lambda pilot: pilot.errors.cer)
        active_count = min(max_active, int(SUFFICIENT_ACTIVE_TIMES_CER / max(errors.cer, 1e-6)))
        decoders = [pilot.text_decoder.with_settings(max_active=active_count) for pilot in pilots]
        errors_per_line = (errors.character_errors + 1) / PILOT_LINE_COUNT
        line_count = min(line_count, max(int(SUFFICIENT_ERROR_COUNT / errors_per_line), 2 * PILOT_LINE_COUNT))
        logger.log(log_level, "tuning on %d lines, with max_active %d", line_count, active_count)
    if adapt_examples:
        examples = adapt_examples(cast(Tuned, pilot_decoder))
    examples = subsample_evenly(examples, line_count)
    hybrid_scorers = [example.scorer for example in examples if isinstance(example.scorer, HybridScorer)]
    hybrid_names = set(pilot_decoder.settings.tune).intersection(HYBRID_SETTINGS if hybrid_scorers else ())

    def run_logged_trial(text_decoder: TextDecoder) -> Trial:
        trial = run_trial(text_decoder, examples, executor, lattices=True)
        names = *_get_weight_names(text_decoder), "beam", *hybrid_names & {"network_weight"}
        values = {name: getattr(text_decoder.settings, name) for name in names}
        settings = ", ".join(f"{name} {value:.3g}" for name, value in values.items())
        error_rates = f"CER {trial.errors.cer:.2%}, WER {trial.errors.wer:.2%}"
        logger.log(log_level, "tuning %ss, %s: %s", text_decoder.language_model.unit, settings, error_rates)
        trial_log.append(TuningTrial(str(text_decoder.language_model), values, trial.errors.cer, trial.errors.wer))
        return trial

    def tune_weights(trial: Trial) -> Trial:
        """A lattice contains only near-best paths, so repeat decoding and optimization until convergence."""
        for _ in range(MAX_WEIGHT_ITERATIONS):
            weights, gain = _run_coordinate_search(trial, examples, _get_weight_names(trial.text_decoder))
            if gain < MIN_WEIGHT_GAIN:
                break
            if "beam" in trial.text_decoder.settings.tune:
                weights["beam"] = _compute_equivalent_beam(trial.text_decoder.settings, weights)
            next_trial = run_logged_trial(_apply_tuned_values(trial.text_decoder, **weights))
            if next_trial.objective >= trial.objective:
                break
            trial = next_trial
        return trial

    def tune_network_weight(initial_trial: Trial) -> Trial:
        """A lattice has only the sum of both models' scores, so each value needs a search. Neither model is dropped."""
        trial = initial_trial
        for step in (NETWORK_WEIGHT_STEP, -NETWORK_WEIGHT_STEP) if "network_weight" in hybrid_names else ():
            while 0 < (weight := round(trial.text_decoder.settings.network_weight + step, 2)) < 1:
                next_trial = run_logged_trial(_apply_tuned_values(trial.text_decoder, network_weight=weight))
                if next_trial.objective > (1 - MIN_SEARCH_GAIN) * trial.objective:
                    break
                trial = next_trial
            if trial is not initial_trial:
                return tune_weights(trial)
        return trial

    def tune_beam(trial: Trial) -> Trial:
        """Unless transcripts outscore their hypotheses, a wider beam finds only other errors with higher scores."""
        for _ in range(MAX_BEAM_ITERATIONS if "beam" in trial.text_decoder.settings.tune else 0):
            if trial.search_error_rate <= MAX_SEARCH_ERROR_RATE:
                break
            beam = BEAM_STEP * trial.text_decoder.settings.beam
            next_trial = run_logged_trial(_apply_tuned_values(trial.text_decoder, beam=beam))
            has_gain = next_trial.objective <= (1 - MIN_BEAM_GAIN) * trial.objective
            if not has_gain and next_trial.search_error_rate <= SEVERE_SEARCH_ERROR_RATE:
                break
            trial = next_trial
        return trial

    trials = list(map(run_logged_trial, map(_favor_oov_words, decoders)))
    max_objective = MAX_OBJECTIVE_RATIO * min(trial.objective for trial in trials)
    tuned_trials = (tune_weights(trial) for trial in trials if trial.objective <= max_objective)
    best_trial = tune_beam(tune_network_weight(min(tuned_trials, key=lambda trial: trial.objective)))
    text_decoder = best_trial.text_decoder.with_settings(max_active=max_active)
    if "ctc_weight" in hybrid_names:
        nbest_lists = (extract_nbest(text_decoder, decoding, CANDIDATE_COUNT) for decoding in best_trial.decodings)
        lines = zip(hybrid_scorers, nbest_lists, (example.reference for example in examples), strict=True)
        text_decoder = _apply_tuned_values(text_decoder, ctc_weight=select_ctc_weight(text_decoder, lines))
        logger.log(log_level, "tuned ctc_weight %g", text_decoder.settings.ctc_weight)
    calibration = fit_calibration(text_decoder, best_trial.decodings, (example.reference for example in examples))
    return cast(Tuned, text_decoder.with_record(tuning_trials=trial_log, calibration=calibration))


def _run_pilot(text_decoder: TextDecoder, examples: Sequence[TuningExample], executor: Executor) -> Trial:
    """Return a narrow-beam trial on a few of `examples`, with `text_decoder` at a roughly optimal scale.

    A weak optical model may require a much lower scale than a strong one, and is slow to decode with the higher scale.
    """
    examples = subsample_evenly(examples, PILOT_LINE_COUNT)
    for _ in range(MAX_WEIGHT_ITERATIONS):
        trial = run_trial(text_decoder.fast(), examples, executor, lattices=True)
        weights, gain = _run_coordinate_search(trial, examples, ["lm_scale"])
        if gain < MIN_PILOT_GAIN:
            break
        text_decoder = _apply_tuned_values(text_decoder, **weights)
    return trial._replace(text_decoder=text_decoder)


def _favor_oov_words(text_decoder: TextDecoder) -> TextDecoder:
    """Start `character_penalty` one step below 0, so that the first lattices contain out-of-vocabulary words."""
    settings = text_decoder.settings
    if (
        not text_decoder.language_model.oov_model
        or settings.character_penalty
        or "character_penalty" not in settings.tune
    ):
        return text_decoder
    return _apply_tuned_values(text_decoder, character_penalty=-PENALTY_STEPS["character_penalty"] * settings.lm_scale)


def _get_weight_names(text_decoder: TextDecoder) -> list[str]:
    if text_decoder.language_model.oov_model:
        return ["lm_scale", *PENALTY_STEPS]
    return ["lm_scale", "insertion_penalty" if text_decoder.language_model.unit == "word" else "character_penalty"]


def _apply_tuned_values(text_decoder: TextDecoder, **values: float) -> TextDecoder:
    rounded_values = {name: round(value, 2) for name, value in values.items()}
    return text_decoder.with_settings(**rounded_values, tune=text_decoder.settings.tune)


def _run_coordinate_search(
    trial: Trial, examples: Sequence[TuningExample], names: Sequence[str]
) -> tuple[dict[str, float], float]:
    """Return the weights `names` that are optimal on the lattices of `trial`, and the objective's relative decrease."""
    text_decoder, initial_settings = trial.text_decoder, trial.text_decoder.settings
    weight_names: list[str] = [name for name in names if name in initial_settings.tune]

    def compute_weights(point: GridPoint) -> dict[str, float]:
        step_counts = dict(zip(weight_names, point, strict=True))
        scale = float(np.clip(initial_settings.lm_scale * SCALE_STEP ** step_counts.pop("lm_scale", 0), 0.1, 500))
        penalties = {
            name: scale * (getattr(initial_settings, name) / initial_settings.lm_scale + count * PENALTY_STEPS[name])
            for name, count in step_counts.items()
        }
        return {"lm_scale": scale, **penalties}

    @cache
    def count_path_errors(line_index: int, token_ids: bytes) -> ErrorCounts:
        words = text_decoder.decoder.ids_to_words(np.frombuffer(token_ids, np.int32))
        return count_errors(examples[line_index].reference, text_decoder.tokens_to_text(words))

    @cache
    def compute_objective(point: GridPoint) -> float:
        candidate = _apply_tuned_values(text_decoder, **compute_weights(point))
        scale, penalties = candidate.settings.lm_scale, candidate.token_penalties
        paths = (
            decoding.lattice.find_best_tokens(scale, penalties) if decoding.lattice else decoding.path["token"]
            for decoding in trial.decodings
        )
        return ErrorCounts.sum(
            count_path_errors(index, path.tobytes()) for index, path in enumerate(paths)
        ).tuning_objective

    def compute_smoothed_objective(point: GridPoint) -> float:
        """Error counts are noisy, and an isolated minimum would not generalize to new lines."""
        return sum(map(compute_objective, _iter_neighborhood(point, (-1, 1))))

    point = origin = (0,) * len(weight_names)
    while (
        best_point := min(_iter_neighborhood(point, (-1, 1, -2, 2, -4, 4)), key=compute_smoothed_objective)
    ) != point:
        point = best_point
    return compute_weights(point), 1 - compute_smoothed_objective(point) / compute_smoothed_objective(origin)


def _iter_neighborhood(point: GridPoint, offsets: Sequence[int]) -> Iterator[GridPoint]:
    """Yield `point`, and the points at each of `offsets` from it along each axis."""
    yield point
    for axis in range(len(point)):
        yield from ((*point[:axis], point[axis] + offset, *point[axis + 1 :]) for offset in offsets)


def _compute_equivalent_beam(initial_settings: Settings, weights: dict[str, float]) -> float:
    """Return a beam that prunes no more under `weights`: its unit is the scale, and a higher penalty narrows it."""
    penalty_increases = [
        weights[name] - getattr(initial_settings, name)
        for name in weights.keys() & {"insertion_penalty", "character_penalty"}
    ]
    return max(
        (initial_settings.beam * initial_settings.lm_scale + max([0, *penalty_increases])) / weights["lm_scale"],
        initial_settings.beam,
    )
