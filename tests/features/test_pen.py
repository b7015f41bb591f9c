"""Online handwriting: stroke files, trajectory features and recognition."""

import json

import numpy as np
import pytest
from helpers import format_inkml, generate_strokes

import hmmhtr
from hmmhtr.features.pen.frames import extract_pen_features
from hmmhtr.features.pen.rasterization import scale_to_pixels
from hmmhtr.features.pen.trajectory import normalize_strokes
from hmmhtr.formats.strokes import read_strokes

TEXT = "the old baker mends a boat"


def format_iam_online_xml(strokes):
    point_lists = (
        "".join(f'<Point x="{x:.2f}" y="{y:.2f}" time="{time}"/>' for x, y, time in stroke) for stroke in strokes
    )
    body = "".join(f"<Stroke>{points}</Stroke>" for points in point_lists)
    return f"<WhiteboardCaptureSession><StrokeSet>{body}</StrokeSet></WhiteboardCaptureSession>"


def test_inkml_parser_handles_difference_encoding_channel_order_and_pen_up_traces(write_file):
    # The first trace is a prefix of the example in the W3C recommendation.
    traces = "<trace>1125 18432,'23'43,\"7\"-8,3-5,7 -3</trace><trace type='penUp'>0 0</trace>"
    (stroke,) = read_strokes(write_file("a.inkml", format_inkml([], traces)))
    assert stroke[:, :2].tolist() == [[1125, 18432], [1148, 18475], [1178, 18510], [1211, 18540], [1251, 18567]]
    channels = '<traceFormat><channel name="T"/><channel name="Y" orientation="-ve"/><channel name="X"/></traceFormat>'
    trace_group = "<traceGroup><trace>5 2 1,\n6 4 3</trace></traceGroup>"
    (stroke,) = read_strokes(write_file("b.inkml", format_inkml([], channels + trace_group)))
    assert stroke.tolist() == [[1, -2, 5], [3, -4, 6]]


def test_transcripts_are_read_from_mlf_annotations_sidecars_and_manifests(write_file, tmp_path):
    strokes = generate_strokes("a")
    write_file("d/lines/a01-000u-01.xml", format_iam_online_xml(strokes))
    write_file(
        "d/labels.mlf",
        '#!MLF!#\r\n"*/a01-000u-01.lab"\r\nI\r\nti\r\nm\r\nsp\r\nn4\r\nsp\r\npt\r\nsp\r\n.\r\n'
        '"*/missing.lab"\r\na\r\n.\r\n',
    )
    annotations = '<annotation type="truth">a &amp; b</annotation><annotation type="writer">w</annotation>'
    write_file("d/b.inkml", format_inkml(strokes, annotations))
    write_file("d/c.inkml", format_inkml(strokes))
    write_file("d/c.gt.txt", "sea\n")
    corpus = hmmhtr.read_corpus(tmp_path / "d")
    assert {line.id: (line.text, line.writer_key, bool(line.image)) for line in corpus} == {
        "a01-000u-01": ("I'm 4 .", "a01-000u", True),
        "missing": ("a", None, False),
        "b": ("a & b", "w", True),
        "c": ("sea", None, True),
    }
    (line,) = hmmhtr.read_corpus(tmp_path / "d/labels.mlf", split=write_file("forms", " a01-000u\n"))
    assert line.image.name == "a01-000u-01.xml"
    write_file("e/c.inkml", format_inkml(strokes))
    write_file("e/m.tsv", "image\ttext\nc.inkml\tsee\n")
    assert [(line.id, line.text) for line in hmmhtr.read_corpus(tmp_path / "e")] == [("c", "see")]
    word_mlf_path = write_file("f/words.mlf", '#!MLF!#\n"*/a.lab"\n0 9 caf\\303\\251\n\\\'tis\n"so"\n.\n')
    assert hmmhtr.read_corpus(word_mlf_path)[0].text == "café 'tis so"


def test_features_are_invariant_to_units_and_normalization_is_robust_to_shear():
    strokes = generate_strokes(TEXT)
    expected = extract_pen_features(strokes, 4).ink
    assert len(expected) == 25
    rescaled_strokes = [stroke * [0.01, 0.01, 7] - 500 for stroke in strokes]
    assert extract_pen_features(rescaled_strokes, 4).ink == pytest.approx(expected, abs=0.01)
    sheared_strokes = [stroke @ [[1, 0.08, 0], [-0.3, 1, 0], [0, 0, 1]] for stroke in strokes]
    for input_strokes in strokes, sheared_strokes:
        trajectory = normalize_strokes(scale_to_pixels(input_strokes), 0.25)
        point_distances = np.hypot(*np.diff(trajectory.points[:, :2], axis=0).T)
        assert np.median(point_distances) == pytest.approx(0.25, abs=0.02)
        left_y, right_y = np.array_split(trajectory.points[:, 1], 2)
        assert (np.median(left_y), np.median(right_y)) == pytest.approx((0.5, 0.5), abs=0.3)


def test_delayed_strokes_are_removed_from_the_trajectory():
    trajectory = normalize_strokes(scale_to_pixels(generate_strokes("nine mines union")), 0.25)
    assert len(trajectory.delayed_stroke_extents) == 3


def test_offline_model_recognizes_stroke_files(recognizer, write_file):
    assert recognizer.recognize(write_file("a.xml", format_iam_online_xml(generate_strokes(TEXT)))).text == TEXT


def test_online_preset_trains_and_handles_degenerate_and_malformed_files(
    run_command, model_path, training, validation, write_file, tmp_path
):
    for split_name, corpus, first_seed in ("train", training[:100], 0), ("val", validation, 12):
        for index, line in enumerate(corpus):
            annotation = f'<annotation type="truth">{line.text}</annotation>'
            strokes = generate_strokes(line.text, first_seed + index % 12)
            write_file(f"{split_name}/{line.id}.inkml", format_inkml(strokes, annotation))
    run_command("run", "train", "--val", "val", "--preset", "online", "--set", "gaussians=4", "-o", "out")
    assert json.loads((tmp_path / "out/results.json").read_bytes())["val"]["wer"] < 0.2
    run_command("sweep", "train", "--val", "val", "--preset", "online", "--vary", "gaussians=4", "-o", "sweep")
    expected = (tmp_path / "out/readings/val.tsv").read_bytes()
    assert (tmp_path / "sweep/readings/gaussians=4.tsv").read_bytes() == expected

    edge_cases = {
        "no_traces": format_inkml([]),
        "empty_trace": format_inkml([], "<trace/>"),
        "single_point": format_inkml([[(1, 2, 0)]]),
        "vertical_segment": format_inkml([[(0, 0, 0), (0, 9, 1)]]),
        "truncated": "<ink><trace>1",
        "non_numeric": format_inkml([], "<trace>a b</trace>"),
    }
    for line_id, content in edge_cases.items():
        write_file(f"edge_cases/{line_id}.inkml", content)
    for path in model_path, "out/model.hmmhtr":
        result = run_command("recognize", path, "edge_cases", "--format", "jsonl")
        records = {record["id"]: record for record in map(json.loads, result.stdout.splitlines())}
        assert [records[line_id]["text"] for line_id in ("no_traces", "empty_trace", "single_point")] == [""] * 3
        assert {line_id for line_id, record in records.items() if "problem" in record} == {"truncated", "non_numeric"}
    result = run_command("recognize", "out/model.hmmhtr", validation[0].image, expect_error=True)
    assert "require a file of strokes" in result.stderr
