"""Brackets and named symbols in right-to-left text."""

import numpy as np
import pytest
from helpers import render_line
from PIL import Image, ImageOps

import hmmhtr
from hmmhtr.data.bidi import map_scan_indices, to_logical_order, to_scan_order

HEBREW = str.maketrans("abcdefghijklmnopqrstuvwxyz", "אבגדהוזחטיכלמנ)עפצקרשתך(םן")


def test_a_named_symbol_is_not_mirrored():
    assert to_scan_order("אב ⟬qd⟭ גד") == to_logical_order("אב ⟬qd⟭ גד") == "אב ⟬qd⟭ גד"


@pytest.mark.parametrize(
    ("text", "expected"), [("א (ב) ג", list(range(7))), ("א 123 ב", [0, 1, 4, 3, 2, 5, 6])], ids=["brackets", "digits"]
)
def test_each_symbol_is_located_in_scan_order(text, expected):
    assert map_scan_indices(text, to_scan_order(text)) == expected


def test_words_with_brackets_keep_their_boxes_and_confidences():
    words = "hand bald make stane salt male".split()

    def make_line(index):
        sampled_words = np.random.default_rng(index).choice(words, 4)
        text = "{} x{} {}o {}".format(*sampled_words)
        return hmmhtr.Line(str(index), ImageOps.mirror(render_line(text, index % 7)), text.translate(HEBREW))

    lines = list(map(make_line, range(60)))
    recognizer = hmmhtr.train(lines[:50], validation=lines[50:], preset="classic", unit="char", states=9, gaussians=4)
    reading = recognizer.recognize(lines[-1].image)
    assert [word.text for word in reading.words] == lines[-1].text.split()
    assert all(word.confidence is not None for word in reading.words)
    assert (np.diff([word.box.left for word in reading.words]) < 0).all()


def test_the_contact_sheet_shows_right_to_left_lines_unmirrored(run_command, write_file, tmp_path):
    def render_sheet(name, text):
        write_file(f"{name}/a.png", render_line("hhh hhh aaa aaa aaa aaa"))
        write_file(f"{name}/a.gt.txt", text)
        run_command("inspect", name, "-o", f"{name}.png")
        return np.asarray(Image.open(tmp_path / f"{name}.png").convert("L"), float)

    latin, hebrew, other_hebrew = (
        render_sheet("a", "abc def"),
        render_sheet("b", "אבג דהו"),
        render_sheet("c", "שלם טוב"),
    )
    for sheet in latin, hebrew:
        left_half, right_half = np.array_split(255 - sheet[:16], 2, axis=1)
        assert left_half.sum() > 2 * right_half.sum()  # the ascenders
    assert (hebrew != other_hebrew).any()  # the transcript is drawn
