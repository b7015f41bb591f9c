"""The model file: safetensors arrays, one of which is a JSON document. docs/models.md describes the layout."""

import json
from dataclasses import asdict, replace
from functools import partial

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from xxhash import xxh3_128

from hmmhtr import __version__
from hmmhtr.common.files import PathLike, open_atomic, remove_stale_temp_files, require_path
from hmmhtr.decoding.metadata import ExampleAlignment, StateSummaries
from hmmhtr.errors import InputError
from hmmhtr.execution.cache import load_or_compute_entry
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.features.projection import Projection
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.gmm import Mixtures
from hmmhtr.hmm.hybrid import NetworkReader
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.hmm.topology import Topology
from hmmhtr.lm.compact_trie import CompactTrie
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import SPECIAL_TOKENS, NgramModel
from hmmhtr.lm.tokenization import SpacingRules
from hmmhtr.lm.trie import NgramTrie
from hmmhtr.recognition.model_document import AlphabetDocument, ModelDocument, RecordDocument
from hmmhtr.recognition.model_validation import are_valid_weights, find_invalid_field
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import SECOND_PASS_SETTINGS, Settings

FORMAT_VERSION = 3
MAX_UNCACHED_NGRAM_COUNT = 500_000  # a larger trie is read from the cache faster than it is expanded

# For each type: its arrays' file keys, which never change, and the corresponding field names.
ARRAY_KEYS: dict[type, dict[str, str]] = {
    Topology: {
        "lengths": "state_counts",
        "leading": "left_context_state_counts",
        "tying": "emission_ids",
        "moves": "transitions",
    },
    Mixtures: {"first": "offsets", "weights": "weights", "means": "means", "variances": "variances"},
    Projection: {"mean": "mean", "matrix": "matrix"},
    NgramTrie: {name: name for name in ("first_child", "token", "cost", "backoff", "suffix", "state")},  # formats 1, 2
    CompactTrie: {name: name for name in ("child_counts", "token", "cost", "backoff")},
    StateSummaries: {"columns": "mean_columns", "durations": "durations"},
    ExampleAlignment: {"ink": "ink", "characters": "characters", "posteriors": "posteriors"},  # only in format 1
}
NETWORK_PREFIX = "network."  # precedes the name of each of a hybrid's weights
_DTYPES = {"U8": "u1", "U16": "<u2", "U32": "<u4", "I32": "<i4", "I64": "<i8", "F32": "<f4", "F64": "<f8"}


def save_model(path: PathLike, system: RecognitionSystem) -> None:
    if invalid_key := find_invalid_field(system):
        raise ArithmeticError(f"{invalid_key} holds an invalid value, so the model was not saved")
    optical_model = system.optical_model
    language_model = system.language_model
    oov_model = system.language_model.oov_model
    groups = {
        "topology": optical_model.topology,
        "mixtures": optical_model.mixtures,
        "projection": system.front_end.projection,
        "ngrams": CompactTrie.from_trie(language_model.ngrams.trie),
        "speller": oov_model and CompactTrie.from_trie(oov_model.trie),
        "pictures": system.record.state_summaries,
    }
    arrays = {
        f"{prefix}.{key}": np.ascontiguousarray(getattr(group, field_name))
        for prefix, group in groups.items()
        if group is not None
        for key, field_name in ARRAY_KEYS[type(group)].items()
    }
    if system.network:
        arrays |= {NETWORK_PREFIX + name: array for name, array in system.network.weights.items()}
    document = ModelDocument(
        settings=asdict(system.settings),
        alphabet=AlphabetDocument(optical_model.alphabet.model_names, optical_model.alphabet.model_ids),
        unit=language_model.unit,
        vocabulary=language_model.ngrams.vocabulary,
        unread=sorted(set(language_model.ngrams.vocabulary) - set(language_model.lexicon)),
        attach=(sorted(language_model.spacing.attach_left), sorted(language_model.spacing.attach_right)),
        speller=oov_model.vocabulary if oov_model else None,
        record=RecordDocument.from_metadata(system.record),
        written_by=__version__,
    )
    arrays["document"] = np.frombuffer(json.dumps(msgspec.to_builtins(document)).encode(), np.uint8)
    write_arrays(path, arrays)


def write_arrays(path: PathLike, arrays: dict[str, np.ndarray]) -> None:
    arrays = arrays | {"checksum": np.frombuffer(_compute_checksum(arrays), np.uint8)}
    with open_atomic(path) as file:
        file.write(safetensors.numpy.save(arrays, {"hmmhtr": str(FORMAT_VERSION)}))
    remove_stale_temp_files(path)


def read_format_version(path: PathLike) -> str | None:
    """Return the format version of the model file `path`, or None if it is not one."""
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("hmmhtr")
    except SafetensorError, OSError:
        return None


