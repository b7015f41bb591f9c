"""The inspect, split and export commands."""

from PIL import Image

import hmmhtr


def test_inspect_prints_corpus_statistics_and_writes_a_preview(run_command, synthetic_directory, model_path, tmp_path):
    result = run_command("inspect", synthetic_directory / "val.tsv", "--model", model_path, "-o", "preview.png")
    assert "24: 24 transcribed, 24 with a usable image" in result.stdout
    assert "writer-12 (6)" in result.stdout
    assert Image.open(tmp_path / "preview.png").height > 24 * 64


def test_split_is_determined_by_the_seed_and_writer_disjoint(run_command, synthetic_directory):
    corpus_path = synthetic_directory / "train.tsv"

    def split_writers(output_directory, seed):
        run_command("split", corpus_path, "-o", output_directory, "--seed", seed)
        splits = [
            hmmhtr.read_corpus(corpus_path, split=f"{output_directory}/{split_name}.txt")
            for split_name in ("train", "val", "test")
        ]
        assert sum(map(len, splits)) == 180
        return [{line.writer for line in split} for split in splits]

    assert sum(map(len, split_writers("a", 1))) == 12
    assert split_writers("a", 1) == split_writers("b", 1) != split_writers("c", 2)


def test_export_writes_the_same_lines_in_every_format(run_command, synthetic_directory, validation, tmp_path):
    validation_path = synthetic_directory / "val.tsv"
    run_command("export", synthetic_directory / "train.tsv", "--val", validation_path, "-o", "out", "--height", 0)
    for relative_path in "val.tsv", "val.txt", "val_text.txt", "images/val":
        corpus = hmmhtr.read_corpus(tmp_path / "out" / relative_path)
        assert [line.text for line in corpus] == [line.text for line in validation]
        assert Image.open(corpus[3].image).tobytes() == Image.open(validation[3].image).tobytes()
    assert (tmp_path / "out/syms.txt").read_text("utf-8").startswith("<ctc> 0\n<space> 1\n")
    run_command("export", validation_path, "-o", "scaled")
    assert {Image.open(path).height for path in tmp_path.glob("scaled/images/*/*.png")} == {128}
