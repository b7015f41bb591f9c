"""Hidden Markov models: alphabet, topology, Gaussian mixtures, graphs, forward-backward and forced alignment."""
