"""One parser or writer for each file format."""
