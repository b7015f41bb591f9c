"""Progress on standard error: the messages of the logger `hmmhtr`, and progress bars."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_logger = logging.getLogger("hmmhtr")
_HANDLER_NAME = "hmmhtr.progress"


@contextmanager
def show_progress(is_enabled: bool = True) -> Iterator[None]:
    """If `is_enabled`, print the package's messages and progress bars during the block."""
    if not is_enabled or _is_progress_enabled():
        yield
        return
    handler, previous_level = logging.StreamHandler(sys.stderr), _logger.level
    handler.name = _HANDLER_NAME
    _logger.addHandler(handler)
    _logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(previous_level)


def track_progress[Item](items: Iterable[Item], item_count: int | None, label: str) -> Iterator[Item]:
    """Yield `items`, with a progress bar if there is a `label` and progress is shown on a terminal."""
    if not (label and _is_progress_enabled() and sys.stderr.isatty()):
        yield from items
        return
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress_bar:
        yield from progress_bar.track(items, item_count, description=label)


def _is_progress_enabled() -> bool:
    return any(handler.name == _HANDLER_NAME for handler in _logger.handlers)
