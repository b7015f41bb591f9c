"""Decoding: from emission scores to token sequences, by Viterbi beam search over a lexical prefix tree.

Read the modules in this order:

1. `graphs`: the search networks (lexicon tree, character loop, open vocabulary, closed list).
2. `graph_builder`: prefix merging, and the arrays of the resulting `SearchGraph`.
3. `beam_search`: time-synchronous Viterbi search by token passing, with beam and histogram pruning.
4. `lookahead`: language-model look-ahead, which the search applies at each fork of the tree.
5. `decoder`: the Python interface, and the traceback. `list_decoder` specializes it to isolated words.
6. `lattice`, `lattice_paths`, `slf`: lattice generation; N-best lists, sampling and pruning; HTK's file format.
"""
