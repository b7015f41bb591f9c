"""Right-to-left and bidirectional text."""

import pytest
from right_to_left import generate_lines, make_line

import hmmhtr
from hmmhtr.data.bidi import to_logical_order, to_scan_order


@pytest.mark.parametrize("unit", ["word", "char"])
def test_text_is_in_logical_order_and_word_boxes_are_ordered_right_to_left(unit, tmp_path):
    training, validation = generate_lines(range(80)), generate_lines(range(80, 90))
    model_path = tmp_path / "model"
    hmmhtr.train(training, validation=validation, preset="classic", unit=unit, states=9, gaussians=8).save(model_path)
    recognizer = hmmhtr.load(model_path)
    line = make_line(1, ["hand", "gff", "bold", "wz", "salt"])
    reading = recognizer.recognize(line.image)
    assert recognizer.settings.direction == "rtl"
    assert reading.text == "חאנד 211 בעלד XY שאלת"
    left_edges = [word.box.left for word in reading.words]
    assert len(left_edges) == 5
    assert left_edges == sorted(left_edges, reverse=True)

    index = hmmhtr.build_index(recognizer, [line], tmp_path / "index")
    for word in reading.words:
        assert index.search(word.text)[0].box == pytest.approx(word.box, abs=25)


@pytest.mark.parametrize("text", ["אב 12 גד", "אב New York גד", "في 1948 (ب)", "אב 3.14, גד"])
def test_to_logical_order_inverts_to_scan_order(text):
    assert to_scan_order(text) != text
    assert to_logical_order(to_scan_order(text)) == text
