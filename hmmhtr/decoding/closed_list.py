"""Ranking the entries of a closed list against the emission scores of an HMM or a network."""

import logging
from collections.abc import Callable, Iterable, Sequence

from hmmhtr.data.lines import Line
from hmmhtr.data.results import Alternative, Reading
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.lm.ngrams import SPECIAL_TOKENS
from hmmhtr.search.list_decoder import ListDecoder
from hmmhtr.settings import Settings

REPORTED_RANKS = (1, 5, 10)

logger = logging.getLogger(__name__)


def build_list_decoder(
    model: EmissionModel, entries: Iterable[str], to_scan_order: Callable[[str], str]
) -> ListDecoder:
    alphabet = model.alphabet
    entries = sorted(set(map(normalize_text, entries)) - SPECIAL_TOKENS - {""})
    encodable_entries = [entry for entry in entries if len(alphabet.encode_line(entry.split())) > 1]
    if not encodable_entries:
        raise InputError("the model's alphabet can spell no entry of the list. Check its script and its letter case.")
    if incomplete_entries := [entry for entry in entries if alphabet.find_unknown_symbols(entry)]:
        entry_list = format_truncated_list(incomplete_entries)
        logger.info(
            "%d entries have symbols that the model lacks and ignores: %s.", len(incomplete_entries), entry_list
        )
    return ListDecoder(alphabet, model.topology, encodable_entries, to_scan_order)


def rank_scores(decoder: ListDecoder, line_id: str, scores: EmissionScores, settings: Settings, top: int) -> Reading:
    """Return a reading whose `alternatives` are the `top` best entries."""
    ranking = tuple(Alternative(*entry) for entry in decoder.rank_entries(scores, settings, top))
    return Reading(line_id, ranking[0].text if ranking else "", alternatives=ranking)


def compute_top_n_rates(lines: Sequence[Line], readings: Sequence[Reading], top: int) -> dict[int, float]:
    """Return, for each of REPORTED_RANKS up to `top`, the fraction of transcripts ranked at or above it."""
    transcript_rankings = [
        (line.text, reading.alternatives) for line, reading in zip(lines, readings, strict=True) if line.text
    ]
    return {
        rank: sum(text in (entry.text for entry in ranking[:rank]) for text, ranking in transcript_rankings)
        / len(transcript_rankings)
        for rank in REPORTED_RANKS
        if transcript_rankings and rank <= top
    }
