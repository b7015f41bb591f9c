"""The keys of released file formats, which must not follow the names in the code."""

import json
import zlib
from pathlib import Path

import pytest
import safetensors.numpy
from helpers import FAST_TRAINING_OPTIONS, render_line

import hmmhtr
from hmmhtr.settings import Settings

MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
TRIE_KEYS = "child_counts token cost backoff"
MODEL_ARRAY_KEYS = {
    "topology": "lengths leading tying moves",
    "mixtures": "first weights means variances",
    "projection": "mean matrix",
    "ngrams": TRIE_KEYS,
    "speller": TRIE_KEYS,
    "pictures": "columns durations",
}
DOCUMENT_KEYS = "settings alphabet unit vocabulary unread attach speller record written_by"
RESULT_KEYS = "val test language model skipped settings seed hashes versions seconds language_files"
SPLIT_KEYS = (
    "cer wer character_errors characters word_errors words lines cer_interval wer_interval resampled "
    "unknown_tokens closed_vocabulary search_errors lines_in_lexicon notes"
)


def read_model_document(path):
    return json.loads(safetensors.numpy.load_file(path)["document"].tobytes())


def test_a_model_file_has_the_released_keys(model_path):
    expected = {f"{group}.{key}" for group, keys in MODEL_ARRAY_KEYS.items() for key in keys.split()}
    assert safetensors.numpy.load_file(model_path).keys() == expected | {"document", "checksum"}
    assert read_model_document(model_path).keys() == set(DOCUMENT_KEYS.split())


def test_a_model_file_contains_no_training_line(model_path, training):
    content = model_path.read_bytes()
    assert not [line.text for line in training if line.text.encode() in content]
    assert b"pictures.ink" not in content and training[0].id.encode() not in content


def test_a_format_1_model_opens_with_all_its_content_and_migrates(tmp_path):
    old_path, new_path = MODEL_DIRECTORY / "version1.hmmhtr", tmp_path / "migrated"
    recognizer, old_arrays = hmmhtr.load(old_path), safetensors.numpy.load_file(old_path)
    transcripts = read_model_document(old_path)["record"]["transcripts"]
    assert recognizer.record.transcripts == transcripts
    assert (recognizer.record.example_alignment.ink == old_arrays["pictures.ink"]).all()
    recognizer.save(new_path)
    migrated, image = hmmhtr.load(new_path), render_line("the old baker mends a boat")
    new_arrays = safetensors.numpy.load_file(new_path)
    for prefix, model in ("ngrams", migrated.language_model.ngrams), ("speller", migrated.language_model.oov_model):
        del new_arrays[f"{prefix}.child_counts"]
        new_arrays |= {f"{prefix}.{name}": array for name, array in model.trie._asdict().items()}
    for key, array in new_arrays.items():
        assert key in ("document", "checksum") or (array == old_arrays[key]).all()
    assert migrated.recognize(image) == recognizer.recognize(image)
    assert sum(migrated.record.word_counts.values()) == len(" ".join(transcripts).split())


def test_results_json_has_the_released_keys(run_command, training, synthetic_directory, write_file, tmp_path):
    manifest = write_file("t.tsv", "image\ttext\n" + "".join(f"{line.image}\t{line.text}\n" for line in training[:20]))
    run_command("run", manifest, "--test", synthetic_directory / "val.tsv", *FAST_TRAINING_OPTIONS, "-o", "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results.keys() == set(RESULT_KEYS.split())
    assert results["test"].keys() == {*SPLIT_KEYS.split(), "used_for_tuning", "protocol"}
    assert list(results["seconds"]) == ["normalising", "training_and_tuning", "reading"]


def test_json_lines_have_the_released_keys(run_command, model_path, validation):
    record = json.loads(
        run_command("recognize", model_path, validation[0].image, "--format", "jsonl", "--nbest", 2).stdout
    )
    assert list(record) == ["id", "text", "score", "words", "alternatives"]
    assert list(record["words"][0]) == ["text", "box", "characters", "confidence"]
    assert list(record["words"][0]["characters"][0]) == ["text", "box"]
    assert list(record["alternatives"][0]) == ["text", "score"]


@pytest.mark.parametrize("network_type", ["blstm", "crnn"])
def test_network_weights_have_the_released_keys(tmp_path, network_type):
    from hmmhtr.neural.ctc_recognizer import CtcRecognizer

    saved = CtcRecognizer(network_type, ["", " ", "a"], Settings())
    saved.save(tmp_path / "network")
    expected = {"mean", "deviation", "output.weight", "output.bias"} | {
        f"layers.{layer}.{direction}.{parameter}_l0"
        for layer in range(2 if network_type == "crnn" else 1)
        for direction in ("onward", "backward")
        for parameter in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    }
    for block in range(3 if network_type == "crnn" else 0):
        expected |= {f"convolutions.{4 * block + offset}.{name}" for offset in (0, 2) for name in ("weight", "bias")}
        expected |= {
            f"convolutions.{4 * block + 2}.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")
        }
    weights = safetensors.numpy.load_file(tmp_path / "network")
    assert weights.keys() == expected
    loaded_lstm = CtcRecognizer.load(tmp_path / "network").network.layers[0].forward_lstm
    assert (loaded_lstm.weight_ih_l0.detach().cpu().numpy() == weights["layers.0.onward.weight_ih_l0"]).all()


@pytest.mark.parametrize(("network_type", "expected_digest"), [("attention", "0532e19b"), ("van", "ad01d09e")])
def test_names_and_shapes_of_the_raw_pixel_networks_weights_are_stable(tmp_path, network_type, expected_digest):
    """A reader contains its encoder. To rename a layer, add its file key to `WEIGHT_KEYS`."""
    from hmmhtr.neural.ctc_recognizer import CtcRecognizer

    CtcRecognizer(network_type, ["", " ", "a"], Settings()).save(tmp_path / "network")
    shapes = sorted((name, array.shape) for name, array in safetensors.numpy.load_file(tmp_path / "network").items())
    assert f"{zlib.crc32(repr(shapes).encode()):08x}" == expected_digest
