"""Corpus loading: line images and their transcripts, with one reader for each input format."""
