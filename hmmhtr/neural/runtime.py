"""The device and the threads that PyTorch computes on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def use_one_thread() -> Iterator[None]:
    """Disable PyTorch's own threads. The caller's threads divide the work, and the rounding is independent of them."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
