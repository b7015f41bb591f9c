"""The front end: preprocessing, line segmentation, normalization and sliding-window feature extraction."""
