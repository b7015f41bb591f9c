"""A set of graph nodes as a bit array, whose iteration is in ascending order and skips 64 nodes at a time."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hmmhtr.common.jit import inlined, uint32


def create_node_set(node_count: int) -> np.ndarray:
    """Return a set whose only member is the sentinel `node_count`."""
    node_set = np.zeros(node_count // 64 + 1, np.int64)
    node_set[-1] = np.int64(1) << node_count % 64
    return node_set


@inlined
def add_node(node_set: np.ndarray, node: int) -> None:
    node_set[uint32(node >> 6)] |= 1 << (node & 63)


@inlined
def remove_node(node_set: np.ndarray, node: int) -> None:
    node_set[uint32(node >> 6)] &= ~(1 << (node & 63))


@inlined
def find_next_node(node_set: np.ndarray, node: int) -> int:
    """Return the smallest member of `node_set` above `node`, which must be below the sentinel."""
    word_index = (node + 1) >> 6
    bits = node_set[uint32(word_index)] & (-1 << ((node + 1) & 63))
    while not bits:
        word_index += 1
        bits = node_set[uint32(word_index)]
    return 64 * word_index + trailing_zeros(bits)
