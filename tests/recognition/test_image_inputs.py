"""Recognition across image formats, pixel types, degradations and multi-line inputs."""

import numpy as np
import pytest
from helpers import render_line, render_page
from PIL import ExifTags, Image, ImageDraw, ImageOps

import hmmhtr

TEXT = "the brave sailor paints a kettle"
LINE_IMAGE = render_line(TEXT)
PIXELS = np.asarray(LINE_IMAGE)


def make_ruled_image():
    image = LINE_IMAGE.copy()
    ImageDraw.Draw(image).line([0, 0.66 * image.height, image.width, 0.68 * image.height], fill=60, width=2)
    return image


def make_transparent_image():
    image = Image.new("RGBA", LINE_IMAGE.size)
    image.putalpha(ImageOps.invert(LINE_IMAGE))
    return image


IMAGE_VARIANTS = {
    **{f"original.{suffix}": LINE_IMAGE for suffix in ("png", "jpg", "tif", "webp", "bmp", "pgm")},
    "1 bit.png": LINE_IMAGE.convert("1", dither=Image.Dither.NONE),
    "palette.png": LINE_IMAGE.convert("RGB").quantize(16),
    "rgb.png": LINE_IMAGE.convert("RGB"),
    "cmyk.jpg": LINE_IMAGE.convert("CMYK"),
    "16 bit.png": Image.fromarray(PIXELS.astype(np.uint16) * 257),
    "12 bit.tif": Image.fromarray(PIXELS.astype(np.uint16) * 16),
    "transparent.png": make_transparent_image(),
    "downscaled.png": LINE_IMAGE.reduce(2),
    "upscaled.png": ImageOps.scale(LINE_IMAGE, 2),
    "padded.png": ImageOps.expand(LINE_IMAGE, 300, 245),
    "colorized.png": ImageOps.colorize(LINE_IMAGE, "#402010", "#d8c090"),
    "illumination gradient.png": Image.fromarray((PIXELS * np.linspace(0.45, 1, LINE_IMAGE.width)).astype(np.uint8)),
    "low contrast.png": LINE_IMAGE.point(lambda value: 200 + value // 5),
    "inverted.png": ImageOps.invert(LINE_IMAGE),
    "skewed.png": LINE_IMAGE.rotate(5, Image.Resampling.BICUBIC, expand=True, fillcolor=245),
    "ruled.png": make_ruled_image(),
}


@pytest.mark.parametrize("file_name", IMAGE_VARIANTS)
def test_image_variants_are_recognized_as_the_same_text(file_name, recognizer, write_file):
    assert recognizer.recognize(write_file(file_name, IMAGE_VARIANTS[file_name])).text == TEXT


def test_path_image_and_array_inputs_are_recognized_as_the_same_text(recognizer, write_file):
    sources = [str(write_file("line.png", LINE_IMAGE)), LINE_IMAGE, PIXELS, PIXELS / 255, np.dstack([PIXELS] * 3)]
    assert [recognizer.recognize(source).text for source in sources] == [TEXT] * 5


def test_exif_rotation_is_applied(recognizer, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    LINE_IMAGE.rotate(90, expand=True).save(tmp_path / "line.jpg", exif=exif)
    assert recognizer.recognize(tmp_path / "line.jpg").text == TEXT


@pytest.mark.parametrize(
    "pixels",
    [
        np.full((60, 400), 255),
        np.zeros((60, 400)),
        np.zeros((60, 1)),
        np.zeros((1, 1)),
        np.random.default_rng(0).normal(200, 4, (60, 400)),
    ],
    ids=["white", "black", "one pixel wide", "one pixel", "noise"],
)
def test_blank_image_is_recognized_as_empty_text(pixels, recognizer):
    assert recognizer.recognize(pixels.astype(np.uint8)).text == ""


def test_truncated_image_raises_in_recognize_and_is_reported_in_recognize_all(recognizer, write_file):
    path = write_file("truncated.png", write_file("valid.png", LINE_IMAGE).read_bytes()[:900])
    with pytest.raises(hmmhtr.InputError, match=r"truncated\.png"):
        recognizer.recognize(path)
    readings = recognizer.recognize_all([path, LINE_IMAGE])
    assert [(reading.text, bool(reading.problem)) for reading in readings] == [("", True), (TEXT, False)]


def test_every_page_of_a_tiff_is_recognized(recognizer, tmp_path):
    path = tmp_path / "multipage.tif"
    LINE_IMAGE.save(path, save_all=True, append_images=[LINE_IMAGE])
    assert recognizer.recognize(path).text.splitlines() == [recognizer.recognize(LINE_IMAGE).text] * 2


@pytest.mark.parametrize("line_count", [2, 3, 15])
def test_multiline_image_is_segmented_by_recognize_and_rejected_by_align(line_count, recognizer):
    page = render_page([TEXT] * line_count)[0]
    assert recognizer.recognize(page).text.splitlines() == [TEXT] * line_count
    with pytest.raises(hmmhtr.InputError, match=r"several lines.*segment"):
        recognizer.align(page, TEXT)
