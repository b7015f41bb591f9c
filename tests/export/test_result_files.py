"""Results as other tools import them."""

import shutil
import subprocess

import numpy as np
import pypdfium2
import pytest
from helpers import format_corners, make_page_line, make_page_xml, make_text_region, render_page
from lxml import etree

from hmmhtr import read_corpus

SENTENCES = ["the old baker mends a boat", "my clerk sells the kettle", "our poet finds my barrel"]
IMAGE, BOXES = render_page(SENTENCES)
SCHEMA_LOCATION = "{http://www.w3.org/2001/XMLSchema-instance}schemaLocation"

requires_pdftotext = pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")


@pytest.fixture
def recognize_scans(run_command, model_path, write_file):
    write_file("scans/p.png", IMAGE)
    return lambda *options: run_command("recognize", model_path, "scans", *options)


@pytest.fixture
def write_transcribed_page(write_file):
    def write_page(texts):
        lines = (make_page_line(f"l{k}", text, format_corners(BOXES[k])) for k, text in enumerate(texts))
        write_file("gt/p.png", IMAGE)
        return write_file("gt/p.xml", make_page_xml(make_text_region("r", *lines), size=IMAGE.size))

    return write_page


def extract_pdf_lines(path):
    text = subprocess.check_output(["pdftotext", "-enc", "UTF-8", path, "-"], encoding="utf-8")
    embedding_controls = dict.fromkeys(range(0x202A, 0x202F))
    return [" ".join(row.split()) for row in text.translate(embedding_controls).splitlines() if row.strip()]


@pytest.mark.parametrize(
    ("format_name", "version"), [("page", "2019-07-15"), ("page2013", "2013-07-15"), ("alto", "v4")]
)
def test_new_xml_has_what_importers_require(recognize_scans, tmp_path, format_name, version):
    recognize_scans("--format", format_name, "-o", "other/directory")
    root = etree.parse(tmp_path / "other/directory/p.xml").getroot()
    namespace, schema = root.get(SCHEMA_LOCATION).split()
    assert namespace == etree.QName(root).namespace and version in namespace and schema.endswith(".xsd")
    assert root.xpath("//@imageFilename | //*[local-name() = 'fileName']/text()") == ["p.png"]
    assert (tmp_path / "other/directory/p.png").read_bytes() == (tmp_path / "scans/p.png").read_bytes()
    assert len(root.xpath("//@BASELINE | //*[local-name() = 'Baseline']")) == len(SENTENCES)
    assert format_name == "alto" or root.xpath("//@readingDirection")[0] == "left-to-right"


def test_the_recognition_mark_leaves_the_line_type_intact(recognize_scans, write_transcribed_page, tmp_path):
    path = write_transcribed_page([None])
    type_attribute = 'custom="structure {type:DefaultLine;}"'
    (tmp_path / "scans/p.xml").write_text(path.read_text().replace('id="l0"', f'id="l0" {type_attribute}'))
    recognize_scans("--format", "page", "-o", "out")
    assert etree.parse(tmp_path / "out/p.xml").xpath("//@custom")[0].endswith("structure {type:DefaultLine;}")
    assert read_corpus(tmp_path / "out")[0].type == "DefaultLine"


def test_xml_from_standard_output_finds_its_image_anywhere(recognize_scans, write_file, tmp_path):
    path = write_file("other/directory/result.xml", recognize_scans("--format", "page").stdout)
    assert read_corpus(path)[0].image.samefile(tmp_path / "scans/p.png")


def test_hocr_has_each_word_inside_its_line(recognize_scans, tmp_path):
    recognize_scans("-o", "out.hocr")
    lines = etree.parse(tmp_path / "out.hocr").xpath("//*[@class = 'ocr_line']")
    assert ["".join(line.itertext()) for line in lines] == SENTENCES
    for line, (left, top, right, bottom) in zip(lines, BOXES, strict=True):
        centers = [
            np.reshape(list(map(int, word.get("title").split(";")[0].split()[1:])), (2, 2)).mean(0) for word in line
        ]
        assert all(left < x < right and top < y < bottom for x, y in centers)


def test_page_text_is_one_file_for_each_page(recognize_scans, tmp_path):
    recognize_scans("--format", "page-text", "-o", "out")
    assert (tmp_path / "out/p.txt").read_text().splitlines() == SENTENCES


def test_a_pdf_name_never_gets_a_table(run_command, model_path, recognize_scans):
    assert (
        "out.pdf"
        in run_command("recognize", model_path, "scans", "--format", "tsv", "-o", "out.pdf", expect_error=True).stderr
    )


def test_the_text_layer_of_a_pdf_covers_the_ink(recognize_scans, tmp_path):
    recognize_scans("-o", "out.pdf")
    with pypdfium2.PdfDocument(tmp_path / "out.pdf") as document:
        page, is_covered = document[0], np.zeros(IMAGE.size[::-1], bool)
        scale, text_page = IMAGE.width / page.get_width(), page.get_textpage()
        is_ink = page.render(scale=scale, grayscale=True).to_numpy()[: IMAGE.height, : IMAGE.width].squeeze() < 128
        for index in range(text_page.count_chars()):
            left, bottom, right, top = (round(scale * value) for value in text_page.get_charbox(index, loose=True))
            is_covered[IMAGE.height - top : IMAGE.height - bottom, left:right] = True
    assert is_covered[is_ink].mean() > 0.85
    assert is_covered.mean() < 0.3


@requires_pdftotext
def test_pdftotext_returns_the_readings(recognize_scans, tmp_path):
    recognize_scans("-o", "out.pdf")
    assert extract_pdf_lines(tmp_path / "out.pdf") == SENTENCES


@requires_pdftotext
@pytest.mark.parametrize(
    "texts",
    [["שלום עולם טוב", "ספר בית ילד גן"], ["كتاب جديد هنا", "في البيت الكبير"], ["Grüße aus Köln", "ſæculum ⁊ (𐌰)"]],
)
def test_corrected_xml_converts_to_a_searchable_pdf_in_any_script(run_command, write_transcribed_page, tmp_path, texts):
    run_command("convert", write_transcribed_page(texts), "-o", "out.pdf")
    assert extract_pdf_lines(tmp_path / "out.pdf") == texts


def test_right_to_left_text_sets_the_reading_direction(run_command, write_transcribed_page):
    result = run_command("convert", write_transcribed_page(["שלום עולם"]), "--format", "page2013")
    assert 'readingDirection="right-to-left"' in result.stdout
