"""The preset `hybrid`, from training to every command that takes a model."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import render_line

import hmmhtr
from hmmhtr.execution.checkpoints import CheckpointStore
from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.emissions import compute_score_matrix
from hmmhtr.hmm.hybrid import NETWORK_SCALE
from hmmhtr.recognition.model_file import write_arrays
from hmmhtr.training.datasets import build_training_set

pytest.importorskip("torch")
pytestmark = pytest.mark.xdist_group("hybrid")


@pytest.fixture(scope="module", autouse=True)
def _use_small_batches():
    from hmmhtr.neural import hybrid_training

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hybrid_training, "WINDOW_WIDTH", 120)
        patch.setattr(hybrid_training, "WINDOWS_PER_SHARD", 4)
        yield


@pytest.fixture(scope="module")
def hybrid(recognizer, training, validation):
    settings = {"unit": "word", "distorted_lines": 0, "mmi_passes": 0, "network_epochs": 6, "tune": ()}
    return hmmhtr.train(training[::2], validation=validation[:4], init=recognizer, preset="hybrid", jobs=1, **settings)


@pytest.fixture(scope="module")
def hybrid_path(hybrid, tmp_path_factory):
    path = tmp_path_factory.mktemp("hybrid") / "hybrid.hmmhtr"
    hybrid.save(path)
    return path


@pytest.mark.parametrize("ctc_weight", [0, 1])
def test_the_network_recognizes_without_the_mixtures(hybrid, validation, ctc_weight):
    network_only = hybrid.with_settings(network_weight=1, ctc_weight=ctc_weight, lm_scale=10)
    assert hmmhtr.evaluate(validation, network_only.recognize_all(validation, words=False)).cer < 0.1
    assert "unsupervised" not in network_only.describe_protocol(inputs=validation).adaptation


def test_scores_interpolate_the_mixtures_and_the_output_layer(hybrid, validation):
    line = hybrid.preprocess(validation[0])
    network_scores = hybrid.network.compute_output(line.normalized.ink).bottleneck @ hybrid.network.output_layer.T
    expected = 0.75 * hybrid.log_likelihoods(hybrid.compute_frames(line)) + 0.25 * NETWORK_SCALE * network_scores
    scores = compute_score_matrix(hybrid.with_settings(network_weight=0.25).score_line(line))
    assert np.allclose(scores, expected, rtol=1e-4, atol=1e-3)


def test_a_network_weight_of_0_gives_the_readings_of_the_mixtures(hybrid, validation):
    readings = replace(hybrid, network=None).recognize_all(validation[:8])
    assert hybrid.with_settings(network_weight=0).recognize_all(validation[:8]) == readings
    assert hybrid.recognize_all(validation[:8]) != readings


def test_saved_and_pickled_hybrids_give_the_same_readings(hybrid, hybrid_path, validation):
    expected = hybrid.recognize_all(validation[:4], nbest=3, jobs=1)
    for restored in hmmhtr.load(hybrid_path), pickle.loads(pickle.dumps(hybrid)):
        assert restored.recognize_all(validation[:4], nbest=3, jobs=2) == expected


def test_every_command_takes_a_hybrid(hybrid_path, run_command, validation, write_file, tmp_path):
    lines = validation[:4]
    data = write_file("data.tsv", "image\ttext\n" + "".join(f"{line.image}\t{line.text}\n" for line in lines))
    output = run_command("recognize", hybrid_path, data, "--format", "jsonl", "--lattices", "lattices").stdout
    reading = json.loads(output.splitlines()[0])
    assert reading["text"] == lines[0].text
    assert all(0 < word["confidence"] <= 1 for word in reading["words"])
    assert len(list((tmp_path / "lattices").glob("*.slf"))) == 4
    alignment = json.loads(run_command("align", hybrid_path, data).stdout.splitlines()[0])
    assert len(alignment["words"]) == len(reading["words"])
    assert lines[0].id in run_command("search", hybrid_path, data, "--query", lines[0].text.split()[1]).stdout
    assert run_command("explain", hybrid_path, data, "-o", "page.html").stdout.strip() == lines[0].text
    assert "weights" in run_command("inspect", hybrid_path).stdout
    run_command("tune", hybrid_path, data, "-o", "tuned.hmmhtr")
    assert hmmhtr.load("tuned.hmmhtr").network


def test_tuning_moves_both_weights_away_from_a_random_network(hybrid, validation):
    from hmmhtr.neural.hybrid_model import HybridNetwork

    rng, weights = np.random.default_rng(0), hybrid.network.weights
    output_weights = {name: 4 * rng.permutation(array) for name, array in weights.items() if "_layer" in name}
    tuned_names = "network_weight", "ctc_weight"
    settings = replace(hybrid.settings, network_weight=0.8, ctc_weight=1, adaptation=False, tune=tuned_names)
    tuned = hmmhtr.tune(replace(hybrid, network=HybridNetwork(weights | output_weights), settings=settings), validation)
    assert tuned.settings.network_weight < 0.7
    assert tuned.settings.ctc_weight < 0.3


def test_adapting_adds_outputs_for_new_characters(hybrid, tmp_path):
    lines = [hmmhtr.Line(f"new-{i}", render_line("the baker", writer=20 + i), "the bäker") for i in range(3)]
    hmmhtr.adapt(replace(hybrid, settings=replace(hybrid.settings, network_epochs=1)), lines).save(tmp_path / "model")
    adapted = hmmhtr.load(tmp_path / "model")
    old_layer, new_layer = hybrid.network.output_layer, adapted.network.output_layer
    assert len(old_layer) < len(new_layer) == adapted.optical_model.topology.emission_count
    assert 0 < np.abs(new_layer[: len(old_layer)] - old_layer).max() < 0.05


def test_training_resumes_on_other_threads_with_the_same_weights(hybrid, training, monkeypatch):
    from hmmhtr.neural import hybrid_training

    system = replace(hybrid, settings=replace(hybrid.settings, network_epochs=1))
    dataset = build_training_set(training[:4], system.settings, Executor(1))
    expected = hybrid_training.train_hybrid_network(system, dataset, Executor(1)).network.weights
    run_updates, stage_indices = hybrid_training._Stage.run_updates, []

    def interrupt_once(stage, executor):
        stage_indices.append(stage.seed[1])
        if len(stage_indices) == 7:
            raise KeyboardInterrupt
        return run_updates(stage, executor)

    monkeypatch.setattr(hybrid_training._Stage, "run_updates", interrupt_once)
    executor = Executor(2, checkpoints=CheckpointStore(is_enabled=True))
    with pytest.raises(KeyboardInterrupt):
        hybrid_training.train_hybrid_network(system, dataset, executor)
    weights = hybrid_training.train_hybrid_network(system, dataset, executor).network.weights
    assert stage_indices == [*range(7), *range(6, 10)]
    assert all(np.array_equal(weights[name], expected[name]) for name in expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"network.bottleneck.bias": None},
        {"network.bottleneck.bias": np.full(192, np.nan, np.float32)},
        {"network.bottleneck.bias": np.zeros(192, np.int32)},
        {"network.emission_layer.bias": np.zeros(3, np.float32)},
        {"network.other": np.zeros(3, np.float32)},
    ],
)
def test_invalid_weights_are_refused_despite_a_valid_checksum(hybrid_path, tmp_path, changes):
    arrays = safetensors.numpy.load_file(hybrid_path) | changes
    write_arrays(tmp_path / "model", {name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(hmmhtr.InputError, match="damaged: its network's weights"):
        hmmhtr.load(tmp_path / "model")


def test_a_hybrid_without_its_network_or_with_a_flipped_bit_is_refused(hybrid_path, tmp_path, write_file):
    arrays = safetensors.numpy.load_file(hybrid_path)
    write_arrays(tmp_path / "model", {name: array for name, array in arrays.items() if "network" not in name})
    content = bytearray(hybrid_path.read_bytes())
    content[content.index(arrays["network.bottleneck.bias"].tobytes())] ^= 1
    for path in tmp_path / "model", write_file("flipped", bytes(content)):
        with pytest.raises(hmmhtr.InputError, match="damaged"):
            hmmhtr.load(path)


def test_without_the_extra_one_message_names_it(hybrid_path, model_path, synthetic_directory, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from hmmhtr.cli import main; main()"
    data = synthetic_directory / "val.tsv"
    for arguments in (
        ["run", data, "--preset", "hybrid", "-o", "out"],
        ["recognize", hybrid_path, data],
        ["recognize", model_path, data, "--rescore", "openai-community/gpt2"],
    ):
        result = subprocess.run(
            [sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        (message,) = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert message.endswith("requires torch. Install hmmhtr with its extra: pip install '.[neural]'")
    assert not list(tmp_path.iterdir())
