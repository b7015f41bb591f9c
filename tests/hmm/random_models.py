"""Hypothesis strategies for small HMMs over the alphabet "abc", shared by the property tests of the kernels."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from hmmhtr import textbook
from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.graph import HmmGraph, build_training_graph
from hmmhtr.teaching.dense_hmm import convert_to_dense_hmm

ALPHABET = Alphabet.from_texts(["abc"])
RNGS = st.integers(0, 2**32).map(np.random.default_rng)
STATE_COUNTS = st.tuples(st.integers(1, 2), *[st.integers(1, 8)] * 3)  # whitespace, then each letter
WORD_LISTS = st.lists(st.text("abc", min_size=1, max_size=3), min_size=1, max_size=3)


class TranscriptHmm(NamedTuple):
    graph: HmmGraph
    hmm: textbook.HMM  # the dense equivalent of `graph`
    emission_ids: np.ndarray  # for each state of `hmm`


def build_transcript_hmm(topology, words):
    graph = build_training_graph(topology, ALPHABET.encode_line(words)).graph
    hmm, nodes = convert_to_dense_hmm(graph)
    return TranscriptHmm(graph, hmm, graph.emission_ids[nodes])
