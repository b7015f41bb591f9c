"""`train-network`: every network's files, the shared training loop, and saved networks."""

import json
from pathlib import Path

import numpy as np
import pytest

from hmmhtr.demo.corpus import SplitSpecification, generate_corpus, generate_paragraphs
from hmmhtr.execution.executor import Executor

torch = pytest.importorskip("torch")


def test_padding_affects_neither_lstm_direction():
    from hmmhtr.neural.networks import BidirectionalLstm

    layer, frames = BidirectionalLstm(3, 4), torch.randn(2, 9, 3)
    reference_layer = torch.nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    reverse_weights = {f"{name}_reverse": value for name, value in layer.backward_lstm.state_dict().items()}
    reference_layer.load_state_dict(layer.forward_lstm.state_dict() | reverse_weights)
    expected = reference_layer(frames[1:, :5])[0][0]
    assert torch.allclose(layer(frames, torch.tensor([9, 5]))[1, :5], expected, atol=1e-6)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory, used_texts = tmp_path_factory.mktemp("networks"), set()
    for name, line_count, paragraph_count in ("train", 16, 2), ("val", 3, 1):
        generate_corpus(directory, SplitSpecification(name, range(2), line_count), Executor(1), used_texts)
        generate_paragraphs(directory, SplitSpecification(name, range(2), paragraph_count), Executor(1), used_texts)
    return directory


@pytest.fixture
def train_network(run_command, data_directory, tmp_path):
    """Return a function that trains a network on a few lines, and returns its `results.json`."""

    def run_training(network_type, output_directory, *options):
        pattern = "paragraphs/{}" if network_type in ("mdlstm", "attention", "van") else "{}.tsv"
        data = data_directory / pattern.format("train"), "--val", data_directory / pattern.format("val")
        settings = "--set", "tune=", "--set", "unit=char", "--set", "character_order=2", "--jobs", 1
        run_command("train-network", *data, "--network", network_type, *settings, "-o", output_directory, *options)
        return json.loads((tmp_path / output_directory / "results.json").read_bytes()) | {"data": data}

    return run_training


@pytest.mark.parametrize("network_type", ["blstm", "crnn", "mdlstm", "attention", "van"])
def test_training_lowers_the_loss_and_the_saved_network_reproduces_its_results(
    network_type, train_network, run_command, tmp_path
):
    results = train_network(network_type, "net", "--epochs", 2)
    first_epoch, second_epoch = results.get("encoder", results)["epochs"]
    assert second_epoch["loss"] < first_epoch["loss"]
    assert not results["converged"]
    report = (tmp_path / "net/report.html").read_text("utf-8")
    assert "Not converged" in report
    assert ("Where each step attended" in report) == (tmp_path / "net/encoder.safetensors").exists()
    if network_type == "mdlstm":
        assert results["weights"] == pytest.approx(160_000, rel=0.05)

    run_command("run-network", "net/network.safetensors", results["data"][2], "-o", "scores.npz")
    assert np.array_equal(*(next(iter(np.load(path).values())) for path in ("scores.npz", "net/scores/val.npz")))
    options = "--symbols", "net/symbols.txt", "--config", "net/search.toml", "--method", "best-path"
    assert run_command("decode", "scores.npz", *options).stdout == Path("net/readings/val-best-path.tsv").read_text()


def test_interrupted_training_resumes_to_the_same_weights_which_depend_on_the_seed(train_network, monkeypatch):
    from hmmhtr.neural import training

    def read_weights(output_directory, seed):
        train_network("blstm", output_directory, "--epochs", 3, "--seed", seed)
        return Path(output_directory, "network.safetensors").read_bytes()

    expected, finished_epochs = read_weights("uninterrupted", 1), []
    assert read_weights("other-seed", 2)[-1000:] != expected[-1000:]

    def fail_in_third_epoch(error_rates, _updates_per_epoch):
        finished_epochs.append(len(error_rates))
        if finished_epochs == [1, 2, 3]:
            raise TimeoutError

    monkeypatch.setattr(training, "has_reached_plateau", fail_in_third_epoch)
    with pytest.raises(AssertionError, match="Error"):
        read_weights("resumed", 1)
    assert read_weights("resumed", 1) == expected
    assert finished_epochs == [1, 2, 3, 3]


def test_training_decays_after_a_plateau_and_keeps_the_best_weights():
    from hmmhtr.neural.training import TrainingTask, train_network

    network, biases = torch.nn.Linear(1, 1), []
    network.learning_rate, network.compute_loss = 0.01, lambda batch: network(batch).sum()
    error_rates = [1.0] * 6 + [0.5, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.08] + [0.09] * 50

    def compute_validation_cer():
        biases.append(network.bias.item())
        return error_rates[len(biases) - 1]

    task = TrainingTask("", network, lambda _: [torch.ones(1)] * 2, 300, compute_validation_cer, "")
    history = train_network(task, 60, 0, Executor(1))
    assert (history.plateau_epoch, len(history.epochs)) == (13, 19)
    assert network.bias.item() == biases[15]
    assert history.describe_convergence().startswith("Converged")


def test_lines_that_the_given_language_model_has_seen_are_not_held_out(run_command, model_path, synthetic_directory):
    result = run_command(
        "train-network", synthetic_directory / "train.tsv", "--model", model_path, "-o", "n", expect_error=True
    )
    assert "trained on the held-out lines" in result.stderr
