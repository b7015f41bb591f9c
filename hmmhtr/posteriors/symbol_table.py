"""Symbol tables: the mapping from the columns of a CTC network's output to symbols."""

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from hmmhtr.common.files import PathLike, read_text_lines
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.hmm.ctc import BLANK
from hmmhtr.lm.tokenization import SPACE, split_symbols

BLANK_NAMES = ("<ctc>", "<blank>", "<blk>")
_MARKER = re.compile(r"<.+>|\[.+\]|#\d+")
_INDEXED_SYMBOL = re.compile(r"[ \t]*([^ \t].*?|[ \t])[ \t]+(\d+)\s*")  # PyLaia pads its symbols to one width


def read_symbols(path: PathLike, encoding: str = "utf-8") -> list[str]:
    """Return the symbols by index, from rows of a symbol and its index, rows of a symbol, or a JSON object."""
    text_lines = [text_line for text_line in read_text_lines(path, encoding) if text_line]
    matches = list(filter(None, map(_INDEXED_SYMBOL.fullmatch, text_lines)))
    if Path(path).suffix.lower() == ".json":
        indexed_symbols = _parse_json_symbols("".join(text_lines), path)
    elif len(matches) == sum(bool(text_line.strip()) for text_line in text_lines):
        indexed_symbols = sorted((int(match[2]), match[1]) for match in matches)
    else:
        indexed_symbols = list(enumerate(text_line.strip(" \t") or " " for text_line in text_lines))
    if not indexed_symbols or [index for index, _ in indexed_symbols] != list(range(len(indexed_symbols))):
        raise InputError(f"{path}: the symbols' indices must be those of the columns: 0, 1, 2 and so on, each once.")
    return [name for _, name in indexed_symbols]


def _parse_json_symbols(text: str, path: PathLike) -> list[tuple[int, str]]:
    """Return sorted indices and symbols. In kraken's codec, each symbol has a list of labels, and 0 is the blank."""
    try:
        indices = json.loads(text)
        if all(isinstance(labels, list) for labels in indices.values()):
            return sorted([(0, BLANK_NAMES[0]), *((int(label), name) for name, (label,) in indices.items())])
        return sorted((int(index), name) for name, index in indices.items())
    except ValueError, TypeError, AttributeError, OverflowError:
        raise InputError(
            f'{path} is not a JSON object with one index for each symbol, as in {{"a": 1}} or {{"a": [1]}}.'
        ) from None


def map_columns(names: Sequence[str], column_count: int, blank: str | None, space: str | None) -> list[str | None]:
    """Return the symbol of each column, in the format of `CtcModel`. A marker such as <unk> becomes None."""
    names = [unicodedata.normalize("NFC", name) for name in names]
    if column_count == len(names) + 1 and blank in ("first", "last"):
        names.insert(0 if blank == "first" else len(names), BLANK_NAMES[0])
    if column_count != len(names):
        hint = (
            " If the other is the blank, pass --blank first or --blank last." if column_count == len(names) + 1 else ""
        )
        raise InputError(f"the scores have {column_count} columns, and there are {len(names)} symbols.{hint}")
    blank_names = [{"first": names[0], "last": names[-1]}.get(blank, blank)] if blank else BLANK_NAMES
    blank_matches = [name for name in names if name in blank_names]
    if len(blank_matches) != 1:
        raise InputError("name the blank symbol with --blank: its name in the table, first or last.")
    if space and space not in names:
        raise InputError(f"--space {space}: there is no such symbol.")

    replacements = {name: None for name in names if _MARKER.fullmatch(name)} | {
        SPACE: " ",
        space: " ",
        blank_matches[0]: BLANK,
    }
    symbols = [replacements.get(name, name) for name in names]
    if multi_character_names := [name for name in symbols if name and len(split_symbols(name)) > 1]:
        raise InputError(
            f"each symbol must be one character, and these are not: {format_truncated_list(multi_character_names)}."
        )
    if duplicates := {name for name in symbols if name and symbols.count(name) > 1}:
        raise InputError(f"these symbols have two columns: {format_truncated_list(map(repr, sorted(duplicates)))}.")
    if " " not in symbols and (space_candidates := {"|", "▁", "_"} & set(symbols)):
        raise InputError(
            f"no symbol is a space. If {min(space_candidates)} stands for it, pass --space '{min(space_candidates)}'."
        )
    return symbols
