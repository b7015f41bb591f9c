"""Training a hybrid's network on the HMM's alignments, with the cross-entropy of the tied states and a CTC loss."""

import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hmmhtr.execution.executor import Executor
from hmmhtr.hmm.hybrid import NetworkWeights
from hmmhtr.neural.hybrid_model import OUTPUT_LAYERS, HybridModule, HybridNetwork, compute_ctc_losses
from hmmhtr.neural.muon import MuonAdam
from hmmhtr.neural.runtime import select_device, use_one_thread
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.training.datasets import TrainingSet
from hmmhtr.training.frame_stream import FrameStream, Window, build_frame_stream

WINDOW_WIDTH = 240  # frames
WINDOWS_PER_SHARD, SHARDS_PER_UPDATE = 12, 2  # a thread computes the gradient of one shard
LABEL_STRIDE = 4  # the cross-entropy has every Nth frame; it is costly, and adjacent frames are redundant
LEARNING_RATE, FINE_TUNING_LEARNING_RATE = 0.004, 0.002
WARMUP_FRACTION = 0.04  # of the updates; then the learning rate falls linearly to 0
WEIGHT_DECAY = 0.1
MAX_GRADIENT_NORM = 2.0
EPOCH_FACTOR = 34_000  # divided by the square root of the frame count: the default number of epochs
MAX_FINE_TUNING_EPOCH_COUNT = 20  # by default
STAGE_COUNT = 10  # each ends with a checkpoint
REALIGNMENT_STAGE, REALIGNMENT_NETWORK_WEIGHT = 5, 0.6

logger = logging.getLogger(__name__)


class Losses(NamedTuple):
    cross_entropy: float  # per frame
    ctc: float  # per character


class _Shard(NamedTuple):
    frame_order: np.ndarray
    window_starts: Sequence[int]
    rng: np.random.Generator


def train_hybrid_network(system: RecognitionSystem, training: TrainingSet, executor: Executor) -> RecognitionSystem:
    """Return `system` with a network that is trained on `training`. It starts from `system.network`, if any."""
    settings, frame_count = system.settings, sum(batch.frame_count for batch in training.batches)
    epoch_count = settings.network_epochs or math.ceil(
        min(EPOCH_FACTOR / frame_count**0.5, MAX_FINE_TUNING_EPOCH_COUNT if system.network else math.inf)
    )
    updates_per_stage = math.ceil(
        epoch_count * frame_count / (WINDOW_WIDTH * WINDOWS_PER_SHARD * SHARDS_PER_UPDATE * STAGE_COUNT)
    )
    progress = (np.arange(STAGE_COUNT * updates_per_stage) + 0.5) / (STAGE_COUNT * updates_per_stage)
    peak_rate = FINE_TUNING_LEARNING_RATE if system.network else LEARNING_RATE
    learning_rates = peak_rate * np.minimum(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))
    logger.info("training the network for %d epochs on %s", epoch_count, select_device())

    weights = _initialize_weights(system)
    aligner = replace(system, network=None)
    for stage_index, stage_rates in enumerate(learning_rates.reshape(STAGE_COUNT, -1)):
        if stage_index == REALIGNMENT_STAGE:
            aligner_settings = replace(settings, network_weight=REALIGNMENT_NETWORK_WEIGHT)
            aligner = replace(system, settings=aligner_settings, network=HybridNetwork(weights))
        if stage_index in (0, REALIGNMENT_STAGE):
            stream = build_frame_stream(aligner, training.batches, executor)
        stage = _Stage(weights, stream, stage_rates, (settings.seed, stage_index))
        weights, losses = executor.checkpoints.run_checkpointed([stage], partial(stage.run_updates, executor))
        logger.info("network stage %d of %d: cross-entropy %.3f, CTC loss %.3f", stage_index + 1, STAGE_COUNT, *losses)
    return replace(system, network=HybridNetwork(weights))


def _initialize_weights(system: RecognitionSystem) -> NetworkWeights:
    """Return random weights, overwritten by those of `system.network`, which may lack the outputs of new characters."""
    model = system.optical_model
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(system.settings.seed)
        weights = HybridModule(model.topology.emission_count, len(model.alphabet)).get_weights()
    for name, array in system.network.weights.items() if system.network else ():
        weights[name][: len(array)] = array
    return weights


