"""Cropping line images from page images with PAGE and ALTO geometry."""

import weakref

import numpy as np
import pytest
from helpers import format_corners, make_alto_xml, make_page_line, make_page_xml, make_text_region, render_page
from PIL import ExifTags, Image, ImageDraw

from hmmhtr import read_corpus
from hmmhtr.corpus import line_extraction

SENTENCES = ["the old baker mends a boat", "my queen finds the lamp"]


@pytest.fixture
def page_geometry(write_file):
    """Write p.png, and return its size and the bounding box of each line."""
    image, boxes = render_page(SENTENCES)
    write_file("p.png", image)
    return image.size, boxes


def make_untranscribed_region(boxes):
    lines = (make_page_line(f"l{index}", None, format_corners(box)) for index, box in enumerate(boxes))
    return make_text_region("r", *lines)


def recognize_document(recognizer, path):
    return [reading.text for reading in recognizer.recognize_all(read_corpus(path))]


@pytest.mark.parametrize(("unit", "scale"), [("mm10", 254 / 300), ("inch1200", 4), ("pixel", 2)])
def test_alto_coordinates_are_scaled_from_page_size_to_image_size(unit, scale, page_geometry, write_file, recognizer):
    size, boxes = page_geometry
    lines = "".join(
        f'<TextLine HPOS="{left}" VPOS="{top}" WIDTH="{right - left}" HEIGHT="{bottom - top}" BASELINE="{bottom}"/>'
        for left, top, right, bottom in np.multiply(boxes, scale)
    )
    path = write_file("p.xml", make_alto_xml(lines, size=np.multiply(size, scale), unit=unit))
    assert recognize_document(recognizer, path) == SENTENCES


def test_line_is_cropped_by_polygon_or_baseline_and_missing_geometry_is_reported(page_geometry, write_file, recognizer):
    size, ((_, _, _, first_bottom), (left, top, right, bottom)) = page_geometry
    baseline_y = (top + 2 * bottom) // 3
    lines = [
        make_page_line("out_of_bounds", None, f"-20.5 -7 1300 -7 1300 {first_bottom}.5 -20 {first_bottom}"),
        make_page_line("baseline_only", None, None, f'<Baseline points="{left},{baseline_y} {right},{baseline_y}"/>'),
        make_page_line("degenerate", None, "5,5 7,5 7,6"),
        make_page_line("no_geometry", None, None),
    ]
    path = write_file("p.xml", make_page_xml(make_text_region("r", *lines), size=size))
    readings = recognizer.recognize_all(read_corpus(path))
    assert [reading.text for reading in readings] == [*SENTENCES, "", ""]
    assert [bool(reading.problem) for reading in readings] == [False, False, True, True]


def test_pixels_outside_the_polygon_are_masked(page_geometry, write_file, recognizer, tmp_path):
    size, ((left, top, right, bottom), _) = page_geometry
    polygon = [(left - 50, top), (left, top - 25), (right + 50, top), (right, bottom + 25), (left, bottom)]
    line = make_page_line("l", None, " ".join(f"{x},{y}" for x, y in polygon))
    path = write_file("p.xml", make_page_xml(make_text_region("r", line), size=size))
    expected = recognizer.recognize(read_corpus(path)[0])
    mask = Image.new("1", size)
    ImageDraw.Draw(mask).polygon(polygon, fill=1)
    write_file("p.png", Image.composite(Image.open(tmp_path / "p.png"), Image.new("L", size, 0), mask))
    assert recognizer.recognize(read_corpus(path)[0]) == expected
    assert expected.text == SENTENCES[0]


@pytest.mark.parametrize("degrees", [30, 90, -90])
def test_rotated_line_is_deskewed_by_its_baseline_angle(degrees, write_file, recognizer):
    image, ((left, top, right, bottom), _) = render_page(SENTENCES)
    canvas = Image.new("L", (1400, 1400), 245)
    canvas.paste(image, (100, 600))
    write_file("p.png", canvas.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=245))

    def format_rotated_points(*points):
        rotated = (complex(x - 600, y - 100) * np.exp(-1j * np.radians(degrees)) + 700 + 700j for x, y in points)
        return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in rotated)

    baseline = f'<Baseline points="{format_rotated_points((left, bottom - 15), (right, bottom - 15))}"/>'
    polygon = format_rotated_points((left, top), (right, top), (right, bottom), (left, bottom))
    region = make_text_region("r", make_page_line("l", None, polygon, baseline))
    path = write_file("p.xml", make_page_xml(region, size=canvas.size))
    assert recognize_document(recognizer, path) == SENTENCES[:1]


