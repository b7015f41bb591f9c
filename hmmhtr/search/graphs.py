"""The search networks: a lexical prefix tree, a character loop, the union of the two, and a closed list."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from hmmhtr.hmm.alphabet import WHITESPACE, Alphabet
from hmmhtr.hmm.graph import NO_TOKEN
from hmmhtr.hmm.joining import WORD_BOUNDARY, Junction
from hmmhtr.hmm.topology import (
    BYPASS_MARGIN,
    BYPASS_WHITESPACE,
    ENTER_MARGIN,
    ENTER_WHITESPACE,
    Topology,
    expand_run_lengths,
)
from hmmhtr.lm.tokenization import SpacingRules
from hmmhtr.search.graph_builder import FINAL_NODE, START_NODE, GraphBuilder, SearchGraph


class OovBoundaryIds(NamedTuple):
    """The token ids before and after the characters of an out-of-vocabulary (OOV) word."""

    start: int
    end: int


def build_lexicon_tree(
    alphabet: Alphabet, topology: Topology, word_ids: Mapping[str, int], spacing: SpacingRules
) -> SearchGraph:
    """Return the graph that accepts any sequence of the words in `word_ids`, which maps each to its token id."""
    builder = GraphBuilder(topology)
    word_start, word_end = _add_word_loop(builder, space_token=NO_TOKEN)
    _add_lexicon(builder, alphabet, word_ids, spacing, word_start, word_end)
    return builder.build_graph()


def build_character_loop(
    alphabet: Alphabet, topology: Topology, symbol_ids: Mapping[str, int], space_token: int
) -> SearchGraph:
    """Return the graph that accepts any sequence of the symbols in `symbol_ids`, with optional single spaces."""
    builder = GraphBuilder(topology)
    word_start, word_end = _add_word_loop(builder, space_token=space_token)
    _add_character_loop(builder, alphabet, symbol_ids, word_start, word_end)
    return builder.build_graph()


def build_open_vocabulary_graph(
    alphabet: Alphabet,
    topology: Topology,
    word_ids: Mapping[str, int],
    spacing: SpacingRules,
    symbol_ids: Mapping[str, int],
    oov_boundary_ids: OovBoundaryIds,
) -> SearchGraph:
    """Return the graph that accepts any sequence of the words in `word_ids` and of OOV words.

    An OOV word is a sequence of the symbols in `symbol_ids` between the two tokens of `oov_boundary_ids`.
    """
    builder = GraphBuilder(topology)
    word_start, word_end = _add_word_loop(builder, space_token=NO_TOKEN)
    _add_lexicon(builder, alphabet, word_ids, spacing, word_start, word_end)
    oov_start, oov_end = builder.add_non_emitting_nodes(2)
    builder.add_epsilon_arc(word_start, oov_start, token=oov_boundary_ids.start)
    _add_character_loop(builder, alphabet, symbol_ids, oov_start, oov_end)
    builder.add_epsilon_arc(oov_end, word_end, token=oov_boundary_ids.end)
    return builder.build_graph()


def build_list_graph(alphabet: Alphabet, topology: Topology, entry_ids: Mapping[str, int]) -> SearchGraph:
    """Return the graph that accepts exactly one of the entries in `entry_ids`, which may contain spaces.

    Each entry has a separate final margin, so that different entries never recombine.
    """
    builder = GraphBuilder(topology)
    (entry_start,) = builder.add_non_emitting_nodes(1)
    _add_optional_whitespace(builder, START_NODE, entry_start, ENTER_MARGIN, BYPASS_MARGIN)
    spellings = {token: alphabet.encode_line(text.split())[1:] for text, token in entry_ids.items()}
    character_indices, context_ids = topology.expand_states(np.concatenate(list(spellings.values())))
    entry_indices = expand_run_lengths(np.array(list(map(len, spellings.values()))))[0]
    builder.add_paths(
        entry_start,
        FINAL_NODE,
        np.fromiter(spellings, int),
        lengths=np.bincount(entry_indices[character_indices]),
        emission_ids=topology.emission_ids.ravel()[context_ids],
    )
    return builder.build_graph()


def _add_word_loop(builder: GraphBuilder, space_token: int) -> tuple[int, int]:
    """Add the two margins and the whitespace between words. Return the nodes at which a word starts and ends."""
    word_start, word_end, whitespace_start = builder.add_non_emitting_nodes(3)
    _add_optional_whitespace(builder, START_NODE, word_start, ENTER_MARGIN, BYPASS_MARGIN)
    builder.add_epsilon_arc(word_end, whitespace_start, token=space_token)
    _add_optional_whitespace(builder, whitespace_start, word_start, ENTER_WHITESPACE, BYPASS_WHITESPACE)
    _add_optional_whitespace(builder, word_end, FINAL_NODE, ENTER_MARGIN, BYPASS_MARGIN)
    return word_start, word_end


def _add_optional_whitespace(
    builder: GraphBuilder, source: int, target: int, entry_transition_id: int, bypass_transition_id: int
) -> None:
    """Connect `source` to `target` through the whitespace model and by an arc that bypasses it (optional silence)."""
    (entry_node,) = builder.add_non_emitting_nodes(1)
    builder.add_epsilon_arc(source, entry_node, transition_id=entry_transition_id)
    builder.add_epsilon_arc(source, target, transition_id=bypass_transition_id)
    context_ids = builder.topology.expand_states(np.array([WHITESPACE]))[1]
    emission_ids = builder.topology.emission_ids.ravel()[context_ids]
    builder.add_paths(entry_node, target, NO_TOKEN, lengths=np.array([len(emission_ids)]), emission_ids=emission_ids)


def _add_lexicon(
    builder: GraphBuilder,
    alphabet: Alphabet,
    word_ids: Mapping[str, int],
    spacing: SpacingRules,
    word_start: int,
    word_end: int,
) -> None:
    """Add the words. If whitespace between words is mandatory, tokens that attach to a neighbor can bypass it."""
    if builder.topology.is_whitespace_optional:
        _add_words(builder, alphabet, word_ids, word_start, word_end)
        return
    attached_start, attached_end = builder.add_non_emitting_nodes(2)
    builder.add_epsilon_arc(word_start, attached_start)
    builder.add_epsilon_arc(word_end, attached_start)
    builder.add_epsilon_arc(attached_end, word_start)
    builder.add_epsilon_arc(attached_end, word_end)
    ids_by_attachment = defaultdict[tuple[bool, bool], dict[str, int]](dict)
    for word, token in word_ids.items():
        ids_by_attachment[word in spacing.attach_left, word in spacing.attach_right][word] = token
    for (attaches_left, attaches_right), group_word_ids in ids_by_attachment.items():
        source = attached_start if attaches_left else word_start
        target = attached_end if attaches_right else word_end
        _add_words(builder, alphabet, group_word_ids, source, target)


def _add_words(
    builder: GraphBuilder, alphabet: Alphabet, word_ids: Mapping[str, int], source: int, target: int
) -> None:
    """Add a path from `source` to `target` for each word that `alphabet` can encode."""
    # Whitespace separates the concatenated words and is the context of their outer characters. Its states are dropped.
    spellings = {
        token: [*spelling, WHITESPACE] for word, token in word_ids.items() if (spelling := alphabet.encode_word(word))
    }
    character_ids = np.fromiter(chain.from_iterable(spellings.values()), np.int32)
    character_indices, context_ids = builder.topology.expand_states(character_ids)
    is_whitespace = character_ids == WHITESPACE
    is_word_state = ~is_whitespace[character_indices]
    lengths = np.bincount(np.cumsum(is_whitespace)[character_indices[is_word_state]], minlength=len(spellings))
    emission_ids = builder.topology.emission_ids.ravel()[context_ids[is_word_state]]
    builder.add_paths(source, target, np.fromiter(spellings, int), lengths=lengths, emission_ids=emission_ids)


def _add_character_loop(
    builder: GraphBuilder, alphabet: Alphabet, symbol_ids: Mapping[str, int], source: int, target: int
) -> None:
    """Add a loop of context-dependent character models between `source` and `target`.

    Each pair of adjacent symbols gets one path: the trailing states of the left symbol, which depend on the right one,
    then the leading states of the right symbol, which depend on the left one. So paths recombine, and a symbol's token
    is output, at the point where the symbol no longer depends on its left context.
    """
    topology = builder.topology
    # Index 0 is the word boundary. A symbol of a joining script has one index for each of its positional forms.
    units = [(NO_TOKEN, WORD_BOUNDARY, WHITESPACE)] + [
        (token, arc, model_id)
        for symbol, token in symbol_ids.items()
        for arc, model_id in alphabet.list_form_arcs(symbol)
    ]
    tokens, junctions, model_ids = np.array([(token, arc.target, model_id) for token, arc, model_id in units]).T
    can_follow = np.array([[junction in arc.sources for _, arc, _ in units] for junction in Junction])
    leading_counts = np.where(model_ids == WHITESPACE, 0, topology.left_context_state_counts[model_ids])
    trailing_counts = np.where(model_ids == WHITESPACE, 0, topology.state_counts[model_ids] - leading_counts)

    # Symbols that are equivalent as left contexts form one class, which has one non-emitting node.
    signatures = np.column_stack(
        [model_ids == WHITESPACE, model_ids * (trailing_counts > 0), junctions, topology.context_classes[model_ids]]
    )
    class_by_signature: dict[bytes, int] = {}
    class_ids = np.array([class_by_signature.setdefault(row.tobytes(), len(class_by_signature)) for row in signatures])
    nodes = np.concatenate([[source], builder.add_non_emitting_nodes(len(class_by_signature) - 1)])[class_ids]
    representatives = np.unique(class_ids, return_index=True)[1]
    is_valid_pair = can_follow[junctions[representatives]]
    is_valid_pair[0, 0] = False  # two boundaries
    class_indices, right_indices = np.nonzero(is_valid_pair)
    left_indices = representatives[class_indices]

    lengths = trailing_counts[left_indices] + leading_counts[right_indices]
    path_indices, path_positions = expand_run_lengths(lengths)
    left_models = model_ids[left_indices][path_indices]
    right_models = model_ids[right_indices][path_indices]
    positions = path_positions - trailing_counts[left_indices][path_indices]  # negative within the left symbol
    state_models = np.where(positions < 0, left_models, right_models)
    emission_ids = topology.get_emission_ids(
        left_models, state_models, right_models, positions % topology.state_counts[state_models]
    )
    targets = np.where(right_indices == 0, target, nodes[right_indices])
    builder.add_paths(nodes[left_indices], targets, tokens[right_indices], lengths=lengths, emission_ids=emission_ids)
