"""Zip exports: their layouts, their limits, and the names of their entries."""

import zipfile

import pytest
from helpers import BLANK_IMAGE, get_texts_by_id, make_alto_xml, make_page_line, make_page_xml, make_text_region

from hmmhtr import InputError, read_corpus
from hmmhtr.corpus import archives

PAGE_XML = make_page_xml(make_text_region("r", make_page_line("l", "a boat")))
ALTO_XML = make_alto_xml('<TextLine ID="l" BASELINE="0 5 9 5"><String CONTENT="a boat"/></TextLine>')


@pytest.fixture
def write_zip(write_file, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    image_bytes = write_file("blank.png", BLANK_IMAGE).read_bytes()

    def write_entries(entries):
        with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in entries.items():
                archive.writestr(name, content or image_bytes)
        return tmp_path / "export.zip"

    return write_entries


@pytest.mark.parametrize(
    "entries",
    [
        {"METS.xml": "<mets/>", "p.xml": ALTO_XML, "p.png": None},
        {"17/doc/mets.xml": "<mets/>", "17/doc/page/p.xml": PAGE_XML, "17/doc/p.png": None, "__MACOSX/._p.png": "x"},
    ],
    ids=["eScriptorium", "Transkribus"],
)
def test_an_export_is_read_with_its_images(write_zip, entries):
    corpus = read_corpus(write_zip(entries))
    assert (get_texts_by_id(corpus), corpus.skipped) == ({"p/l": "a boat"}, [])
    assert corpus[0].image.is_file()


def test_no_entry_is_written_outside_the_cache(write_zip, tmp_path):
    names = ["../" * depth + f"escaped{depth}.png" for depth in range(1, 6)]
    names += [str(tmp_path / "escaped.png"), "..\\..\\escaped.png", "C:/escaped.png"]
    directory = archives.unpack_zip(write_zip(dict.fromkeys(names)))
    paths = list(tmp_path.rglob("*escaped*"))
    assert len(paths) == len(names)
    assert all(path.is_relative_to(directory) for path in paths)


@pytest.mark.parametrize(("limit", "value"), [("MAX_ZIP_ENTRIES", 1), ("MAX_ZIP_ENTRY_BYTES", 10**5)])
def test_an_archive_past_a_limit_is_rejected_before_extraction(write_zip, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(InputError, match=f"exceed the limit of {value:,}"):
        read_corpus(write_zip({"a.png": None, "b.png": bytes(10**6)}))
    assert not list(tmp_path.glob("cache/**/*.png"))


def test_a_truncated_archive_is_rejected(write_zip, write_file):
    with pytest.raises(InputError, match="damaged"):
        read_corpus(write_file("bad.zip", write_zip({"a.png": None}).read_bytes()[:-30]))


def test_an_entry_that_is_both_a_file_and_a_directory_is_rejected(write_zip):
    with pytest.raises(InputError, match="collides"):
        read_corpus(write_zip({"a": "text", "a/b.png": None}))
