"""What PAGE and ALTO state about order, orientation, units and regions."""

import pytest
from helpers import format_corners, make_alto_xml, make_page_line, make_page_xml, make_text_region, render_page
from PIL import Image

from hmmhtr import read_corpus

SENTENCES = ["the old baker mends a boat", "my clerk sells the kettle", "our poet finds my barrel"]
IMAGE, BOXES = render_page(SENTENCES)


@pytest.fixture
def recognize_xml(recognizer, write_file):
    return lambda xml: [reading.text for reading in recognizer.recognize_all(read_corpus(write_file("p.xml", xml)))]


def make_lines(boxes):
    return make_text_region("r", *(make_page_line(f"l{k}", None, format_corners(box)) for k, box in enumerate(boxes)))


def test_lines_follow_their_reading_order_index(write_file):
    lines = (make_page_line(f"l{k}", "a").replace(">", f' custom="readingOrder {{index:{k};}}">', 1) for k in (0, 2, 1))
    corpus = read_corpus(write_file("p.xml", make_page_xml(make_text_region("r", *lines))))
    assert [line.id for line in corpus] == ["p/l0", "p/l1", "p/l2"]


@pytest.mark.parametrize("element", ["Page", "TextRegion"])
@pytest.mark.parametrize("angle", [180, 90])
def test_the_orientation_attribute_is_a_clockwise_correction(recognize_xml, write_file, element, angle):
    write_file("p.png", rotated := IMAGE.rotate(angle, expand=True))
    width, height = IMAGE.size
    boxes = [
        (width - right, height - bottom, width - left, height - top)
        if angle == 180
        else (top, width - right, bottom, width - left)
        for left, top, right, bottom in BOXES
    ]
    xml = make_page_xml(make_lines(boxes), size=rotated.size)
    assert recognize_xml(xml.replace(f"<{element} ", f'<{element} orientation="{angle}" ')) == SENTENCES


@pytest.mark.parametrize("format_name", ["page", "alto"])
def test_lines_are_detected_inside_a_region_without_lines(recognize_xml, write_file, format_name):
    write_file("p.png", IMAGE)
    top = BOXES[1][1] - 10
    if format_name == "page":
        points = format_corners((0, top, *IMAGE.size))
        xml = make_page_xml(f'<TextRegion id="r"><Coords points="{points}"/></TextRegion>', size=IMAGE.size)
    else:
        box = f'HPOS="0" VPOS="{top}" WIDTH="{IMAGE.width}" HEIGHT="{IMAGE.height - top}"'
        xml = make_alto_xml("", size=IMAGE.size).replace('ID="b"', f'ID="b" {box}')
    assert recognize_xml(xml) == SENTENCES[1:]


def test_alto_without_a_page_size_converts_its_unit_by_the_image_resolution(recognize_xml, tmp_path):
    IMAGE.save(tmp_path / "p.png", dpi=(300, 300))
    left, top, right, bottom = (4 * value for value in BOXES[1])
    line = f'<TextLine ID="l" HPOS="{left}" VPOS="{top}" WIDTH="{right - left}" HEIGHT="{bottom - top}"/>'
    assert recognize_xml(make_alto_xml(line, unit="inch1200").replace('WIDTH="400" HEIGHT="200"', "")) == SENTENCES[1:2]


@pytest.mark.parametrize("suffix", ["tif", "jpg"])
def test_coordinates_of_the_stored_pixels_ignore_the_exif_orientation(recognize_xml, tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6  # Orientation: rotate by 90 degrees for display
    IMAGE.save(tmp_path / f"p.{suffix}", exif=exif)
    assert recognize_xml(make_page_xml(make_lines(BOXES), f"p.{suffix}", IMAGE.size)) == SENTENCES
