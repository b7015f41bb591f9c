"""Keyword spotting with a probabilistic inverted index."""
