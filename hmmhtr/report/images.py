"""Line images for the HTML reports."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from hmmhtr.corpus.line_extraction import LineImage
from hmmhtr.data.results import Word

MAX_WIDTH = 1000  # pixels
MAX_WEBP_SIZE = 16_383  # pixels per side
ACCENT_COLOR = "#0b69c7"


def to_data_url(image: Image.Image, quality: int = 85, *, lossless: bool = False) -> str:
    """Return `image` as a WebP data URL, so that an HTML page needs no other file."""
    buffer = io.BytesIO()
    image = image.resize(np.minimum(image.size, MAX_WEBP_SIZE).tolist())
    image.save(buffer, "WEBP", quality=quality, lossless=lossless)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def draw_heatmap(values: np.ndarray) -> Image.Image:
    """Return a heatmap of `values`, from white at 0 to blue at 1."""
    return ImageOps.colorize(Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8)), "white", ACCENT_COLOR)


def shrink_image(image: Image.Image, max_height: int) -> Image.Image:
    """Return `image` scaled down to at most MAX_WIDTH by `max_height` pixels, with its aspect ratio."""
    scale = min(MAX_WIDTH / image.width, max_height / image.height, 1)
    return image.resize((max(round(scale * image.width), 1), max(round(scale * image.height), 1)))


def draw_word_boxes(line: LineImage, words: Sequence[Word]) -> Image.Image:
    """Return a thumbnail of `line` with the bounding box of each of `words`."""
    image = shrink_image(line.to_masked_image(), 160).convert("RGB")
    scale = image.width / line.pixels.shape[1]
    for word in words:
        corners = (np.reshape(word.box, (2, 2)) - line.to_page[:, 2]) @ line.to_page[:, :2] * scale
        ImageDraw.Draw(image).rectangle([*corners.min(axis=0), *corners.max(axis=0)], outline=ACCENT_COLOR)
    return image