def load_model(path: PathLike, read_network: NetworkReader) -> RecognitionSystem:
    """Return the system in the file `path`. `read_network` is called only for a hybrid."""

    def create_error(reason: str) -> InputError:
        return InputError(f"{path} is not an hmmhtr model, or is damaged: {reason}. Copy it or train it again.")

    version = read_format_version(require_path(path))
    if version is None:
        raise create_error("it has no header, or not the size that its header states")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{path} has format version {version!r}, and this hmmhtr reads versions up to {FORMAT_VERSION}. "
            "Upgrade hmmhtr, unless the file is damaged."
        )
    try:
        arrays = _read_arrays(path)
    except KeyError, ValueError:
        raise create_error("it holds an unknown data type") from None
    if "checksum" not in arrays or arrays["checksum"].tobytes() != _compute_checksum(arrays):
        raise create_error("its checksum does not match")
    try:
        system = _create_system(msgspec.convert(json.loads(arrays["document"].tobytes()), ModelDocument), arrays)
        invalid_key = find_invalid_field(system)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise create_error(f"a field is missing or malformed ({error})") from None
    if invalid_key:
        raise create_error(f"{invalid_key} holds an invalid value")
    weights = {key.removeprefix(NETWORK_PREFIX): arrays[key] for key in arrays if key.startswith(NETWORK_PREFIX)}
    if not (weights or system.settings.network):
        return system
    is_valid = system.settings.network and are_valid_weights(weights)
    if not (is_valid and (network := read_network(weights, system.optical_model))):
        raise create_error("its network's weights are incomplete or invalid")
    return replace(system, network=network)


def _compute_checksum(arrays: dict[str, np.ndarray]) -> bytes:
    digest = xxh3_128()
    for name in sorted(arrays.keys() - {"checksum"}):
        digest.update(json.dumps([name, arrays[name].dtype.str, arrays[name].shape]).encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.digest()


def _read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    """Return the arrays as views of one buffer, which is several times faster than the library's copy of each."""
    content = np.fromfile(path, np.uint8)
    header, data = np.split(content[8:], content[:8].view("<i8"))
    return {
        name: np.require(
            data[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"]), None, "A"
        )
        for name, entry in json.loads(header.tobytes()).items()
        if name != "__metadata__"
    }


def _expand_trie(compact_trie: CompactTrie, vocabulary_size: int) -> NgramTrie | None:
    expand = partial(compact_trie.expand, vocabulary_size)
    if compact_trie.token.size <= MAX_UNCACHED_NGRAM_COUNT:
        return expand()
    return load_or_compute_entry(hash_values("trie", compact_trie, vocabulary_size), expand)


def _create_system(document: ModelDocument, arrays: dict[str, np.ndarray]) -> RecognitionSystem:
    def create_group[Group](group_type: type[Group], prefix: str) -> Group:
        return group_type(**{name: arrays[f"{prefix}.{key}"] for key, name in ARRAY_KEYS[group_type].items()})

    def create_ngrams(vocabulary: list[str], prefix: str) -> NgramModel:
        if f"{prefix}.child_counts" not in arrays:
            return NgramModel(vocabulary, create_group(NgramTrie, prefix))
        if not (trie := _expand_trie(create_group(CompactTrie, prefix), len(vocabulary))):
            raise ValueError(f"{prefix} holds an invalid value")
        return NgramModel(vocabulary, trie)

    settings = Settings().with_changes(document.settings)
    if "rescore_scale" not in document.settings and settings.tune:  # an earlier release had not yet tuned these
        settings = replace(settings, tune=(*settings.tune, *SECOND_PASS_SETTINGS))
    alphabet = Alphabet(document.alphabet.names, document.alphabet.models)
    excluded_tokens = SPECIAL_TOKENS.union(document.unread)
    language_model = LanguageModel(
        create_ngrams(document.vocabulary, "ngrams"),
        document.unit,
        [token for token in document.vocabulary if token not in excluded_tokens],
        SpacingRules(*map(frozenset, document.attach)),
        create_ngrams(document.speller, "speller") if document.speller else None,
    )
    metadata = replace(
        document.record.to_metadata(),
        state_summaries=create_group(StateSummaries, "pictures") if "pictures.columns" in arrays else None,
        example_alignment=create_group(ExampleAlignment, "pictures") if "pictures.ink" in arrays else None,
    )
    return RecognitionSystem(
        settings,
        OpticalModel(alphabet, create_group(Topology, "topology"), create_group(Mixtures, "mixtures")),
        language_model,
        metadata,
        front_end=FrontEnd(settings, create_group(Projection, "projection") if "projection.matrix" in arrays else None),
    )
