"""CSV and TSV manifests: dialects, encodings, quoting, malformed rows and image paths."""

import pytest
from helpers import BLANK_IMAGE, get_texts_by_id

from hmmhtr import InputError, read_corpus

MANIFEST = "image\ttext\na.png\tcafé, noir\nb.png\tNA\n"


@pytest.fixture(autouse=True)
def _write_images(write_file):
    write_file("a.png", BLANK_IMAGE)
    write_file("b.png", BLANK_IMAGE)


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", "\r"),
        MANIFEST.replace("\n", "\n\n\t\n"),
        MANIFEST.replace("é, ", "e\u0301,\ufeff \u200e  "),
        'image,text\na.png,"café, noir"\nb.png,NA\n',
        "Transcription;File_Name\ncafé, noir;a.png\nNA;b.png\n",
        "Letters of 1850\n\npath\ttext\n./a.png\tcafé, noir\n.\\b.png\tNA\n",
        "a.png\tcafé, noir\nb.png\tNA",
    ],
)
def test_manifest_dialects_parse_to_the_same_corpus(content, write_file, tmp_path):
    corpus = read_corpus(write_file("lines.csv", content))
    assert get_texts_by_id(corpus) == {"a": "café, noir", "b": "NA"}
    assert [line.image for line in corpus] == [tmp_path / "a.png", tmp_path / "b.png"]
    assert not corpus.skipped


def test_tsv_fields_are_not_unquoted_or_converted_to_numbers(write_file):
    path = write_file("m.tsv", 'id\timage\ttext\twriter\n007\ta.png\t" Go , he\t01\n1e5\tb.png\t1e5 "\t1\n')
    assert [(line.id, line.text, line.writer) for line in read_corpus(path)] == [
        ("007", '" Go , he', "01"),
        ("1e5", '1e5 "', "1"),
    ]


def test_quoted_tsv_is_detected_by_doubled_quotes(write_file):
    quoted_path = write_file("m.tsv", 'image\ttext\na.png\t"""Go"" he"\nb.png\t"a, b"\n')
    assert get_texts_by_id(read_corpus(quoted_path)) == {"a": '"Go" he', "b": "a, b"}
    assert read_corpus(write_file("m.tsv", 'image\ttext\na.png\t"Go"\n'))[0].text == '"Go"'


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_manifest_requires_the_encoding_option(encoding, write_file):
    path = write_file("m.tsv", MANIFEST.encode(encoding))
    with pytest.raises(InputError, match=r"m\.tsv.*--encoding"):
        read_corpus(path)
    assert read_corpus(path, encoding=encoding)[0].text == "café, noir"


def test_row_with_extra_fields_is_reported_instead_of_truncated(write_file):
    corpus = read_corpus(write_file("m.csv", "image,text\na.png,yes, he said\nb.png,no\n"))
    assert get_texts_by_id(corpus) == {"a": None, "b": "no"}
    assert "row 2" in corpus.skipped[0].reason


def test_unbalanced_quote_invalidates_only_its_row(write_file):
    rows = ["image,text", 'a.png,"Hello', 'b.png,"two', 'rows"', 'c.png,"Hi" he said', ",no image", 'd.png,5" long']
    corpus = read_corpus(write_file("m.csv", "\n".join(rows)))
    assert get_texts_by_id(corpus) == {"a": None, "b": "two rows", "c": None, "row6": None, "d": '5" long'}
    assert [skipped_item.id for skipped_item in corpus.skipped] == ["a", "c", "row6"]


def test_missing_image_is_not_resolved_to_the_same_name_in_another_directory(write_file):
    training_image = write_file("train/0.png", BLANK_IMAGE)
    assert read_corpus(write_file("val.tsv", "image\ttext\nval/0.png\tx\n"))[0].image != training_image
    assert read_corpus(write_file("other/table.txt", "0 x y\n"))[0].image is None
    assert read_corpus(write_file("moved.tsv", "image\ttext\nC:\\data\\train\\0.png\tx\n"))[0].image == training_image


def test_multiple_manifests_require_the_include_option(write_file, tmp_path):
    write_file("first.tsv", MANIFEST)
    write_file("second.tsv", MANIFEST.replace("NA", "other"))
    with pytest.raises(InputError, match=r"first\.tsv, second\.tsv.*--include"):
        read_corpus(tmp_path)
    assert get_texts_by_id(read_corpus(tmp_path, include="second*"))["b"] == "other"


@pytest.mark.parametrize("pattern", ["{image},{text}\n", "{text},{image}\n"])
def test_quoted_transcript_keeps_its_rows_in_either_column_order(pattern, write_file):
    rows = tuple(f"row {number}" for number in range(30))
    records = [("image", "text"), ("a.png", '"' + "\n".join(rows) + '"'), ("b.png", "one row")]
    path = write_file("m.csv", "".join(pattern.format(image=image, text=text) for image, text in records))
    first_line, second_line = read_corpus(path)
    assert (first_line.id, first_line.transcript_rows, second_line.text) == ("a", rows, "one row")
