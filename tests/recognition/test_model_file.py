"""Model files: round trip, backward compatibility and validation on load."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import render_line
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import from_dtype

import hmmhtr
from hmmhtr.recognition.model_file import FORMAT_VERSION, write_arrays

# Contains one small model per format version, trained on synthetic handwriting.
MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
SMALL_MODEL_PATH = MODEL_DIRECTORY / f"version{FORMAT_VERSION}.hmmhtr"
WHOLE_TRIE_MODEL_PATH = MODEL_DIRECTORY / "version2.hmmhtr"
INDEX_ARRAY_KEYS = [
    *("topology.lengths", "topology.leading", "topology.tying", "mixtures.first"),
    *(f"{trie}.{field}" for trie in ("ngrams", "speller") for field in ("first_child", "token", "suffix", "state")),
]


def test_round_trip_preserves_settings_and_recognition_results(recognizer, model_path, validation):
    loaded_recognizer = hmmhtr.load(model_path)
    assert loaded_recognizer.settings == recognizer.settings
    assert loaded_recognizer.recognize_all(validation) == recognizer.recognize_all(validation)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_loads_and_recognizes(version):
    recognizer = hmmhtr.load(MODEL_DIRECTORY / f"version{version}.hmmhtr")
    assert recognizer.recognize(render_line("the old baker mends a boat")).text == "the old baker mends a boat"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_an_earlier_format_is_saved_again_without_loss(version, tmp_path):
    original = hmmhtr.load(MODEL_DIRECTORY / f"version{version}.hmmhtr")
    original.save(tmp_path / "model")
    copy = hmmhtr.load(tmp_path / "model")
    np.testing.assert_equal(copy.language_model.ngrams.trie, original.language_model.ngrams.trie)
    np.testing.assert_equal(copy.language_model.oov_model.trie, original.language_model.oov_model.trie)
    np.testing.assert_equal(copy.optical_model.mixtures.means, original.optical_model.mixtures.means)


def test_model_with_nan_parameters_is_not_saved(recognizer, tmp_path):
    mixtures = replace(recognizer.optical_model.mixtures, means=recognizer.optical_model.mixtures.means * np.nan)
    with pytest.raises(ArithmeticError):
        replace(recognizer, optical_model=replace(recognizer.optical_model, mixtures=mixtures)).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_non_model_files_and_newer_format_versions_are_rejected(model_path, write_file):
    for content in b"", b"text", model_path.read_bytes()[:-100]:
        with pytest.raises(hmmhtr.InputError, match="not an hmmhtr model"):
            hmmhtr.load(write_file("invalid.hmmhtr", content))
    newer_content = safetensors.numpy.save(safetensors.numpy.load_file(model_path), {"hmmhtr": "99"})
    with pytest.raises(hmmhtr.InputError, match="Upgrade"):
        hmmhtr.load(write_file("newer.hmmhtr", newer_content))


def test_truncated_or_bit_flipped_models_are_rejected(write_file):
    valid_content = SMALL_MODEL_PATH.read_bytes()
    header_size = 8 + int.from_bytes(valid_content[:8], "little")
    rng = np.random.default_rng(0)
    for trial in range(500):
        content = bytearray(valid_content)
        offset = rng.integers(header_size if trial % 2 else len(valid_content))
        if trial % 5:
            content[offset] ^= 1 << rng.integers(8)
        else:
            del content[offset:]
        with pytest.raises(hmmhtr.InputError, match=r"invalid\.hmmhtr.*damaged"):
            hmmhtr.load(write_file("invalid.hmmhtr", bytes(content)))


@pytest.mark.parametrize("key", INDEX_ARRAY_KEYS)
def test_invalid_index_array_is_rejected_despite_a_valid_checksum(key, tmp_path):
    arrays = safetensors.numpy.load_file(WHOLE_TRIE_MODEL_PATH)
    invalid_arrays = [arrays[key][:-1], arrays[key].astype(np.float32)]
    for index, value in product((0, arrays[key].size // 2, -1), (-2, 2**31 - 1)):
        invalid_arrays.append(arrays[key].copy())
        invalid_arrays[-1].flat[index] = value
    for invalid_array in invalid_arrays:
        write_arrays(tmp_path / "invalid", arrays | {key: invalid_array})
        with pytest.raises(hmmhtr.InputError, match=f"damaged: {key.split('.')[0]}"):
            hmmhtr.load(tmp_path / "invalid")


@pytest.mark.parametrize("key", ["ngrams.child_counts", "ngrams.token", "speller.child_counts", "speller.token"])
def test_invalid_compact_trie_is_rejected_despite_a_valid_checksum(key, tmp_path):
    arrays = safetensors.numpy.load_file(SMALL_MODEL_PATH)
    invalid_arrays = [arrays[key][:-1], arrays[key].astype(np.float32), arrays[key][None]]
    for index, value in product((0, arrays[key].size // 2, -1), (2**31 - 1, 2**32 - 1)):
        invalid_arrays.append(arrays[key].astype(np.uint32))
        invalid_arrays[-1][index] = value
    for invalid_array in invalid_arrays:
        write_arrays(tmp_path / "invalid", arrays | {key: invalid_array})
        with pytest.raises(hmmhtr.InputError, match=f"damaged: .*{key.split('.')[0]} holds an invalid value"):
            hmmhtr.load(tmp_path / "invalid")


def test_backoff_cycle_is_rejected(tmp_path):
    arrays = safetensors.numpy.load_file(WHOLE_TRIE_MODEL_PATH)
    arrays["ngrams.suffix"][5] = 5
    write_arrays(tmp_path / "invalid", arrays)
    with pytest.raises(hmmhtr.InputError, match="ngrams holds an invalid value"):
        hmmhtr.load(tmp_path / "invalid")


@given(st.data())
def test_mutated_model_is_rejected_or_recognizes_without_error(tmp_path_factory, data):
    arrays = safetensors.numpy.load_file(SMALL_MODEL_PATH)
    document = json.loads(arrays["document"].tobytes())
    key = data.draw(st.sampled_from(sorted({*arrays, *document} - {"document", "checksum"})))
    if key in arrays:
        values = arrays[key].reshape(-1)
        values[data.draw(st.integers(0, len(values) - 1))] = data.draw(from_dtype(values.dtype))
    else:
        document[key] = data.draw(
            st.sampled_from([None, 0, "", "char", [], {}, ["a"], [[], []], document["vocabulary"]])
        )
    path = tmp_path_factory.getbasetemp() / "mutated"
    write_arrays(path, arrays | {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)})
    try:
        recognizer = hmmhtr.load(path)
    except hmmhtr.InputError as error:
        assert "damaged" in str(error)
    else:
        assert recognizer.recognize(render_line("a boat")).image_size
