"""Bounding boxes of words and characters in page coordinates, from a forced alignment."""

from collections.abc import Sequence

import numpy as np

from hmmhtr.data.results import Box, Character, Word
from hmmhtr.features.normalization import NormalizedLine
from hmmhtr.features.pen.frames import PenLine
from hmmhtr.hmm.forced_alignment import ForcedAlignment
from hmmhtr.hmm.model import OpticalModel
from hmmhtr.lm.tokenization import split_symbols

FOREGROUND_THRESHOLD = 64  # of 255


def compute_word_boxes(
    model: OpticalModel,
    alignment: ForcedAlignment,
    words: Sequence[str],
    line: NormalizedLine | PenLine,
    to_page: np.ndarray,
    page_size: tuple[int, int],
) -> list[Word]:
    """Return `words` with the bounding box of the foreground of each word and character.

    `to_page` is the affine transform from line image to page coordinates. A symbol without a model has the box of
    its neighbor.
    """
    extents = compute_column_extents(line, to_page, page_size)
    start_frames = np.searchsorted(alignment.character_indices, np.arange(alignment.character_indices[-1] + 3))
    character_index = 0
    aligned_words = []
    for word in words:
        characters = []
        has_modeled_symbol = any(map(model.alphabet.encode_word, split_symbols(word)))
        for symbol in split_symbols(word):
            character_index += bool(model.alphabet.encode_word(symbol))
            start = min(start_frames[character_index], len(extents) - 1)
            stop = max(start_frames[character_index + 1], start + 1)
            characters.append(Character(symbol, compute_bounding_box(extents[start:stop])))
        character_index += has_modeled_symbol  # the whitespace after the word
        boxes = np.array([character.box for character in characters])
        word_box = Box(*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())
        aligned_words.append(Word(word, word_box, tuple(characters)))
    return aligned_words


def compute_column_extents(
    line: NormalizedLine | PenLine, to_page: np.ndarray, page_size: tuple[int, int]
) -> np.ndarray:
    """Return (columns, 5): left, top, right and bottom of each column's foreground on the page, and 1 if it has any."""
    if isinstance(line, PenLine):
        return np.column_stack(
            [np.floor(line.pixel_coordinates), np.ceil(line.pixel_coordinates), line.is_pen_down]
        ).astype(int)
    foreground_mask = line.ink > FOREGROUND_THRESHOLD
    row_count, column_count = foreground_mask.shape
    has_foreground = foreground_mask.any(axis=0)
    top = np.where(has_foreground, foreground_mask.argmax(axis=0), row_count // 3)
    bottom = row_count - np.where(has_foreground, foreground_mask[::-1].argmax(axis=0), row_count // 3)
    columns = np.arange(column_count)
    x, y = line.map_to_image(np.array([columns - 0.5, columns + 0.5]), np.array([top, bottom])[:, None])
    corners = np.clip(np.stack([x, y, np.ones_like(x)], axis=-1).reshape(4, -1, 3) @ to_page.T, 0, page_size)
    return np.column_stack([np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0)), has_foreground]).astype(int)


def compute_bounding_box(extents: np.ndarray) -> Box:
    """Return the union of the column `extents` that have foreground, or of all of them if none has."""
    all_extents = extents.tolist()
    foreground_extents = [extent for extent in all_extents if extent[4]]
    left, top, right, bottom, _ = zip(*(foreground_extents or all_extents), strict=True)
    return Box(min(left), min(top), max(right), max(bottom))
