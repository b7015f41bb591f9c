"""A network with its front end and its symbols, which maps images to CTC scores."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import batched
from typing import Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from hmmhtr.common.files import PathLike, open_atomic, require_path
from hmmhtr.errors import InputError
from hmmhtr.execution.executor import Executor
from hmmhtr.features.front_end import FrontEnd
from hmmhtr.features.normalization import NORMALIZED_HEIGHT
from hmmhtr.hmm.ctc import CtcModel
from hmmhtr.neural.attention import AttentionReader
from hmmhtr.neural.line_network import Batch
from hmmhtr.neural.mdlstm import MdlstmNetwork
from hmmhtr.neural.networks import FrameNetwork
from hmmhtr.neural.runtime import select_device, use_one_thread
from hmmhtr.neural.van import FullyConvolutionalNetwork, VerticalAttentionNetwork
from hmmhtr.posteriors.decoder import NetworkOutputs
from hmmhtr.recognition.network_inputs import ENCODER_TYPES, NORMALIZED_LINE_NETWORKS, NetworkImage, NetworkType
from hmmhtr.settings import Settings
from hmmhtr.training.network_batches import Example

RAW_PIXEL_NETWORKS: dict[NetworkType, Callable[[int], torch.nn.Module]] = {
    "mdlstm": MdlstmNetwork,
    "fcn": FullyConvolutionalNetwork,
    "attention": AttentionReader,
    "van": VerticalAttentionNetwork,
}
METADATA_KEY = "hmmhtr-network"
# Format 1 of `network.safetensors`: the file's name for each component of a parameter's name. Any other
# component is its own key, so renaming a layer requires an entry here.
WEIGHT_KEYS = {
    "mean": "mean",
    "standard_deviation": "deviation",
    "convolutions": "convolutions",
    "layers": "layers",
    "forward_lstm": "onward",
    "backward_lstm": "backward",
    "output": "output",
}


def _to_file_key(parameter_name: str) -> str:
    return ".".join(WEIGHT_KEYS.get(component, component) for component in parameter_name.split("."))


@dataclass(frozen=True, eq=False)
class CtcRecognizer:
    network_type: NetworkType
    symbols: list[str]  # in the format of `CtcModel`, with the blank first
    settings: Settings

    @cached_property
    def network(self) -> torch.nn.Module:
        """A `LineNetwork` or a `ParagraphReader`."""
        if self.network_type in NORMALIZED_LINE_NETWORKS:
            input_size = len(self.compute_input(np.zeros((NORMALIZED_HEIGHT, 2), np.uint8)))
            return FrameNetwork(self.network_type, input_size, len(self.symbols)).to(select_device())
        return RAW_PIXEL_NETWORKS[self.network_type](len(self.symbols)).to(select_device())

    def compute_input(self, ink: np.ndarray) -> np.ndarray:
        """Return the (rows or features, columns) array that the network reads."""
        if self.network_type == "blstm":
            return FrontEnd(self.settings).extract_spliced_features(ink).T
        return ink / np.float32(255)

    def create_batch(self, examples: Sequence[Example]) -> Batch:
        inputs = [self.compute_input(example.ink) for example in examples]
        shapes, block_size = np.array([array.shape for array in inputs]), self.network.block_size
        block_counts = -(-shapes // block_size)
        padded_counts = block_counts.max(axis=0)
        if self.network.training and self.network_type not in NORMALIZED_LINE_NETWORKS:
            # PyTorch compiles and caches its convolution kernels for each shape, so few shapes should occur.
            padded_counts += -padded_counts % np.where(padded_counts > 16, [4, 12], 1)
        paddings = padded_counts * block_size - shapes
        padded_inputs = [
            np.pad(array, ((0, rows), (0, columns)), "edge")
            for array, (rows, columns) in zip(inputs, paddings, strict=True)
        ]
        return Batch(
            torch.from_numpy(np.array(padded_inputs, np.float32)).to(select_device()),
            torch.from_numpy(block_counts[:, 1].copy()),
            [example.transcripts for example in examples],
            None if examples[0].line_centers is None else np.array([example.line_centers for example in examples]),
        )

    def compute_outputs(
        self, images: Sequence[NetworkImage], executor: Executor, batch_size: int = 1
    ) -> NetworkOutputs:
        """Return the CTC scores of `images`. The matrix of an image without ink has zero rows.

        A `batch_size` above 1 is faster, but the padding changes the scores slightly.
        """
        self.network.eval()
        scores = {image.line.id: np.zeros((0, len(self.symbols)), np.float32) for image in images}
        inks = {image.line.id: image.ink for image in images if image.ink is not None}
        line_ids = sorted(inks, key=lambda line_id: inks[line_id].shape[1])
        batches = list(batched(line_ids, 1 if self.network_type in ENCODER_TYPES else batch_size, strict=False))

        @torch.no_grad()
        @use_one_thread()
        def score_batch(batch_ids: Sequence[str]) -> dict[str, np.ndarray]:
            matrices = self.network.compute_scores(self.create_batch([Example(inks[name], []) for name in batch_ids]))
            return {name: matrix.cpu().numpy() for name, matrix in zip(batch_ids, matrices, strict=True)}

        with use_one_thread():  # so that no worker restores another count
            for batch_scores in executor.map(score_batch, batches):
                scores |= batch_scores
        return self._wrap_scores(scores)

    @torch.no_grad()
    @use_one_thread()
    def compute_attention(self, ink: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Return a paragraph reader's (steps, rows, columns) attention weights, and the best path of each step."""
        (scores,), attention = self.network.eval()(self.create_batch([Example(ink, [])]).images)
        outputs = self._wrap_scores({str(step): matrix.cpu().numpy() for step, matrix in enumerate(scores)})
        texts = [reading.text for reading in outputs.decode_best_paths(self.settings)]
        return attention.log_weights[0].exp().cpu().numpy(), texts

    def _wrap_scores(self, scores: dict[str, np.ndarray]) -> NetworkOutputs:
        return NetworkOutputs(CtcModel.from_symbols(self.symbols), scores)

    def save(self, path: PathLike) -> None:
        document = json.dumps({"kind": self.network_type, "symbols": self.symbols, "settings": asdict(self.settings)})
        weights = {_to_file_key(name): tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        with open_atomic(path) as file:
            file.write(safetensors.torch.save(weights, {METADATA_KEY: document}))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        try:
            with safe_open(require_path(path), "pt") as file:
                document = json.loads(file.metadata()[METADATA_KEY])
            recognizer = cls(document["kind"], document["symbols"], Settings().with_changes(document["settings"]))
            weights, network = safetensors.torch.load_file(path), recognizer.network
            network.load_state_dict({name: weights[_to_file_key(name)] for name in network.state_dict()})
        except SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError:
            raise InputError(f"{path} is not a network from `hmmhtr train-network`, or is damaged.") from None
        return recognizer
