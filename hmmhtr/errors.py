"""The exceptions that report an error in the input rather than in the program."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An error that the user can correct. The message names the file, the position and the remedy."""


class LineError(InputError):
    """One line is unusable. A batch lists it as skipped and continues."""


def format_truncated_list(items: Iterable[object], limit: int = 5) -> str:
    """Return the first `limit` items, separated by commas, and the count of the others."""
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


@contextmanager
def require_extra(extra: str, subject: str = "this") -> Iterator[None]:
    """Turn a failed import in the block into an `InputError` that names the package extra `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{subject} requires {error.name}. Install hmmhtr with its extra: pip install '.[{extra}]'"
        ) from None
