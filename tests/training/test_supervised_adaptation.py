"""Adapting a trained model to transcribed lines."""

import pytest
from helpers import render_line
from PIL import Image, ImageFilter

import hmmhtr
from hmmhtr.demo.sentences import SUBJECT_NOUNS


def render_line_with_new_glyph(left_text, right_text):
    """Return an image of `left_text` and `right_text`, with a glyph between them that is in no training line."""
    glyph = render_line("kg").transpose(Image.Transpose.ROTATE_180)
    segments = [render_line(left_text), glyph, render_line(right_text)]
    image = Image.new("L", (sum(segment.width for segment in segments), 200), segments[0].getpixel((0, 0)))
    x_offset = 0
    for segment in segments:
        image.paste(segment, (x_offset, 100 - segment.height // 2))
        x_offset += segment.width
    return image


def test_ten_adaptation_lines_halve_the_cer_of_a_mismatched_writer(recognizer, training):
    lines = [
        hmmhtr.Line(line.id, render_line(line.text, writer=50).filter(ImageFilter.GaussianBlur(2.8)), line.text)
        for line in training[:30]
    ]
    adaptation_lines, test_lines = lines[:10], lines[10:]

    def compute_cer(system):
        readings = system.with_settings(adaptation=False).recognize_all(test_lines, words=False)
        return hmmhtr.evaluate(test_lines, readings).cer

    assert compute_cer(hmmhtr.adapt(recognizer, adaptation_lines)) < compute_cer(recognizer) / 2


@pytest.mark.parametrize("unit", ["word", "char"])
def test_adapt_command_adds_a_new_character(unit, run_command, recognizer, training, write_file):
    if unit == "char":
        text_path = write_file("text", "\n".join(line.text for line in training))
        run_command("lm", text_path, "--unit", "char", "-o", "c.arpa")
        tuning_line = hmmhtr.Line("a", render_line("the monk"), "the monk")
        recognizer = hmmhtr.tune(recognizer.with_settings(tune=[]), [tuning_line], lm="c.arpa")
    recognizer.save("old.hmmhtr")
    for noun in SUBJECT_NOUNS[:6]:
        write_file(f"new/{noun}.png", render_line_with_new_glyph(f"the {noun}", "my boat"))
        write_file(f"new/{noun}.gt.txt", f"the {noun} § my boat")
    assert "§" in run_command("adapt", "old.hmmhtr", "new", "-o", "new.hmmhtr").stderr
    adapted_recognizer = hmmhtr.load("new.hmmhtr")
    assert adapted_recognizer.recognize(render_line_with_new_glyph("our poet", "a lamp")).text == "our poet § a lamp"
    assert adapted_recognizer.recognize(render_line("the old baker mends a boat")).text == "the old baker mends a boat"
