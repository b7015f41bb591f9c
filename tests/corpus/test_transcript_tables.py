"""Transcript tables without a header: the IAM, IAM-HistDB, PyLaia and Kaldi formats."""

import pytest
from helpers import BLANK_IMAGE

from hmmhtr import InputError, read_corpus
from hmmhtr.hmm.alphabet import Alphabet


@pytest.fixture(autouse=True)
def _write_images(write_file):
    write_file("a.png", BLANK_IMAGE)
    write_file("b.png", BLANK_IMAGE)


def test_iam_table_includes_err_lines_and_matches_split_ids_exactly(write_file):
    rows = [
        "# comment",
        "a01-003-00 ok 154 19 408 746 1661 89 A|MOVE|#",
        "a01-003u-00 err 156 19 395 932 1850 105 B B C|'s",
    ]
    path = write_file("iam/ascii/lines.txt", "\n".join(rows))
    write_file("iam/ascii/forms.txt", "# comment\na01-003 002 3 prt 11 7 75 48\na01-003u 000 3 prt 11 3 74 15\n")
    image_path = write_file("iam/lines/a01/a01-003/a01-003-00.png", BLANK_IMAGE)
    corpus = read_corpus(path)
    assert [(line.text, line.writer) for line in corpus] == [("A MOVE #", "002"), ("B B C 's", "000")]
    assert corpus[0].image == image_path
    for split_id, expected_id in [("a01-003", "a01-003-00"), ("a01-003u-00", "a01-003u-00")]:
        assert [line.id for line in read_corpus(path, split=write_file("ids.txt", split_id))] == [expected_id]
    words_path = write_file(
        "words.txt", "a01-000u-00-00 ok 154 408 768 27 51 AT A\na01-000u-00-01 err 154 -1 -1 -1 -1 NP M Ps\n"
    )
    assert [line.text for line in read_corpus(words_path, need_images=False)] == ["A", "M Ps"]


def test_multicharacter_label_maps_to_one_symbol(write_file):
    rows = ["csg-003-01 a-p-t-pt|et|e-t apt|et|et", "csg-003-02 s_7-s_cm|q-qd-e 7|quode", "csg-004-01 i-n|s-e in|se"]
    corpus = read_corpus(
        write_file("transcription.txt", "\n".join(rows)), split=write_file("train.txt", "csg-003"), need_images=False
    )
    assert [line.text for line in corpus] == ["apt. & et", "7, q⟬qd⟭e"]
    assert len(Alphabet.from_texts([corpus[1].text]).encode_word("q⟬qd⟭e")) == 3


@pytest.mark.parametrize(
    "content", ["a I am\nb so\n", "a I <space> a m\nb s o\n", "lines/a.png I am\nlines/b.png so\n", "a\tI am\nb\tso\n"]
)
@pytest.mark.parametrize("file_name", ["text", "table.dat"])
def test_pylaia_and_kaldi_tables_are_detected_by_content(file_name, content, write_file):
    corpus = read_corpus(write_file(file_name, content))
    assert [(line.image.name, line.text) for line in corpus] == [("a.png", "I am"), ("b.png", "so")]


def test_unknown_format_is_rejected_with_an_example(write_file):
    with pytest.raises(InputError, match=r"notes\.txt.*image<TAB>text"):
        read_corpus(write_file("notes.txt", "Dear reader,\nthese are notes.\n"))


def test_multiple_image_directories_require_the_images_option(write_file):
    write_file("set/gray/x1.png", BLANK_IMAGE)
    binary_image = write_file("set/binary/x1.png", BLANK_IMAGE)
    table_path = write_file("set/text", "x1 some words\n")
    with pytest.raises(InputError, match=r"binary.*gray.*--images"):
        read_corpus(table_path)
    assert read_corpus(table_path, images=binary_image.parent)[0].image == binary_image


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a.png\tthe\nb.png\tpath\n", ["the", "path"]),
        ("a-1-0 ok 1 2 3 4 5 6 on|the|path|to\na-1-1 ok 1 2 3 4 5 6 file\n", ["on the path to", "file"]),
        ("1 his name, image, and seal\n2 more\n", ["his name, image, and seal", "more"]),
    ],
)
def test_transcript_that_contains_a_column_name_is_not_parsed_as_a_header(content, expected, write_file):
    assert [line.text for line in read_corpus(write_file("lines.txt", content))] == expected
