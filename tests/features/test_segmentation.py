"""Text line segmentation of page images, and the commands that use it."""

from random import Random

import numpy as np
import pytest
from helpers import render_line
from PIL import Image, ImageDraw, ImageOps

import hmmhtr
from hmmhtr.demo.sentences import generate_sentence
from hmmhtr.features.segmentation.segmenter import detect_text_lines

TEXTS = [text for text in (generate_sentence(Random(seed)) for seed in range(60)) if len(text) < 32][:12]


def render_columns(*columns, line_spacing=75, is_ruled=False, skew_degrees=0):
    """Return a page image with one text column for each list of line texts in `columns`."""
    page = Image.new("L", (200 + 800 * len(columns), 1200), 245)
    for column_index, texts in enumerate(columns):
        for line_index, text in enumerate(texts):
            mask = render_line(text).point(lambda gray: 245 - gray)
            center_y = 150 + line_spacing * line_index
            page.paste(0, (100 + 800 * column_index, center_y - mask.height // 2), mask)
    if is_ruled:
        for y in range(168, 1150, line_spacing):
            ImageDraw.Draw(page).line((40, y, page.width - 40, y), fill=120, width=2)
    return page.rotate(skew_degrees, Image.Resampling.BILINEAR, fillcolor=245)


@pytest.mark.parametrize(
    "page",
    [
        render_columns(TEXTS),
        render_columns(TEXTS, skew_degrees=-7),
        render_columns(TEXTS, line_spacing=58),
        render_columns(TEXTS, is_ruled=True),
        render_columns(TEXTS[:6], TEXTS[6:]),
    ],
    ids=["default", "skewed", "overlapping", "ruled", "two columns"],
)
def test_page_image_is_segmented_and_recognized_in_reading_order(page, recognizer):
    readings = recognizer.recognize_all([page])
    assert len(readings) == len(TEXTS)
    references = [hmmhtr.Line(reading.id, None, text) for reading, text in zip(readings, TEXTS, strict=True)]
    assert hmmhtr.evaluate(references, readings).cer < 0.1


def test_blank_page_yields_no_lines_and_single_line_page_yields_one(recognizer):
    noise = np.random.default_rng(0).normal(235, 4, (1200, 900)).astype(np.uint8)
    for blank_page in render_columns([]), render_columns([], is_ruled=True), noise, np.zeros((1, 1), np.uint8):
        assert detect_text_lines(np.asarray(blank_page)) == []
        assert recognizer.recognize(blank_page).text == ""
    assert recognizer.recognize(render_columns(TEXTS[:1])).text == TEXTS[0]


def test_baselines_are_below_the_core_zone_and_rtl_order_starts_at_the_right_column():
    page = np.asarray(render_columns(TEXTS[:6], TEXTS[6:]))
    lines = detect_text_lines(page, right_to_left=True)
    assert [line.baseline[0, 0] > 800 for line in lines] == [True] * 6 + [False] * 6
    for line in lines:
        x = np.arange(*line.baseline[[0, -1], 0], dtype=int)
        y = line.baseline[:, 1].mean().astype(int)
        assert (page[y - 10 : y - 2, x] < 128).sum() > 3 * (page[y + 5 : y + 13, x] < 128).sum()


def test_segment_output_and_page_image_are_recognized_identically(run_command, model_path, write_file, tmp_path):
    write_file("scans/a page.png", render_columns(TEXTS[:4]))
    write_file("scans/corrupt.png", "no image")
    assert "corrupt" in run_command("segment", "scans", "-o", "nested/out").stderr
    stdout_for_xml = run_command("recognize", model_path, "nested/out/a page.xml").stdout
    assert stdout_for_xml == run_command("recognize", model_path, "scans/a page.png").stdout
    assert stdout_for_xml.splitlines()[2] == f"a page/line2\t{TEXTS[1]}"

    # An unmodified output document may be overwritten, but a modified one may not.
    run_command("segment", "scans", "-o", "nested/out")
    xml_path = tmp_path / "nested/out/a page.xml"
    xml_path.write_bytes(xml_path.read_bytes().replace(b'points="', b'points="1,1 ', 1))
    for command in ["segment"], ["recognize", model_path, "--format", "page"]:
        assert "was modified after" in run_command(*command, "scans", "-o", "nested/out", expect_error=True).stderr
    result = run_command("explain", model_path, "scans", "--line", "a page/line2", "-o", "p.html")
    assert result.stdout.strip() == TEXTS[1]


def test_page_sized_image_of_one_word_is_recognized_as_one_line(recognizer):
    image = Image.new("L", (1600, 1200), 245)
    image.paste(ImageOps.scale(render_line("boat"), 7), (300, 400))
    assert recognizer.recognize(image).text == "boat"


def test_align_assigns_a_page_transcript_to_the_detected_lines(run_command, model_path, write_file):
    write_file("in/p.png", render_columns(TEXTS[:6]))
    write_file("in/p.txt", "\r\n".join([TEXTS[0], "", "xxxx yyyy", *TEXTS[1:3], *TEXTS[4:6]]))
    assert "xxxx yyyy" in run_command("align", model_path, "in", "--format", "page", "-o", "out").stderr
    lines = hmmhtr.read_corpus("out/p.xml")
    assert [line.text for line in lines] == [*TEXTS[:3], None, *TEXTS[4:6]]
    assert lines[0].image.is_file()


def test_textured_surroundings_of_a_photographed_sheet_give_no_lines():
    texture = np.random.default_rng(0).uniform(20, 150, (80, 300))
    photo = Image.fromarray(texture.astype(np.uint8)).resize((1800, 1600), Image.Resampling.BILINEAR)
    photo.paste(render_columns(TEXTS[:5]), (400, 200))
    lines = detect_text_lines(np.asarray(photo))
    assert [round((line.baseline[:, 1].mean() - 360) / 75) for line in lines] == [0, 1, 2, 3, 4]


def test_detected_line_that_is_recognized_as_punctuation_only_is_rejected(recognizer, monkeypatch):
    tokens_to_text = type(recognizer).tokens_to_text
    monkeypatch.setattr(
        type(recognizer), "tokens_to_text", lambda *arguments: tokens_to_text(*arguments).replace(TEXTS[1], ". -")
    )
    readings = recognizer.recognize_all([render_columns(TEXTS[:4])], words=False)
    assert [reading.text for reading in readings] == [TEXTS[0], *TEXTS[2:4]]
