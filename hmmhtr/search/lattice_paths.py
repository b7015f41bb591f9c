"""Algorithms on lattices: N-best lists by A* search, posterior sampling, and forward-backward pruning."""

import heapq
from collections import Counter
from collections.abc import Iterator
from functools import cache

import numpy as np

from hmmhtr.common.jit import kernel
from hmmhtr.search.lattice import Lattice

# A path's score divided by the LM scale is a log probability. A factor below 1 flattens the posteriors, so that they
# still discriminate between words of high confidence.
POSTERIOR_SCALE = 0.7


def iterate_best_paths(lattice: Lattice, lm_scale: float, penalties: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the score and the links of the best path of each distinct token sequence, in order of decreasing score.

    This is a backward A* search whose heuristic is each vertex's exact forward Viterbi score (Soong and Huang, 1991).
    """
    links, offsets = lattice.sort_links_by_target()
    link_scores = lattice.compute_link_scores(lm_scale, penalties, links)
    forward_scores = _compute_forward_scores(links, link_scores, lattice.vertex_count, np.maximum)
    best_scores = forward_scores[links["source"]] + link_scores  # of a path from the start through each link
    final_vertex = lattice.vertex_count - 1

    @cache
    def list_incoming_links(vertex: int) -> list[tuple[int, int, int, float, float]]:
        """Return the index, source, token, score and best score of each link into `vertex`, best first."""
        indices = offsets[vertex] + np.argsort(-best_scores[offsets[vertex] : offsets[vertex + 1]], kind="stable")
        columns = indices, links["source"][indices], links["token"][indices], link_scores[indices], best_scores[indices]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def push_link(vertex: int, rank: int, tokens: tuple[int, ...], indices: tuple[int, ...], score: float) -> None:
        """Queue the link of `rank` into `vertex`, before the path with `tokens`, link `indices` and `score`."""
        if rank < len(incoming_links := list_incoming_links(vertex)):
            heapq.heappush(heap, (-incoming_links[rank][-1] - score, vertex, rank, tokens, indices, score))

    heap, visited = list[tuple[float, int, int, tuple[int, ...], tuple[int, ...], float]](), set()
    push_link(final_vertex, 0, (), (), 0.0)
    while heap:
        _, vertex, rank, tokens, indices, score = heapq.heappop(heap)
        push_link(vertex, rank + 1, tokens, indices, score)  # a link is queued only after all better ones are taken
        index, source, token, link_score, _ = list_incoming_links(vertex)[rank]
        tokens, indices, score = (token, *tokens), (index, *indices), score + link_score
        if (source, tokens) not in visited:
            visited.add((source, tokens))
            if source == 0:
                yield score, links[list(indices)]
            push_link(source, 0, tokens, indices, score)


def sample_paths(
    lattice: Lattice, lm_scale: float, penalties: np.ndarray, sample_count: int
) -> list[tuple[np.ndarray, int]]:
    """Sample `sample_count` paths with a fixed seed, and return one for each distinct token sequence, with its count.

    A path's posterior is proportional to exp(POSTERIOR_SCALE * score / `lm_scale`). The method is forward filtering,
    backward sampling.
    """
    links, offsets = lattice.sort_links_by_target()
    link_scores = lattice.compute_link_scores(lm_scale, penalties, links) * (POSTERIOR_SCALE / lm_scale)
    forward_scores = _compute_forward_scores(links, link_scores, lattice.vertex_count, np.logaddexp)
    link_probabilities = np.exp(forward_scores[links["source"]] + link_scores - forward_scores[links["target"]])
    max_path_length = int(_compute_forward_scores(links, np.ones(len(links)), lattice.vertex_count, np.maximum)[-1])
    reversed_paths = np.full((sample_count, max_path_length), -1, np.int32)
    uniform_samples = np.random.default_rng(0).random(reversed_paths.shape)
    _sample_backward(links, offsets, link_probabilities, uniform_samples, reversed_paths)
    token_sequences = list(map(np.ndarray.tobytes, np.append(links["token"], -1)[reversed_paths]))
    counts, paths = Counter(token_sequences), dict(zip(token_sequences, reversed_paths, strict=True))
    return [(links[path[path >= 0][::-1]], counts[sequence]) for sequence, path in paths.items()]


def prune_lattice(
    lattice: Lattice, lm_scale: float, penalties: np.ndarray, max_link_count: int | None = None
) -> Lattice:
    """Return `lattice` with only the links on complete paths: at most `max_link_count`, on the best-scoring paths.

    The links of the best path, and of any that ties with it, are always kept.
    """
    links, final_vertex = lattice.links, lattice.vertex_count - 1
    link_scores = lattice.compute_link_scores(lm_scale, penalties, links)
    reversed_links = links[::-1].copy()
    reversed_links["source"] = final_vertex - links["target"][::-1]
    reversed_links["target"] = final_vertex - links["source"][::-1]
    reversed_scores = link_scores[::-1].copy()
    forward_scores = _compute_forward_scores(links, link_scores, lattice.vertex_count, np.maximum)
    backward_scores = _compute_forward_scores(reversed_links, reversed_scores, lattice.vertex_count, np.maximum)[::-1]
    best_path_scores = forward_scores[links["source"]] + link_scores + backward_scores[links["target"]]
    threshold = -np.inf
    if max_link_count and max_link_count < len(links):
        # The tolerance prevents rounding errors from separating a link from the others on its best path.
        threshold = min(np.sort(best_path_scores)[-max_link_count] + 1e-6, best_path_scores.max() - 1e-6)
    return lattice._replace(links=links[best_path_scores > threshold])


def _compute_forward_scores(
    links: np.ndarray, link_scores: np.ndarray, vertex_count: int, semiring_add: np.ufunc
) -> np.ndarray:
    """Return each vertex's forward score. `semiring_add` is np.maximum (Viterbi) or np.logaddexp (sum over paths)."""
    forward_scores = np.full(vertex_count, -np.inf)
    _run_forward_pass(links, link_scores, semiring_add is np.maximum, forward_scores)
    return forward_scores


@kernel
def _run_forward_pass(links: np.ndarray, link_scores: np.ndarray, use_maximum: bool, scores: np.ndarray) -> None:
    """Run the forward recursion over a lattice.

    Args:
        links: (links,) LINK, in topological order.
        link_scores: (links,) in the log domain.
        use_maximum: whether to take the maximum over paths instead of the sum.
        scores: (vertices,) output, filled with minus infinity; the forward score of each vertex.
    """
    scores[0] = 0.0
    for index in range(len(links)):
        link = links[index]
        target_score = scores[link.target]
        path_score = scores[link.source] + link_scores[index]
        scores[link.target] = max(target_score, path_score) if use_maximum else np.logaddexp(target_score, path_score)


@kernel
def _sample_backward(
    links: np.ndarray,
    offsets: np.ndarray,
    link_probabilities: np.ndarray,
    uniform_samples: np.ndarray,
    reversed_paths: np.ndarray,
) -> None:
    """Sample paths from the final vertex back to vertex 0, choosing each link by inverse transform sampling.

    Args:
        links: (links,) LINK, sorted by target.
        offsets: (vertices + 1,) the links into vertex v are links[offsets[v] : offsets[v + 1]].
        link_probabilities: (links,) the probability of each link, given its target.
        uniform_samples: (samples, maximum path length) random numbers in [0, 1).
        reversed_paths: (samples, maximum path length) output; each row starts with a path's link indices, last first.
    """
    for sample_index in range(len(reversed_paths)):
        vertex = len(offsets) - 2
        position = 0
        while vertex > 0:
            link_index = offsets[vertex]
            remainder = uniform_samples[sample_index, position] - link_probabilities[link_index]
            while remainder > 0 and link_index + 1 < offsets[vertex + 1]:
                link_index += 1
                remainder -= link_probabilities[link_index]
            reversed_paths[sample_index, position] = link_index
            vertex = links[link_index].source
            position += 1
