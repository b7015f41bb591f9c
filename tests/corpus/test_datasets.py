"""The data set layouts of Hugging Face, OCR-D and kraken."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from helpers import BLANK_IMAGE, FAST_TRAINING_OPTIONS, get_texts_by_id, make_page_line, make_page_xml, make_text_region

import hmmhtr
from hmmhtr import read_corpus


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.jsonl", json.dumps({"file_name": "1.png", "text": "a boat"})),
        ("metadata.csv", "file_name,text\n1.png,a boat"),
    ],
)
def test_a_hugging_face_image_directory_is_transcribed(write_file, tmp_path, name, content):
    write_file("dataset/train/1.png", BLANK_IMAGE)
    write_file(f"dataset/train/{name}", content)
    assert [line.text for line in read_corpus(tmp_path / "dataset")] == ["a boat"]


def test_a_hugging_face_parquet_file_gives_its_images(recognizer, validation, tmp_path):
    lines = validation[:2]
    rows = [{"image": {"bytes": line.image.read_bytes(), "path": None}, "text": line.text} for line in lines]
    (tmp_path / "data").mkdir()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "data/train-00000-of-00001.parquet")
    corpus = read_corpus(tmp_path)
    assert [line.text for line in corpus] == [line.text for line in lines]
    assert recognizer.recognize(corpus[1]).score == recognizer.recognize(lines[1].image).score


def test_image_paths_of_an_ocrd_workspace_start_at_the_mets_file(write_file, tmp_path):
    image = write_file("workspace/OCR-D-IMG/IMG_0001.png", BLANK_IMAGE)
    write_file("workspace/mets.xml", '<mets xmlns="http://www.loc.gov/METS/"/>')
    body = make_text_region("r", make_page_line("l", "a boat"))
    write_file("workspace/OCR-D-GT-PAGE/GT_0001.xml", make_page_xml(body, "OCR-D-IMG/IMG_0001.png"))
    assert [line.image for line in read_corpus(tmp_path / "workspace")] == [image]


def test_a_list_of_paths_stands_for_its_files(write_file):
    for name in "a b", "unlisted":
        write_file(f"lines/{name}.png", BLANK_IMAGE)
        write_file(f"lines/{name}.gt.txt", "a line")
    write_file("pages/p.xml", make_page_xml(make_text_region("r", make_page_line("l", "a boat"))))
    corpus = read_corpus(write_file("train.lst", "\ufefflines\\a b.png\r\npages/p.xml\r\n"))
    assert get_texts_by_id(corpus) == {"a b": "a line", "p/l": "a boat"}


def test_training_commands_take_several_corpora(run_command, training, write_file):
    for name, lines in ("a.tsv", training[:10]), ("b.tsv", training[10:20]), ("val.tsv", training[20:22]):
        write_file(name, "image\ttext\n" + "".join(f"{line.image}\t{line.text}\n" for line in lines))
    run_command("train", "a.tsv", "b.tsv", "--val", "val.tsv", *FAST_TRAINING_OPTIONS, "-o", "model")
    run_command("adapt", "model", "a.tsv", "val.tsv", "-o", "adapted")
    metadata = hmmhtr.load("adapted").record
    assert (metadata.line_count, metadata.adaptation_line_count) == (20, 12)


def test_image_paths_in_a_parquet_file_follow_it_when_it_moves(write_file, tmp_path):
    image = write_file("old/a.png", BLANK_IMAGE)
    rows = [{"image": {"bytes": None, "path": "a.png"}, "text": "a boat"}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "old/lines.parquet")
    assert read_corpus(tmp_path / "old/lines.parquet")[0].image == image
    directory = image.parent.rename(tmp_path / "new")
    assert read_corpus(directory / "lines.parquet")[0].image == directory / "a.png"
