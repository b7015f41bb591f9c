"""Kaldi's text formats for the lexicon transducer and the HMM topology. Each character is one phone."""

import math
from collections.abc import Iterator, Mapping, Sequence

from hmmhtr.lm.tokenization import SPACE, is_punctuation, split_symbols

SPACE_PHONE = 1
SPACE_PROBABILITY = 0.95  # between two words, and at the start of a line
LETTER_STATE_COUNT, PUNCTUATION_STATE_COUNT = 5, 2

type Phones = Mapping[str, int]  # the ids of the characters, which start after SPACE_PHONE


def list_disambiguation_symbols(phones: Phones) -> range:
    """Return the ids that mark a back-off arc, the end of a word and the end of a space."""
    return range(len(phones) + 2, len(phones) + 5)


def format_word_table(words: Sequence[str]) -> Iterator[str]:
    return (f"{word} {word_id}" for word_id, word in enumerate(["<eps>", *words, "#0", "<s>", "</s>"]))


def format_lexicon(words: Sequence[str], phones: Phones, penalty: float) -> Iterator[str]:
    """Yield the rows for `fstcompile` of the transducer from phones to `words`, each of which costs `penalty`.

    If `words` includes SPACE, they are the tokens of a character model, and only the margins have an optional space.
    """
    backoff_symbol, word_end_symbol, space_end_symbol = list_disambiguation_symbols(phones)
    start, boundary, before_space, after_space, before_margin, after_margin = range(6)
    space_cost, no_space_cost = -math.log(SPACE_PROBABILITY), -math.log(1 - SPACE_PROBABILITY)
    yield f"{start} {boundary} 0 0 {no_space_cost}"
    yield f"{start} {before_space} 0 0 {space_cost}"
    yield f"{before_space} {after_space} {SPACE_PHONE} 0"
    yield f"{after_space} {boundary} {space_end_symbol} 0"
    yield f"{boundary} {boundary} {backoff_symbol} {len(words) + 1}"
    yield f"{boundary}"
    word_exits = {boundary: no_space_cost, before_space: space_cost}
    if SPACE in words:
        word_exits = {boundary: 0}
        yield f"{boundary} {before_margin} {SPACE_PHONE} 0"
        yield f"{before_margin} {after_margin} {space_end_symbol} 0"
        yield f"{after_margin}"
    state = after_margin
    for word_id, word in enumerate(words, 1):
        first_phone, *other_phones = [SPACE_PHONE] if word == SPACE else map(phones.get, split_symbols(word))
        state += 1
        yield f"{boundary} {state} {first_phone} {word_id} {penalty}"
        for phone in other_phones:
            yield f"{state} {state + 1} {phone} 0"
            state += 1
        yield from (f"{state} {target} {word_end_symbol} 0 {cost}" for target, cost in word_exits.items())


def format_topology(phones: Phones) -> Iterator[str]:
    """Yield the rows of a file with a left-to-right HMM for each phone."""
    phones_by_state_count = {1: [SPACE_PHONE]}
    for symbol, phone in phones.items():
        state_count = PUNCTUATION_STATE_COUNT if is_punctuation(symbol) else LETTER_STATE_COUNT
        phones_by_state_count.setdefault(state_count, []).append(phone)
    yield "<Topology>"
    for state_count, phone_ids in phones_by_state_count.items():
        yield f"<TopologyEntry> <ForPhones> {' '.join(map(str, phone_ids))} </ForPhones>"
        for state in range(state_count):
            transitions = f"<Transition> {state} 0.75 <Transition> {state + 1} 0.25"
            yield f"<State> {state} <PdfClass> {state} {transitions} </State>"
        yield f"<State> {state_count} </State> </TopologyEntry>"
    yield "</Topology>"
