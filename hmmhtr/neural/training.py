"""The training loop of all networks: a constant learning rate until the validation CER stops falling, then a decay."""

import io
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from hmmhtr.execution.executor import Executor
from hmmhtr.experiments.network_results import Epoch, TrainingHistory
from hmmhtr.neural.line_network import Batch
from hmmhtr.neural.muon import MuonAdam
from hmmhtr.neural.runtime import use_one_thread

WEIGHT_DECAY = 0.05
WARMUP_UPDATE_COUNT = 40
MAX_GRADIENT_NORM = 1.0
DECAY_FRACTION = 0.3  # of all epochs: the last ones, in which the learning rate falls linearly to 0
MIN_PLATEAU_EPOCH_COUNT, MIN_PLATEAU_UPDATE_COUNT = 4, 300
MIN_RELATIVE_IMPROVEMENT, MIN_IMPROVEMENT = 0.05, 0.001  # of the validation CER
MAX_PLATEAU_CER = 0.6  # a CTC network starts on a plateau, where it outputs little but blanks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingTask:
    name: str
    network: torch.nn.Module  # with `compute_loss(batch)` and `learning_rate`
    generate_batches: Callable[[np.random.Generator], Iterable[Batch]]  # of one epoch
    batch_count: int  # in an epoch, approximately
    compute_validation_cer: Callable[[], float]
    fingerprint: str  # of the data and the initial weights


class _Checkpoint(NamedTuple):
    history: TrainingHistory
    tensors: np.ndarray | None = None  # the bytes of the current and the best weights, and of the optimizer's state


@use_one_thread()
def train_network(task: TrainingTask, max_epoch_count: int, seed: int, executor: Executor) -> TrainingHistory:
    """Train `task.network`, and leave it with the weights of the lowest validation CER.

    An epoch's random numbers depend only on `seed` and its index, so an interruption does not change the result.
    """
    network, optimizer = task.network, MuonAdam(task.network, WEIGHT_DECAY, adam_layers=("output", "encoder.output"))

    def count_epochs(history: TrainingHistory) -> int:
        return min(math.ceil((history.plateau_epoch or max_epoch_count) / (1 - DECAY_FRACTION)), max_epoch_count)

    def run_epoch(checkpoint: _Checkpoint) -> _Checkpoint:
        start_time, (epochs, plateau_epoch, seconds) = time.perf_counter(), checkpoint.history
        tensors = _load_tensors(checkpoint.tensors) if checkpoint.tensors is not None else {}
        if tensors:
            network.load_state_dict(tensors["weights"])
            optimizer.load_state_dict(tensors["optimizer"])
        rng = np.random.default_rng([seed, len(epochs)])
        torch.manual_seed(rng.integers(2**62))
        network.train()
        losses, epoch_count = [], count_epochs(checkpoint.history)
        for batch_index, batch in enumerate(task.generate_batches(rng)):
            progress = len(epochs) + min(batch_index / task.batch_count, 0.99)  # in epochs
            warmup_factor = (1 + progress * task.batch_count) / WARMUP_UPDATE_COUNT
            decay_factor = (1 - progress / epoch_count) / DECAY_FRACTION
            network.zero_grad()
            (loss := network.compute_loss(batch)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            optimizer.apply_gradients(network.learning_rate * min(warmup_factor, decay_factor, 1))
            losses.append(loss.item())

        epoch = Epoch(float(np.mean(losses)), task.compute_validation_cer())
        logger.info(
            "%s, epoch %d: loss %.3f, validation CER %.2f%%", task.name, len(epochs) + 1, epoch.loss, 100 * epoch.cer
        )
        if all(epoch.cer <= previous_epoch.cer for previous_epoch in epochs):
            tensors["best_weights"] = network.state_dict()
        epochs = [*epochs, epoch]
        is_plateau = has_reached_plateau([epoch.cer for epoch in epochs], task.batch_count)
        if is_plateau and not plateau_epoch and len(epochs) <= (1 - DECAY_FRACTION) * max_epoch_count:
            plateau_epoch = len(epochs)
        tensors |= {"weights": network.state_dict(), "optimizer": optimizer.state_dict()}
        history = TrainingHistory(epochs, plateau_epoch, seconds + time.perf_counter() - start_time)
        return _Checkpoint(history, _save_tensors(tensors))

    checkpoint = executor.checkpoints.iterate_checkpointed(
        [task.fingerprint, max_epoch_count, seed],
        _Checkpoint(TrainingHistory([], None, 0.0)),
        run_epoch,
        lambda checkpoint: len(checkpoint.history.epochs) >= count_epochs(checkpoint.history),
    )
    assert checkpoint.tensors is not None
    network.load_state_dict(_load_tensors(checkpoint.tensors)["best_weights"])
    return checkpoint.history


def has_reached_plateau(error_rates: Sequence[float], updates_per_epoch: int) -> bool:
    """Return whether the last third of the epochs has barely improved on the best of the earlier `error_rates`."""
    count = max(len(error_rates) // 3, MIN_PLATEAU_EPOCH_COUNT, math.ceil(MIN_PLATEAU_UPDATE_COUNT / updates_per_epoch))
    earlier_best = min(error_rates[:-count], default=math.inf)
    improvement = earlier_best - min(error_rates[-count:])
    return earlier_best < MAX_PLATEAU_CER and improvement < max(
        MIN_RELATIVE_IMPROVEMENT * earlier_best, MIN_IMPROVEMENT
    )


def _save_tensors(tensors: dict[str, object]) -> np.ndarray:
    torch.save(tensors, buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _load_tensors(content: np.ndarray) -> dict[str, Any]:
    return torch.load(io.BytesIO(content.tobytes()), "cpu", weights_only=True)
