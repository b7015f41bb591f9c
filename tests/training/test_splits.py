"""No evaluation line reaches training, and overlaps that remain are reported."""

import json

import pytest
from helpers import FAST_TRAINING_OPTIONS, get_texts_by_id
from PIL import Image

import hmmhtr
from hmmhtr import Corpus, InputError, Line
from hmmhtr.data.splits import choose_grouping, split_corpus
from hmmhtr.training.splits import Splits, separate_splits


def test_evaluation_directories_below_the_training_directory_are_left_out(run_command, training, write_file, tmp_path):
    for index, line in enumerate(training[:30]):
        stem = f"data/{'val' if index < 3 else 'test' if index < 7 else 'train'}/{index}"
        write_file(f"{stem}.png", line.image.read_bytes())
        write_file(f"{stem}.gt.txt", line.text)
    write_file("test.txt", "\n".join(line.text for line in training[3:7]))
    run_command("lm", "test.txt", "-o", "test.arpa")
    arguments = "data", "--val", "data/val", "--test", "data/test", "--lm", "test.arpa", "-o", "out"
    result = run_command("run", *arguments, *FAST_TRAINING_OPTIONS)
    assert "7 training lines are also evaluation lines" in result.stderr
    metrics = json.loads((tmp_path / "out/results.json").read_text())
    assert metrics["model"]["lines"] == 23
    assert (metrics["val"]["used_for_tuning"], metrics["test"]["used_for_tuning"]) == (True, False)
    assert ["used for tuning" in row for row in result.stdout.splitlines()] == [True, False]
    assert any("test.arpa" in note for note in metrics["test"]["notes"])


def test_a_copy_in_another_image_format_is_left_out(training, write_file):
    copy = Line("copy", write_file("copy.bmp", Image.open(training[0].image)), "another text")
    splits = separate_splits(Splits(training[:5], training[5:7], Corpus([copy])), seed=0)
    assert list(splits.training) == list(training[1:5])


def test_training_on_nothing_but_evaluation_lines_is_rejected(training):
    with pytest.raises(InputError, match="all 5 training lines"):
        hmmhtr.train(training[:5], validation=training[:5])


def test_id_lists_select_their_own_lines_when_ids_and_pages_are_numbers(run_command, write_file):
    rows = "".join(f"{index}\ttext {index}\t{index // 5}\n" for index in range(50))
    manifest = write_file("lines.tsv", f"id\ttext\tpage\n{rows}")
    run_command("split", manifest, "-o", "out")
    subsets = [
        hmmhtr.read_corpus(manifest, split=f"out/{name}.txt", need_images=False) for name in ("train", "val", "test")
    ]
    assert list(map(len, subsets)) == [40, 5, 5]
    assert len({line_id for subset in subsets for line_id in get_texts_by_id(subset)}) == 50


def test_one_line_without_a_writer_keeps_the_grouping_by_writer():
    corpus = Corpus([Line(str(index), None, "ab", f"w{index % 25}" if index else None) for index in range(100)])
    assert choose_grouping(corpus) == "writer"
    first, second = ({line.writer for line in subset} for subset in split_corpus(corpus, [0.3]))
    assert not first & second
    evaluation = hmmhtr.evaluate(corpus, ["a"] * 100)
    assert hmmhtr.compare({"system": evaluation}).systems["system"].resampled == "writer"


def test_a_rescaled_export_of_an_evaluation_line_is_left_out(training):
    copy = Line(training[0].id, Image.open(training[0].image).resize((400, 64)), training[0].text)
    assert list(separate_splits(Splits(training[:3], Corpus([copy])), seed=0).training) == list(training[1:3])


def test_the_test_directory_of_a_data_set_is_not_trained_on(run_command, training, write_file):
    for name, line in zip(("train", "test"), training, strict=False):
        write_file(f"data/{name}/a.png", line.image.read_bytes())
        write_file(f"data/{name}/a.gt.txt", line.text)
    assert "data/test would be trained on" in run_command("train", "data", "-o", "model", expect_error=True).stderr
