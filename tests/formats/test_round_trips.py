"""Property tests: parsing a written file returns the original content."""

import csv
import io

import numpy as np
import pytest
from helpers import BLANK_IMAGE
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hmmhtr import Corpus, Line, Reading, read_corpus
from hmmhtr.common.files import write_text
from hmmhtr.corpus.hypothesis_reader import HypothesisReader
from hmmhtr.data.results import LineResult
from hmmhtr.data.text import normalize_text
from hmmhtr.evaluation.pairing import ReferenceIndex
from hmmhtr.evaluation.scoring import select_hypothesis_text
from hmmhtr.execution.serialization import deserialize, serialize
from hmmhtr.formats import matrix_archives, result_tables, xml_writer
from hmmhtr.formats.columns import TextColumn
from hmmhtr.formats.layout_documents import LAYOUT_FORMATS
from hmmhtr.formats.lm_files import read_arpa
from hmmhtr.formats.strokes import read_strokes
from hmmhtr.lm.arpa_writer import format_arpa
from hmmhtr.lm.kneser_ney import estimate

TEXT_STRATEGY = (
    st.text(st.characters(codec="utf-8") | st.sampled_from("\"',;|<&\\ a"), max_size=20)
    .map(normalize_text)
    .filter(bool)
)
TEXT_LIST_STRATEGY = st.lists(TEXT_STRATEGY, min_size=1, max_size=4)
MATRIX_STRATEGY = arrays(
    np.float32, st.tuples(st.integers(1, 4), st.integers(1, 4)), elements=st.floats(-99, 99, width=32)
)


def make_readings(texts):
    return [Reading(f"line{index}", text, image_size=(8, 8)) for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("output_format", "file_name"), [("tsv", "out.tsv"), ("jsonl", "out.jsonl"), ("text", "out.txt")]
)
@given(TEXT_LIST_STRATEGY)
def test_result_table_round_trip_preserves_texts(tmp_path, output_format, file_name, texts):
    readings = make_readings(texts)
    write_text(tmp_path / file_name, result_tables.READING_FORMATTERS[output_format](readings))
    references = Corpus.from_lines(Line(reading.id, None, reading.text) for reading in readings)
    reader = HypothesisReader(references, ReferenceIndex(references))
    hypotheses = reader.read_hypotheses(tmp_path / file_name, TextColumn("hypothesis"))
    assert [select_hypothesis_text(line).text for line in hypotheses] == texts


@pytest.mark.parametrize("delimiter", [",", ";"])
@given(TEXT_LIST_STRATEGY)
def test_csv_round_trip_preserves_texts(write_file, delimiter, texts):
    buffer = io.StringIO()
    rows = [("image", "text"), *((f"{index}.png", text) for index, text in enumerate(texts))]
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    assert [line.text for line in read_corpus(write_file("lines.csv", buffer.getvalue()), need_images=False)] == texts


@pytest.mark.parametrize("output_format", LAYOUT_FORMATS)
@given(TEXT_STRATEGY)
def test_xml_round_trip_preserves_text(write_file, output_format, text):
    line = Line("a", write_file("a.png", BLANK_IMAGE))
    writer = xml_writer.XmlWriter(LAYOUT_FORMATS[output_format], "recognized")
    document = writer.format_document([LineResult(line, *make_readings([text]))], "a.png")
    assert read_corpus(write_file("a.xml", document))[0].machine_text == text


@pytest.mark.parametrize(
    ("file_name", "write_matrices"), [("m.npz", matrix_archives.write_npz), ("m.ark", matrix_archives.write_archive)]
)
@given(st.dictionaries(st.from_regex(r"[a-z\[\]é/]{1,4}", fullmatch=True), MATRIX_STRATEGY, min_size=1))
def test_matrix_archive_round_trip_preserves_matrices(tmp_path, file_name, write_matrices, matrices):
    write_matrices(tmp_path / file_name, matrices.items())
    np.testing.assert_equal(matrix_archives.read_matrices(tmp_path / file_name), matrices)


@pytest.mark.parametrize("file_name", ["lm.arpa", "lm.arpa.gz"])
@given(st.lists(TEXT_STRATEGY.map(str.split), min_size=1, max_size=6), st.integers(1, 4))
def test_arpa_round_trip_preserves_costs(tmp_path, file_name, sentences, order):
    model = estimate(sentences, order=order)
    write_text(tmp_path / file_name, format_arpa(model))
    tokens = [token for sentence in sentences for token in sentence[::-1]]
    assert read_arpa(tmp_path / file_name).costs(tokens) == pytest.approx(model.costs(tokens), abs=1e-4)


@given(st.lists(st.lists(st.tuples(*[st.integers(-999, 999)] * 2), min_size=1, max_size=4), min_size=1, max_size=3))
def test_inkml_round_trip_preserves_points(write_file, strokes):
    traces = "".join("<trace>" + ", ".join(f"{x} {y}" for x, y in stroke) + "</trace>" for stroke in strokes)
    parsed_strokes = read_strokes(write_file("a.inkml", f"<ink>{traces}</ink>"))
    assert [list(map(tuple, stroke[:, :2].tolist())) for stroke in parsed_strokes] == strokes


@given(
    st.recursive(MATRIX_STRATEGY | MATRIX_STRATEGY.map(np.transpose) | st.text() | st.none(), st.lists, max_leaves=5)
)
def test_serialization_round_trip_preserves_values(value):
    np.testing.assert_equal(deserialize(np.frombuffer(b"".join(serialize(value)), np.uint8).copy()), value)