@dataclass(frozen=True, eq=False)
class _Stage:
    """A sequence of updates. The optimizers' moments start at 0, so the weights are all that a checkpoint needs."""

    initial_weights: NetworkWeights
    stream: FrameStream
    learning_rates: np.ndarray  # (updates,)
    seed: tuple[int, int]

    def run_updates(self, executor: Executor) -> tuple[NetworkWeights, Losses]:
        """Return the new weights and the mean losses. Shards are summed in order, so `executor` has no effect."""
        module = HybridModule.from_weights(self.initial_weights)
        optimizer = MuonAdam(module, WEIGHT_DECAY, adam_layers=("convolutions.0", *OUTPUT_LAYERS))
        shards, losses = self._generate_shards(), list[Losses]()
        learning_rates = executor.track_progress(iter(self.learning_rates), len(self.learning_rates), "Training")
        with use_one_thread(), ThreadPoolExecutor(executor.thread_count, "", torch.set_num_threads, (1,)) as pool:
            for learning_rate in map(float, learning_rates):
                results = pool.map(partial(self._compute_gradients, module), islice(shards, SHARDS_PER_UPDATE))
                shard_gradients, shard_losses = zip(*results, strict=True)
                losses += shard_losses
                for parameter, *gradients in zip(module.parameters(), *shard_gradients, strict=True):
                    parameter.grad = torch.empty_like(parameter).copy_(sum(gradients[1:], gradients[0]))
                torch.nn.utils.clip_grad_norm_(module.parameters(), MAX_GRADIENT_NORM)
                optimizer.apply_gradients(learning_rate, pool.map)
        return module.get_weights(), Losses(*np.mean(losses, axis=0).tolist())

    def _generate_shards(self) -> Iterator[_Shard]:
        """Yield shards without end. Each pass over the stream has a new order of its words and of its windows."""
        rng = np.random.default_rng(self.seed)
        window_count = WINDOWS_PER_SHARD * math.ceil(len(self.stream.ink) / (WINDOW_WIDTH * WINDOWS_PER_SHARD))
        while True:
            frame_order = self.stream.shuffle_words(rng)
            starts = rng.integers(len(frame_order)) + WINDOW_WIDTH * rng.permutation(window_count)
            for window_starts in batched(starts.tolist(), WINDOWS_PER_SHARD, strict=True):
                yield _Shard(frame_order, window_starts, rng.spawn(1)[0])

    def _compute_gradients(self, module: HybridModule, shard: _Shard) -> tuple[Sequence[Tensor], Losses]:
        windows = [
            self.stream.sample_window(shard.frame_order, start, WINDOW_WIDTH, shard.rng)
            for start in shard.window_starts
        ]
        cross_entropy, ctc_loss = compute_losses(module, windows, self._log_priors, shard.rng)
        gradients = torch.autograd.grad((cross_entropy + ctc_loss) / SHARDS_PER_UPDATE, list(module.parameters()))
        return gradients, Losses(cross_entropy.item(), ctc_loss.item())

    @cached_property
    def _log_priors(self) -> Tensor:
        log_priors = self.stream.compute_log_priors(len(self.initial_weights["emission_layer.bias"]))
        return torch.from_numpy(log_priors).to(select_device())


def compute_losses(
    module: HybridModule, windows: Sequence[Window], log_priors: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the cross-entropy per frame and the CTC loss per character.

    The posteriors are softmax(outputs + `log_priors`), so the outputs themselves are scaled likelihoods, and stay valid
    on a corpus with other priors.
    """
    inks, emission_ids, characters = zip(*windows, strict=True)
    device = log_priors.device
    bottleneck, hidden = module(torch.from_numpy(np.stack(inks)).to(device), rng)
    frames = slice(int(rng.integers(LABEL_STRIDE)), None, LABEL_STRIDE)
    layer = module.emission_layer
    logits = functional.linear(bottleneck[:, frames].flatten(0, 1), layer.weight, layer.bias + log_priors)
    cross_entropy = functional.cross_entropy(
        logits, torch.from_numpy(np.stack(emission_ids)[:, frames]).flatten().long().to(device)
    )
    ctc_losses = compute_ctc_losses(module.ctc_layer(hidden).log_softmax(2), characters, zero_infinity=True)
    return cross_entropy, ctc_losses.sum() / max(sum(map(len, characters)), 1)
