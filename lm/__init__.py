"""N-gram language models: tokenization, Kneser-Ney estimation, interpolation, ARPA files and the lookup trie."""
