"""The invariants that a model must satisfy before it is passed to a kernel, since kernels have no bounds checks."""

from collections.abc import Iterator

import numpy as np

from hmmhtr.decoding.metadata import TrainingMetadata
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.hmm.alphabet import NO_MODEL, WHITESPACE
from hmmhtr.hmm.hybrid import NetworkWeights
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import (
    ENTER_MARGIN,
    ENTER_WHITESPACE,
    EPSILON_TRANSITION,
    FIXED_ROW_COUNT,
    NEXT,
    TRANSITION_COUNT,
)
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import SPECIAL_TOKENS, NgramModel
from hmmhtr.lm.tokenization import SPACE
from hmmhtr.lm.trie import is_valid_trie
from hmmhtr.recognition.system import RecognitionSystem

MAX_MAGNITUDE = 1e6
MAX_STATE_COUNT = 1000  # of one character

# Each check is a key of the model file and whether it is valid. A check runs only if the earlier ones have passed.
type Checks = Iterator[tuple[str, object]]


def find_invalid_field(system: RecognitionSystem) -> str | None:
    """Return the file key of the first invalid part of `system`, or None if all are valid."""
    model = system.optical_model
    if system.network and not are_valid_weights(system.network.weights):
        return "network"
    check_groups = (
        _check_topology(model),
        _check_mixtures(model, system.front_end),
        _check_language_model(system.language_model),
        _check_plot_data(system.record, model),
    )
    return next((key for checks in check_groups for key, is_valid in checks if not is_valid), None)


def are_valid_weights(weights: NetworkWeights) -> bool:
    """Return whether a network has weights, all of them finite. Only the network knows their names and shapes."""
    return bool(weights) and all(
        array.dtype == np.float32 and _is_valid_array(array, "f", array.shape, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        for array in weights.values()
    )


def _is_valid_array(
    array: np.ndarray, dtype_kind: str, shape: tuple[int | None, ...], min_value: float, max_value: float
) -> bool:
    """Return whether `array` has `dtype_kind`, `shape` (None is any size but 0) and values within the bounds."""
    if array.dtype.kind != dtype_kind or array.ndim != len(shape) or not array.size:
        return False
    has_precision = dtype_kind == "u" or array.itemsize >= 4
    has_shape = all(expected in (None, size) for expected, size in zip(shape, array.shape, strict=True))
    return bool(has_precision and has_shape and min_value <= array.min() and array.max() <= max_value)


def _check_topology(model: OpticalModel) -> Checks:
    alphabet, topology, character_count = model.alphabet, model.topology, len(model.alphabet)
    has_valid_ids = all(
        WHITESPACE < index < character_count or index == NO_MODEL for index in alphabet.model_ids.values()
    )
    yield "alphabet", all(alphabet.model_names) and has_valid_ids
    state_counts = topology.state_counts
    left_context_counts = topology.left_context_state_counts
    transitions = topology.transitions
    yield (
        "topology.lengths",
        character_count > 1 and _is_valid_array(state_counts, "i", (character_count,), 1, MAX_STATE_COUNT),
    )
    yield "topology.leading", _is_valid_array(left_context_counts, "i", (character_count,), 1, MAX_STATE_COUNT)
    yield "topology.leading", (left_context_counts <= state_counts).all()
    yield "topology.moves", _is_valid_array(transitions, "f", (None, TRANSITION_COUNT), 0, 1)
    yield "topology.moves", len(transitions) > FIXED_ROW_COUNT and transitions[FIXED_ROW_COUNT:, NEXT].all()
    yield "topology.moves", transitions.flat[[ENTER_MARGIN, ENTER_WHITESPACE, EPSILON_TRANSITION]].all()
    tying_shape = state_counts.sum(), 1 if topology.emission_ids.shape[1:] == (1,) else character_count
    yield "topology.tying", _is_valid_array(topology.emission_ids, "i", tying_shape, 0, topology.emission_count - 1)


def _check_mixtures(model: OpticalModel, front_end: FrontEnd) -> Checks:
    mixtures, projection, dimension = model.mixtures, front_end.projection, front_end.spliced_dimension
    if projection:
        yield "projection.mean", _is_valid_array(projection.mean, "f", (dimension,), -MAX_MAGNITUDE, MAX_MAGNITUDE)
        yield (
            "projection.matrix",
            _is_valid_array(projection.matrix, "f", (dimension, None), -MAX_MAGNITUDE, MAX_MAGNITUDE),
        )
        dimension = projection.matrix.shape[1]
    yield "mixtures.weights", _is_valid_array(mixtures.weights, "f", (None,), 1e-100, 1.001)
    component_count, offsets = len(mixtures.weights), mixtures.offsets
    yield "mixtures.first", _is_valid_array(offsets, "i", (model.topology.emission_count + 1,), 0, component_count)
    yield "mixtures.first", offsets[0] == 0 and offsets[-1] == component_count and mixtures.component_counts.min() > 0
    shape = component_count, dimension
    yield "mixtures.means", _is_valid_array(mixtures.means, "f", shape, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    yield "mixtures.variances", _is_valid_array(mixtures.variances, "f", shape, MAX_MAGNITUDE**-3, MAX_MAGNITUDE**2)


def _check_language_model(model: LanguageModel) -> Checks:
    yield from _check_ngrams("ngrams", model.ngrams)
    yield "vocabulary", model.lexicon and (model.unit == "word" or SPACE in model.ngrams.token_ids)
    if model.oov_model:
        yield "speller", model.unit == "word"
        yield from _check_ngrams("speller", model.oov_model)


def _check_ngrams(key: str, model: NgramModel) -> Checks:
    token_ids = model.token_ids
    yield (
        "vocabulary",
        len(token_ids) == len(model.vocabulary) and token_ids.keys() >= SPECIAL_TOKENS and "" not in token_ids,
    )
    for name, array in model.trie._asdict().items():
        dtype = np.float32 if name in ("cost", "backoff") else np.int32
        yield (
            f"{key}.{name}",
            array.dtype == dtype and array.shape == (model.trie.token.size + (name == "first_child"),),
        )
    yield key, is_valid_trie(model.trie, len(model.vocabulary))


def _check_plot_data(metadata: TrainingMetadata, model: OpticalModel) -> Checks:
    if summaries := metadata.state_summaries:
        yield "pictures.columns", _is_valid_array(summaries.mean_columns, "u", (None, None), 0, 255)
        yield "pictures.columns", len(summaries.mean_columns) <= model.topology.state_counts.sum()
        yield (
            "pictures.durations",
            _is_valid_array(summaries.durations, "f", (len(summaries.mean_columns),), 0, MAX_MAGNITUDE),
        )
    if example := metadata.example_alignment:
        yield "pictures.ink", _is_valid_array(example.ink, "u", (None, None), 0, 255)
        yield "pictures.characters", _is_valid_array(example.characters, "i", (None,), 0, len(model.alphabet) - 1)
        yield (
            "pictures.posteriors",
            _is_valid_array(example.posteriors, "u", (None, len(example.characters), None), 0, 255),
        )
        yield "pictures.posteriors", len(example.posteriors) > 3
