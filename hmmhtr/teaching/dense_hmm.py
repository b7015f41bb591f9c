"""Conversion of an HMM graph to a textbook HMM with a dense transition matrix, by epsilon removal."""

import numpy as np

from hmmhtr.errors import InputError
from hmmhtr.hmm.graph import NON_EMITTING, HmmGraph, build_training_graph
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.textbook import HMM


def convert_to_dense_hmm(graph: HmmGraph) -> tuple[HMM, np.ndarray]:
    """Return the HMM that is equivalent to `graph`, and the graph node of each of its states."""
    emitting_nodes = np.flatnonzero(graph.emission_ids != NON_EMITTING)
    final_node = len(graph.emission_ids) - 1

    def compute_log_transitions(node: int) -> np.ndarray:
        """Return the log probability from `node` to each node, summed over the paths through non-emitting nodes."""
        log_probabilities = np.full(final_node + 1, -np.inf)
        for arc in graph.arcs[graph.arc_offsets[node] : graph.arc_offsets[node + 1]]:
            target, weight = int(arc["target"]), float(arc["weight"])
            if graph.emission_ids[target] == NON_EMITTING and target != final_node:
                log_probabilities = np.logaddexp(log_probabilities, weight + compute_log_transitions(target))
            else:
                log_probabilities[target] = np.logaddexp(log_probabilities[target], weight)
        return log_probabilities

    log_start = compute_log_transitions(0)[emitting_nodes]
    log_transitions = np.array([compute_log_transitions(node) for node in emitting_nodes.tolist()])
    return HMM(log_start, log_transitions[:, emitting_nodes], log_transitions[:, final_node]), emitting_nodes


def build_text_hmm(optical_model: OpticalModel, text: str) -> tuple[HMM, np.ndarray, list[str]]:
    """Return the HMM of `text`, and the emission id and the character of each of its states."""
    alphabet = optical_model.alphabet
    if unknown_characters := alphabet.find_unknown_symbols(text):
        raise InputError(
            f"text contains the character {unknown_characters[0]!r}, which is not in the model's alphabet."
        )
    character_ids = alphabet.encode_line(text.split())
    if len(character_ids) == 1:
        raise InputError(f"text must contain at least one character that the model can encode; got {text!r}.")
    graph, character_indices, _ = build_training_graph(optical_model.topology, character_ids)
    hmm, nodes = convert_to_dense_hmm(graph)
    state_characters = [alphabet.model_names[character_id] for character_id in character_ids[character_indices[nodes]]]
    return hmm, graph.emission_ids[nodes], state_characters
