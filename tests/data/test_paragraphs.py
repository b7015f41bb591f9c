"""Finding the lines that follow each other."""

from pathlib import Path

import pytest

from hmmhtr.data.lines import Line, LineRegion
from hmmhtr.data.paragraphs import find_paragraphs


def find_id_sequences(lines):
    return sorted([lines[index].id for index in paragraph] for paragraph in find_paragraphs(lines))


def test_numbered_ids_of_a_page_are_consecutive_in_any_input_order():
    ids = ["a01-003-10", "a01-004-11", "a01-003-12", "a01-003-09", "a01-004-10"]
    assert find_id_sequences(list(map(Line, ids))) == [
        ["a01-003-09", "a01-003-10"],
        ["a01-003-12"],
        ["a01-004-10", "a01-004-11"],
    ]


@pytest.mark.parametrize("ids", [["line1", "line2"], ["007", "008"], ["set2/00041", "set2/00042"], ["a", "b"]])
def test_ids_that_name_no_page_are_not_consecutive(ids):
    assert len(find_paragraphs([Line(line_id, writer="w") for line_id in ids])) == 2


@pytest.mark.parametrize(
    ("fields", "paragraph_count"),
    [({}, 1), ({"page": "q"}, 2), ({"writer": "other"}, 2), ({"type": "marginal"}, 2), ({"id": "line3"}, 2)],
)
def test_consecutive_lines_share_their_page_writer_and_type(fields, paragraph_count):
    lines = [Line("line1", page="p"), Line(**{"id": "line2", "page": "p"} | fields)]
    assert len(find_paragraphs(lines)) == paragraph_count


def test_xml_lines_follow_the_order_of_their_file_and_not_their_ids():
    lines = [
        Line(line_id, page="p", source=Path("p.xml"), region=LineRegion(None, None, element_index=index))
        for line_id, index in [("p/l2", 0), ("p/l1", 1), ("p/l3", 3)]
    ]
    assert find_id_sequences(lines) == [["p/l2", "p/l1"], ["p/l3"]]
