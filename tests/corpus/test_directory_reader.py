"""Directories of line images with sidecar transcript files."""

import pytest
from helpers import BLANK_IMAGE, get_texts_by_id

from hmmhtr import read_corpus


@pytest.fixture(autouse=True)
def _write_images(write_file):
    write_file("a.png", BLANK_IMAGE)
    write_file("b.png", BLANK_IMAGE)


def test_colliding_ids_are_prefixed_with_their_directory(write_file, tmp_path):
    for image_name in "set/x/1.png", "set/y/1.png", "set/y/2.png":
        write_file(image_name, BLANK_IMAGE)
    assert [line.id for line in read_corpus(tmp_path / "set")] == ["x/1", "y/1", "2"]


def test_images_are_paired_with_sidecar_transcripts(write_file, tmp_path):
    sidecar_names = {"p 1.2.png": "p 1.2.gt.txt", "q.bin.png": "q.gt.txt", "r.nrm.png": "r.gt.txt", "s.jpg": "s.txt"}
    for image_name, sidecar_name in sidecar_names.items():
        write_file(f"set/{image_name}", BLANK_IMAGE)
        write_file(f"set/{sidecar_name}", f"\ufeff{image_name[0]} text\r\n")
    assert get_texts_by_id(read_corpus(tmp_path / "set")) == {
        "p 1.2": "p text",
        "q.bin": "q text",
        "r.nrm": "r text",
        "s": "s text",
    }


def test_recognition_output_in_the_directory_is_not_used_as_transcripts(write_file, tmp_path):
    write_file("set/a.png", BLANK_IMAGE)
    write_file("set/a.gt.txt", "correct")
    for file_name in "model.hmmhtr", "results.json", "readings/val.tsv":
        write_file(f"set/results/{file_name}", "id\ttext\na\tincorrect\n")
    assert get_texts_by_id(read_corpus(tmp_path / "set")) == {"a": "correct"}
    write_file("set/hypotheses.tsv", "id\ttext\na\tincorrect\n")
    assert get_texts_by_id(read_corpus(tmp_path / "set")) == {"a": "correct"}
    assert "hypotheses.tsv" in read_corpus(tmp_path / "set").skipped[0].file
    assert get_texts_by_id(read_corpus(tmp_path / "set", include="*.gt.txt")) == {"a": "correct"}


def test_transcript_without_an_image_is_included_in_the_corpus(write_file, tmp_path):
    for file_name in "a.txt", "missing.txt", "README.txt":
        write_file(file_name, "some words")
    corpus = read_corpus(tmp_path)
    assert [(line.id, line.image is None) for line in corpus] == [("a", False), ("b", False), ("missing", True)]
