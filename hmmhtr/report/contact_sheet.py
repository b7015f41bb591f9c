"""One image of several normalized lines with their transcripts."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from bidi import get_display
from PIL import Image, ImageDraw, ImageFont

ZOOM = 2
FONT_SIZE = 16  # pixels
CAPTION_HEIGHT = 28
BACKGROUND = 225


def draw_contact_sheet(entries: Sequence[tuple[np.ndarray, str]], *, right_to_left: bool = False) -> Image.Image:
    """Return the normalized images of `entries`, stacked vertically, each above its transcript."""
    font = ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), FONT_SIZE)
    # Without the Raqm library, Pillow draws characters from left to right in logical order.
    needs_bidi_reordering = font.layout_engine == ImageFont.Layout.BASIC
    captions = [
        get_display(text, base_dir="R" if right_to_left else "L") if needs_bidi_reordering else text
        for _, text in entries
    ]
    row_height = ZOOM * max((len(ink) for ink, _ in entries), default=0) + CAPTION_HEIGHT
    width = max(
        [1, *(ZOOM * ink.shape[1] for ink, _ in entries), *(round(font.getlength(text)) + 8 for text in captions)]
    )
    sheet = Image.new("L", (width, max(row_height * len(entries), 1)), BACKGROUND)
    for index, ((ink, _), caption) in enumerate(zip(entries, captions, strict=True)):
        image = Image.fromarray((255 - ink).astype(np.uint8)).resize((ZOOM * ink.shape[1], ZOOM * len(ink)))
        sheet.paste(image, (width - image.width if right_to_left else 0, index * row_height))
        position = width - 4 if right_to_left else 4, index * row_height + image.height + 2
        ImageDraw.Draw(sheet).text(position, caption, fill=0, font=font, anchor="ra" if right_to_left else "la")
    return sheet
