"""Writing recognition results for PAGE and ALTO documents."""

import json

import numpy as np
import pytest
from helpers import format_corners, get_texts_by_id, make_page_line, make_page_xml, make_text_region, render_page
from lxml import etree
from PIL import Image

from hmmhtr import read_corpus

SENTENCES = ["the old baker mends a boat", "my queen finds the lamp"]
TRANSCRIPT = "existing transcript"
REGION_TEXT_PATH = ".//{*}TextRegion/{*}TextEquiv/{*}Unicode"


@pytest.fixture(autouse=True)
def _write_source_document(write_file):
    """Write p.png and p.xml, whose region has two lines, a custom element and stale text. Line l0 is transcribed."""
    image, (first_box, second_box) = render_page(SENTENCES)
    write_file("p.png", image)
    region = make_text_region(
        "r",
        make_page_line("l0", TRANSCRIPT, format_corners(first_box)),
        make_page_line("l1", None, format_corners(second_box)),
        "<Custom key='1'/><TextEquiv><Unicode>stale</Unicode></TextEquiv>",
    )
    write_file("p.xml", make_page_xml(region, size=image.size))


@pytest.mark.parametrize("output_format", ["page", "alto"])
def test_existing_transcript_is_preserved_without_replace(output_format, run_command, model_path):
    arguments = "recognize", model_path, "p.xml", "--format", output_format
    assert "--replace" in run_command(*arguments, "-o", "preserved").stderr
    run_command(*arguments, "-o", "replaced", "--replace")
    assert get_texts_by_id(read_corpus("preserved")) == {"p/l0": TRANSCRIPT, "p/l1": None}
    assert get_texts_by_id(read_corpus("replaced")) == {"p/l0": None, "p/l1": None}
    for directory in "preserved", "replaced":
        assert [line.machine_text for line in read_corpus(directory)] == SENTENCES


def test_replace_preserves_unknown_elements_and_updates_region_text(run_command, model_path):
    result = run_command("recognize", model_path, "p.xml", "--format", "page", "--replace")
    root = etree.fromstring(result.stdout.encode())
    assert root.find(".//{*}Custom").get("key") == "1"
    assert root.findtext(REGION_TEXT_PATH) == "\n".join(SENTENCES)


@pytest.mark.parametrize(
    ("region_text", "expected"),
    [(TRANSCRIPT, f"{TRANSCRIPT}\n{SENTENCES[1]}"), (f"{TRANSCRIPT}, and more", f"{TRANSCRIPT}, and more")],
    ids=["equal", "different"],
)
def test_region_text_is_updated_without_replace_only_if_it_equals_the_line_texts(
    region_text, expected, run_command, model_path, write_file, tmp_path
):
    write_file("p.xml", (tmp_path / "p.xml").read_text("utf-8").replace("stale", region_text))
    root = etree.fromstring(run_command("recognize", model_path, "p.xml", "--format", "page").stdout.encode())
    assert root.findtext(REGION_TEXT_PATH) == expected


def test_word_boxes_cover_the_foreground_in_page_coordinates(run_command, model_path, tmp_path):
    uncovered_foreground = np.array(Image.open(tmp_path / "p.png")) < 128
    foreground_pixel_count = uncovered_foreground.sum()
    for json_line in run_command("recognize", model_path, "p.xml", "--format", "jsonl").stdout.splitlines():
        boxes = np.array([word["box"] for word in json.loads(json_line)["words"]])
        assert (boxes[1:, 0] > boxes[:-1, 2] - 10).all()
        for left, top, right, bottom in boxes:
            assert bottom - top < 90
            uncovered_foreground[top:bottom, left:right] = False
    assert uncovered_foreground.sum() < 0.02 * foreground_pixel_count


def test_document_created_for_a_line_image_has_valid_ids(run_command, model_path, write_file):
    image_path = write_file("1 st.png", render_page(SENTENCES[:1])[0])
    root = etree.fromstring(run_command("recognize", model_path, image_path, "--format", "alto").stdout.encode())
    assert all(element_id.isidentifier() for element_id in root.xpath("//@ID"))
    assert root.xpath("//@CONTENT") == SENTENCES[0].split()
