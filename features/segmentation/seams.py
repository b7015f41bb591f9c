"""Seam carving: the path between adjacent text lines that crosses the least foreground, by dynamic programming."""

import numpy as np

from ..jit import compiled

# Distances of a seam from the center line, in line pitches.
MIN_DISTANCE = 0.2
PREFERRED_DISTANCE = 0.5
MAX_DISTANCE = 0.95
DISTANCE_PENALTY = 0.15  # per line pitch of deviation from PREFERRED_DISTANCE; a foreground pixel costs 1
TRANSITION_PENALTY = 0.02  # per pixel of change in the distance


def find_seam(foreground: np.ndarray, x: np.ndarray, y: np.ndarray, line_pitch: float, direction: int) -> np.ndarray:
    """Return the seam's row in each of the columns `x`: above the center line `y` if `direction` is -1, below if 1."""
    distances = np.arange(int(MIN_DISTANCE * line_pitch), int(MAX_DISTANCE * line_pitch) + 2)
    rows = np.clip(np.rint(y).astype(int)[:, None] + direction * distances, 0, len(foreground) - 1)
    costs = foreground[rows, x[:, None]] + DISTANCE_PENALTY * np.abs(distances / line_pitch - PREFERRED_DISTANCE)
    return rows[np.arange(len(x)), _find_min_cost_path(costs)]


@compiled
def _find_min_cost_path(costs: np.ndarray) -> np.ndarray:
    """Return the (steps,) state sequence of minimum cost, by the Viterbi algorithm.

    A transition changes the state index by at most 2.

    costs: (steps, states) local costs. A step is an image column, and a state is a distance from the center line.
    """
    step_count, state_count = costs.shape
    path_costs = costs.copy()
    backpointers = np.zeros(costs.shape, np.int32)
    for step in range(1, step_count):
        for state in range(state_count):
            min_cost = np.inf
            for previous_state in range(max(state - 2, 0), min(state + 3, state_count)):
                transition_cost = abs(previous_state - state) * (TRANSITION_PENALTY + costs[step, previous_state] / 2)
                cost = path_costs[step - 1, previous_state] + transition_cost
                if cost < min_cost:
                    min_cost = cost
                    backpointers[step, state] = previous_state
            path_costs[step, state] += min_cost
    path = np.full(step_count, path_costs[-1].argmin())
    for step in range(step_count - 1, 0, -1):
        path[step - 1] = backpointers[step, path[step]]
    return path
