"""PDF, multi-page TIFF and the image formats of Pillow."""

import zipfile

import pypdfium2
import pytest
from helpers import BLANK_IMAGE, render_line, render_page
from PIL import Image

from hmmhtr import read_corpus
from hmmhtr.common.limits import MAX_DOCUMENT_PAGES

PAGE_TEXTS = [
    ["the old baker mends a boat", "my clerk sells the kettle", "our poet finds my barrel"],
    ["the sailor finds my lamp", "the monk mends a boat", "a baker sells the cake"],
]


@pytest.fixture
def pages():
    return [render_page(texts)[0] for texts in PAGE_TEXTS]


def test_one_document_gives_the_same_readings_in_every_container(run_command, model_path, pages, write_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for number, page in enumerate(pages, 1):
            archive.write(write_file(f"png/letter_page{number}.png", page), f"letter_page{number}.png")
    for name in "letter.tif", "letter.pdf":
        pages[0].save(
            tmp_path / name, save_all=True, append_images=[pages[1].copy()], **{"quality": 95} if "pdf" in name else {}
        )
    expected = [
        f"letter_page{page_number}/line{line_number}\t{text}"
        for page_number, texts in enumerate(PAGE_TEXTS, 1)
        for line_number, text in enumerate(texts, 1)
    ]
    for name in "png", "letter.pdf", "letter.tif", "export.zip":
        assert run_command("recognize", model_path, name).stdout.splitlines()[1:] == expected, name


def test_a_pdf_in_a_directory_is_read(pages, write_file, tmp_path):
    write_file("scans/letter.pdf", pages[0])
    write_file("scans/note.png", BLANK_IMAGE)
    assert [line.id for line in read_corpus(tmp_path / "scans")] == ["letter", "note"]


def test_a_thumbnail_between_tiff_pages_is_omitted(recognizer, pages, tmp_path):
    thumbnail = pages[0].resize((120, 45))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}  # NewSubfileType: reduced resolution
    pages[0].save(path := tmp_path / "letter.tif", save_all=True, append_images=[thumbnail, pages[1]])
    readings = recognizer.recognize_all(read_corpus(path))
    assert [reading.text for reading in readings] == [*PAGE_TEXTS[0], *PAGE_TEXTS[1]]


@pytest.mark.parametrize(
    ("page_count", "page_size", "expected"),
    [(MAX_DOCUMENT_PAGES + 1, 100, "pages exceed the limit"), (1, 14_000, "pixels exceed the limit")],
)
def test_a_pdf_past_a_limit_is_rejected(run_command, model_path, tmp_path, page_count, page_size, expected):
    with pypdfium2.PdfDocument.new() as document:
        for _ in range(page_count):
            document.new_page(page_size, page_size).close()
        document.save(tmp_path / "large.pdf")
    assert expected in run_command("recognize", model_path, "large.pdf", expect_error=True).stderr


@pytest.mark.parametrize("suffix", ["avif", "jp2", "webp", "tga", "pcx", "gif"])
def test_every_image_format_of_pillow_is_found_and_read(recognizer, write_file, suffix):
    path = write_file(f"scans/a.{suffix}", render_line(PAGE_TEXTS[0][0]))
    assert recognizer.recognize_all(read_corpus(path.parent))[0].text == PAGE_TEXTS[0][0]


def test_an_unknown_file_is_listed_and_never_called_text(run_command, write_file, tmp_path):
    write_file("scans/a.png", BLANK_IMAGE)
    path = write_file("scans/b.djvu", b"AT&TFORM\0\0\xff\xfe\x80")
    assert [item.file for item in read_corpus(tmp_path / "scans").skipped] == [str(path)]
    message = run_command("inspect", path, expect_error=True).stderr
    assert "b.djvu is not in a supported file format" in message


def test_a_damaged_pdf_is_named(run_command, model_path, write_file):
    write_file("scans/a.png", render_line("a boat"))
    write_file("scans/b.pdf", b"%PDF-1.4 truncated")
    assert "damaged or encrypted PDF" in run_command("recognize", model_path, "scans").stderr


def test_a_rotated_pdf_page_is_rendered_upright(recognizer, pages, write_file, tmp_path):
    with pypdfium2.PdfDocument(write_file("a.pdf", pages[0].transpose(Image.Transpose.ROTATE_90))) as document:
        document[0].set_rotation(90)
        document.save(tmp_path / "rotated.pdf")
    assert recognizer.recognize(tmp_path / "rotated.pdf").text.splitlines() == PAGE_TEXTS[0]
