"""The paragraphs, the lines and the raw images that networks train on."""

import numpy as np
import pytest
from helpers import format_corners, make_page_line, make_page_xml, render_line, render_page

import hmmhtr
from hmmhtr.corpus.paragraphs import INCOMPLETE_REASON
from hmmhtr.execution.executor import Executor
from hmmhtr.features.raw_pixels import extract_raw_pixels
from hmmhtr.settings import Settings
from hmmhtr.training.network_datasets import prepare_network_datasets
from hmmhtr.training.splits import Splits

TEXTS = ["the monk mends a boat", "our poet finds my bell", "the poet keeps a coat", "a baker sells the cake"]


@pytest.fixture
def prepare_datasets(write_file, tmp_path):
    write_file("val/v.png", render_page(TEXTS[:1:-1])[0])
    write_file("val/v.gt.txt", "\r\n\r\n".join(TEXTS[:1:-1]))
    return lambda network_type: prepare_network_datasets(
        network_type,
        Splits(*(hmmhtr.read_corpus(tmp_path / name) for name in ("train", "val"))),
        Settings(),
        Executor(1),
    )


def get_rows(image_set):
    return {image.line.id: list(image.line.transcript_rows) or image.line.text for image in image_set.usable_images}


def test_each_fully_transcribed_region_is_a_paragraph(prepare_datasets, write_file):
    page, boxes = render_page(TEXTS)
    lines = list(map(make_page_line, "abcd", [*TEXTS[:3], None], map(format_corners, boxes), strict=True))
    regions = (
        f'<TextRegion id="r{index}"><Coords points="0,{top} 1200,{top + 270}"/>{content}</TextRegion>'
        for index, (top, content) in enumerate([(20, "".join(lines[:2])), (290, "".join(lines[2:]))])
    )
    write_file("train/p.png", page)
    write_file("train/p.xml", make_page_xml("".join(regions), size=page.size))
    datasets = prepare_datasets("van")
    assert get_rows(datasets.paragraphs["train"]) == {"p/r0": TEXTS[:2]}
    assert datasets.training_texts == TEXTS[:3]
    assert ("p/r1", INCOMPLETE_REASON) in [item[1:] for item in datasets.skipped]
    paragraph_height = len(datasets.paragraphs["train"].usable_images[0].ink)
    assert 2 < paragraph_height / len(datasets.lines["train"].usable_images[0].ink) < 6


def test_detected_lines_get_the_transcripts_rows_only_if_they_are_equally_many(prepare_datasets, write_file):
    for name, rows in ("right", TEXTS), ("short", TEXTS[:3]):
        write_file(f"train/{name}.png", render_page(TEXTS)[0])
        write_file(f"train/{name}.gt.txt", "\n".join(rows))
    datasets = prepare_datasets("attention")
    assert list(get_rows(datasets.lines["train"]).values()) == TEXTS
    assert get_rows(datasets.paragraphs["train"]) == {"right": TEXTS, "short": TEXTS[:3]}
    assert (datasets.training_texts, datasets.skipped) == (TEXTS + TEXTS[:3], [])
    assert [item.id for item in prepare_datasets("mdlstm").skipped] == ["short"]


def test_raw_pixels_do_not_depend_on_resolution_margins_or_skew():
    image = render_line(" ".join(TEXTS[:2]))
    variants = (
        image.resize((3 * image.width, 3 * image.height)),
        image.rotate(3, expand=True, fillcolor=245, resample=2),
    )
    expected_shape = extract_raw_pixels(np.asarray(image) / 255, None).shape
    for variant in variants:
        assert extract_raw_pixels(np.asarray(variant) / 255, None).shape == pytest.approx(expected_shape, rel=0.08)
    assert extract_raw_pixels(np.ones((50, 50)), None) is None


def test_whole_regions_are_held_out(write_file, tmp_path):
    for number in range(3):
        page, boxes = render_page(texts := [f"{text} {'abc'[number]}" for text in TEXTS])
        lines = "".join(map(make_page_line, "abcd", texts, map(format_corners, boxes), strict=True))
        write_file(f"p{number}.png", page)
        write_file(
            f"p{number}.xml", make_page_xml(f'<TextRegion id="r">{lines}</TextRegion>', f"p{number}.png", page.size)
        )
    datasets = prepare_network_datasets("van", Splits(hmmhtr.read_corpus(tmp_path)), Settings(), Executor(1))
    assert [len(image_set.usable_images) for image_set in datasets.paragraphs.values()] == [2, 1]
    assert set(datasets.training_texts).isdisjoint(datasets.paragraphs["val"].corpus[0].transcript_rows)


def test_encoder_is_validated_on_training_lines_if_no_validation_line_is_known(prepare_datasets, write_file):
    write_file("train/t.png", render_page(TEXTS)[0])
    write_file("train/t.gt.txt", "\n".join(TEXTS))
    write_file("val/v.gt.txt", "one\ntwo\nthree")
    lines = prepare_datasets("van").lines
    assert [list(get_rows(lines[name]).values()) for name in ("val", "train")] == [TEXTS[:1], TEXTS[1:]]


def test_text_rules_apply_to_each_row():
    rules = Settings(replace=(("¬$", ""),), drop_lines=("^#",))
    rows = {"kept": ("a cart¬", "wheel"), "dropped": ("a", "# b")}
    corpus = hmmhtr.Corpus(
        [hmmhtr.Line(name, text=" ".join(texts), transcript_rows=texts) for name, texts in rows.items()]
    )
    assert [line.text for line in corpus.select_transcribed(rules)] == ["a cart wheel"]
