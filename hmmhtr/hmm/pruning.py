"""Recovery from search failures that beam pruning causes."""

from collections.abc import Callable, Sequence


def retry_with_wider_beam[Result](
    search: Callable[[float], Result], beam_factors: Sequence[float], is_sufficient: Callable[[Result], bool] = bool
) -> Result:
    """Call `search` with each of `beam_factors` until its result `is_sufficient`. Return the last result."""
    for beam_factor in beam_factors:
        result = search(beam_factor)
        if is_sufficient(result):
            break
    return result
