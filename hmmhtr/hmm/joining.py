"""The positional forms of cursively joining scripts, from the Unicode property Joining_Type.

A form is written as in Unicode text: its symbol, with a zero-width joiner on each side on which it joins.
"Previous" and "next" refer to the writing direction.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import regex

JOINER = "\u200d"


class JoiningType(NamedTuple):
    joins_previous: bool  # whether the symbol can join on that side
    joins_next: bool
    is_transparent: bool  # a combining mark, across which its neighbors join


class Junction(IntEnum):
    """The state between two symbols of a word, in an automaton that accepts the valid sequences of forms."""

    CLOSED = 0  # the previous symbol cannot join the next one
    UNJOINED = 1  # it can but does not, so the next symbol must be unable to
    JOINED = 2


class FormArc(NamedTuple):
    """The arcs of that automaton for one form."""

    form: str
    sources: tuple[Junction, ...]
    target: Junction


WORD_BOUNDARY = FormArc(" ", (Junction.CLOSED, Junction.UNJOINED), Junction.CLOSED)


@cache
def get_joining_type(symbol: str) -> JoiningType:
    """Unicode names the types by visual side, for right-to-left text: R joins only the previous letter."""
    patterns = r"[\p{jt=D}\p{jt=R}\p{jt=C}]", r"[\p{jt=D}\p{jt=L}\p{jt=C}]", r"\p{jt=T}"
    return JoiningType(*(bool(regex.fullmatch(pattern, symbol)) for pattern in patterns))


def format_form(symbol: str, joins_previous: bool, joins_next: bool) -> str:
    return JOINER * joins_previous + symbol + JOINER * joins_next


def select_forms(symbols: Sequence[str]) -> list[str]:
    """Return the positional form of each of `symbols`, which are one word or several."""
    forms = list(symbols)
    previous_index = None
    for index, symbol in enumerate(symbols):
        joining_type = get_joining_type(symbol)
        if joining_type.is_transparent:
            continue
        if previous_index is not None and joining_type.joins_previous:
            forms[previous_index] += JOINER
            forms[index] = JOINER + symbol
        previous_index = index if joining_type.joins_next else None
    return forms


def iter_form_arcs(symbol: str) -> Iterator[FormArc]:
    """Yield every form that `symbol` can take, with the junctions before and after it."""
    can_join_previous, can_join_next, is_transparent = get_joining_type(symbol)
    if is_transparent:
        yield from (FormArc(symbol, (junction,), junction) for junction in Junction)
        return
    unjoined_sources = (Junction.CLOSED,) if can_join_previous else WORD_BOUNDARY.sources
    unjoined_target = Junction.UNJOINED if can_join_next else Junction.CLOSED
    for joins_previous in (False, True)[: 1 + can_join_previous]:
        for joins_next in (False, True)[: 1 + can_join_next]:
            yield FormArc(
                format_form(symbol, joins_previous, joins_next),
                (Junction.JOINED,) if joins_previous else unjoined_sources,
                Junction.JOINED if joins_next else unjoined_target,
            )


def list_similar_forms(form: str, symbol: str) -> list[str]:
    """Return the forms of `symbol`, the most similar to `form` first. The next side determines most of a shape."""
    return sorted(
        {arc.form for arc in iter_form_arcs(symbol)},
        key=lambda other: (
            other.endswith(JOINER) != form.endswith(JOINER),
            other.startswith(JOINER) != form.startswith(JOINER),
        ),
    )