@pytest.mark.parametrize("is_stored_rotated", [True, False])
def test_exif_orientation_is_applied_only_if_it_matches_the_page_size(
    is_stored_rotated, write_file, recognizer, tmp_path
):
    image, boxes = render_page(SENTENCES)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    (image.rotate(90, expand=True) if is_stored_rotated else image).save(tmp_path / "p.jpg", exif=exif, quality=95)
    path = write_file("p.xml", make_page_xml(make_untranscribed_region(boxes), "p.jpg", image.size))
    assert recognize_document(recognizer, path) == SENTENCES


def test_decoded_page_count_is_bounded_with_many_jobs(write_file, tmp_path, recognizer, monkeypatch):
    region = make_untranscribed_region([(0, 0, 99, 20), (0, 30, 99, 50)])
    for page_index in range(30):
        write_file(f"{page_index}.png", Image.new("L", (400, 200), 255))
        write_file(f"{page_index}.xml", make_page_xml(region, f"{page_index}.png"))
    page_references, live_page_counts = [], []
    load_grayscale = line_extraction.load_grayscale

    def load_and_count_pages(*arguments):
        live_page_counts.append(sum(reference() is not None for reference in page_references))
        page = load_grayscale(*arguments).copy()
        page_references.append(weakref.ref(page))
        return page

    monkeypatch.setattr(line_extraction, "load_grayscale", load_and_count_pages)
    assert len(recognizer.recognize_all(read_corpus(tmp_path), jobs=16)) == 60
    assert max(live_page_counts) <= line_extraction.MAX_CACHED_PAGES


def format_points(x, y):
    return " ".join(f"{round(point_x)},{round(point_y)}" for point_x, point_y in zip(x, y, strict=True))


def find_baseline_row(image, box):
    profile = (np.asarray(image.crop(box)) < 128).sum(axis=1)
    return box[1] + np.flatnonzero(profile > profile.max() / 2)[-1]


def test_strip_outlines_are_traced_again_around_their_baselines(recognizer, write_file):
    image, boxes = render_page(SENTENCES)
    write_file("p.png", image)
    lines = []
    for index, box in enumerate(boxes):
        row = find_baseline_row(image, box)
        baseline = f'<Baseline points="{format_points(box[::2], [row, row])}"/>'
        lines.append(make_page_line(f"l{index}", None, format_corners((box[0], row - 6, box[2], row)), baseline))
    path = write_file("p.xml", make_page_xml(make_text_region("r", *lines), size=image.size))
    assert recognize_document(recognizer, path) == SENTENCES


def test_curved_baseline_is_straightened_and_word_boxes_follow_it(recognizer, write_file):
    image, boxes = render_page(SENTENCES[:1])
    left, top, right, bottom = boxes[0]
    shifts = np.rint(120 * np.sin(np.pi * (np.arange(image.width) - left) / (right - left)).clip(0)).astype(int)
    pixels = np.pad(np.asarray(image), ((0, 120), (0, 0)), "edge")
    write_file("p.png", Image.fromarray(np.column_stack(list(map(np.roll, pixels.T, shifts, strict=True)))))
    x = np.linspace(left, right, 30).astype(int)
    baseline = f'<Baseline points="{format_points(x, shifts[x] + find_baseline_row(image, boxes[0]))}"/>'
    outline = f"{format_points(x, shifts[x] + top)} {format_points(x[::-1], shifts[x[::-1]] + bottom)}"
    region = make_text_region("r", make_page_line("l", None, outline, baseline))
    (reading,) = recognizer.recognize_all(
        read_corpus(write_file("p.xml", make_page_xml(region, size=pixels.shape[::-1])))
    )
    assert reading.text == SENTENCES[0]
    assert reading.words[2].box.top > top + 90 > reading.words[0].box.top


def test_outline_that_misses_the_writing_is_listed(recognizer, page_geometry, write_file):
    size, _ = page_geometry
    path = write_file("p.xml", make_page_xml(make_untranscribed_region([(900, 10, 1150, 60)]), size=size))
    assert recognizer.recognize_all(read_corpus(path))[0].problem == "its outline contains no writing"
