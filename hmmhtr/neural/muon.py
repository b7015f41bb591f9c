"""The Muon optimizer (Jordan et al., 2024): momentum whose singular values are all set to about 1.

`torch.optim.Muon` accepts no convolution kernels, and computes in bfloat16, which most processors have to emulate.
"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ITERATION_COUNT = 5
UPDATE_RMS = 0.2  # that of a typical AdamW update, so that both share a learning rate (Liu et al., 2025)
# The matrices that a parameter stacks, by the start of its name: the gates of an LSTM, and those of four 2D LSTMs.
BLOCK_COUNTS = {"weight_ih": 4, "weight_hh": 4, "gate_weights": 20}


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return about U V^T for each matrix U S V^T of the batch, by iterating X <- a X + (b A + c A^2) X, A = X X^T."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class MuonParameter:
    """A weight tensor with its momentum. Its rows form `block_count` matrices, such as the four gates of an LSTM."""

    def __init__(self, parameter: Tensor, block_count: int) -> None:
        self.parameter = parameter
        self.velocity = parameter.new_zeros(block_count, len(parameter) // block_count, parameter[0].numel())

    @torch.no_grad()
    def apply_gradient(self, learning_rate: float, weight_decay: float) -> None:
        gradient = self.parameter.grad.reshape(self.velocity.shape)
        self.velocity.mul_(MOMENTUM).add_(gradient)
        update = orthogonalize_matrices(gradient + MOMENTUM * self.velocity).reshape(self.parameter.shape)
        self.parameter.mul_(1 - learning_rate * weight_decay)
        self.parameter.sub_(update, alpha=learning_rate * UPDATE_RMS * max(self.velocity.shape[1:]) ** 0.5)


class MuonAdam:
    """Muon for the matrices of `module`, and AdamW for its vectors and for the layers named in `adam_layers`."""

    def __init__(self, module: torch.nn.Module, weight_decay: float, adam_layers: tuple[str, ...]) -> None:
        self.weight_decay, self.muon_parameters, adam_parameters = weight_decay, list[MuonParameter](), []
        for name, parameter in module.named_parameters():
            if parameter.ndim > 1 and not name.startswith(adam_layers):
                counts = (count for key, count in BLOCK_COUNTS.items() if name.rpartition(".")[2].startswith(key))
                self.muon_parameters.append(MuonParameter(parameter, next(counts, 1)))
            else:
                adam_parameters.append(parameter)
        self.adam = torch.optim.AdamW(adam_parameters, weight_decay=weight_decay, fused=True)

    def apply_gradients(self, learning_rate: float, map_tasks: Callable[..., Iterable[object]] = map) -> None:
        """`map_tasks` may run the independent updates in parallel."""
        self.adam.param_groups[0]["lr"] = learning_rate
        tasks = [partial(item.apply_gradient, learning_rate, self.weight_decay) for item in self.muon_parameters]
        list(map_tasks(call, [self.adam.step, *tasks]))

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict(), "velocities": [item.velocity for item in self.muon_parameters]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        for item, velocity in zip(self.muon_parameters, state["velocities"], strict=True):
            item.velocity.copy_(velocity)
