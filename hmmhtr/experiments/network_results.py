"""The results of an experiment with a network, without the network, so that reports need no PyTorch."""

from typing import Any, NamedTuple

import numpy as np

from hmmhtr.experiments.results import SplitResult


class Epoch(NamedTuple):
    loss: float  # per symbol, with a paragraph reader's losses for attention and stop
    cer: float  # of the best path, on validation lines


class TrainingHistory(NamedTuple):
    epochs: list[Epoch]
    plateau_epoch: int | None  # the number of the epoch at which the validation CER had stopped falling, if it did
    seconds: float

    def describe_convergence(self) -> str:
        best_index = min(reversed(range(len(self.epochs))), key=lambda index: self.epochs[index].cer)
        result = f"The weights are those of epoch {best_index + 1} of {len(self.epochs)}."
        if self.plateau_epoch:
            return f"Converged: the validation CER had stopped falling at epoch {self.plateau_epoch}. {result}"
        return (
            f"Not converged: --epochs made the learning rate decay before the validation CER stopped falling. {result}"
        )

    def to_dict(self) -> dict[str, object]:
        return {"epochs": [epoch._asdict() for epoch in self.epochs], "converged": self.plateau_epoch is not None}


class AttendedParagraph(NamedTuple):
    id: str
    ink: np.ndarray  # (rows, columns) uint8
    weights: np.ndarray  # (steps, feature rows, attention columns), which span the image evenly
    hypotheses: list[str]  # the best path of each step
    references: list[str]  # the rows of the transcript


class NetworkExperiment(NamedTuple):
    details: dict[str, Any]  # as in `results.json`
    split_results: dict[str, SplitResult]
    histories: dict[str, TrainingHistory]  # of the network, after that of a paragraph reader's encoder
    paragraphs: list[AttendedParagraph]  # of the validation set, for a paragraph reader
