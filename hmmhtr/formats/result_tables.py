"""Results as TSV, plain text and JSON Lines. The headings and keys here are released formats."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from hmmhtr.data.lines import SkippedItem
from hmmhtr.data.results import Reading, Word
from hmmhtr.formats.delimited import format_tsv

READING_HEADER = ("id", "text")
ALIGNMENT_HEADER = ("id", "fit", "text")
RANK_HEADER = ("id", "rank", "score", "text")
HIT_HEADER = ("query", "id", "score", "text", "left", "top", "right", "bottom")
SKIPPED_HEADER = ("file", "id", "reason")
READING_KEYS = ("id", "text", "score", "words")


def format_readings_tsv(readings: Iterable[Reading]) -> Iterator[str]:
    return format_tsv(chain([READING_HEADER], ((reading.id, reading.text) for reading in readings)))


def format_readings_text(readings: Iterable[Reading]) -> Iterator[str]:
    return (f"{reading.text}\n" for reading in readings)


def format_readings_jsonl(readings: Iterable[Reading]) -> Iterator[str]:
    return (json.dumps(_serialize_reading(reading), ensure_ascii=False) + "\n" for reading in readings)


def format_alignment_scores(alignments: Iterable[Reading]) -> Iterator[str]:
    rows = ((line.id, "-inf" if line.score is None else f"{line.score:.2f}", line.text) for line in alignments)
    return format_tsv([ALIGNMENT_HEADER, *rows])


def format_rankings(readings: Iterable[Reading]) -> Iterator[str]:
    rows = (
        (reading.id, rank, f"{score:.2f}", text)
        for reading in readings
        for rank, (text, score) in enumerate(reading.alternatives or [("", -math.inf)], 1)
    )
    return format_tsv([RANK_HEADER, *rows])


def format_skipped_items(skipped: Iterable[SkippedItem]) -> Iterator[str]:
    return format_tsv([SKIPPED_HEADER, *((item.file, item.id, item.reason) for item in skipped)])


def _serialize_reading(reading: Reading) -> dict[str, object]:
    values = reading.id, reading.text, reading.score, list(map(_serialize_word, reading.words))
    record: dict[str, object] = dict(zip(READING_KEYS, values, strict=True))
    if reading.alternatives:
        record["alternatives"] = [{"text": text, "score": score} for text, score in reading.alternatives]
    if reading.problem:
        record["problem"] = reading.problem
    return record


def _serialize_word(word: Word) -> dict[str, object]:
    characters = [{"text": character.text, "box": character.box} for character in word.characters]
    return {"text": word.text, "box": word.box, "characters": characters, "confidence": word.confidence}


READING_FORMATTERS: dict[str, Callable[[Iterable[Reading]], Iterator[str]]] = {
    "tsv": format_readings_tsv,
    "text": format_readings_text,
    "jsonl": format_readings_jsonl,
}
