"""What a page needs to say for its run to be repeated."""

from typing import NamedTuple


class Invocation(NamedTuple):
    command: str  # quoted for a POSIX shell
    date: str
    corpus_names: dict[str, str]  # the paths of the data as they were given, by split
