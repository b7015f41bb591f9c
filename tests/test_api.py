"""The Python interface behaves as Python programmers expect."""

import copy
import pickle

import jiwer
import numpy as np
import pandas
import pytest
from helpers import render_line

import hmmhtr
from hmmhtr import Corpus, InputError, Line

IMAGE = render_line("the old baker")


@pytest.mark.parametrize("texts", [(["a b", "c d e"], ["a c", "c e"]), ("a b", "a c")])
def test_evaluate_takes_strings_as_jiwer_does(texts):
    evaluation = hmmhtr.evaluate(*texts)
    assert (evaluation.cer, evaluation.wer) == (jiwer.cer(*texts), jiwer.wer(*texts))


def test_corpora_concatenate(training, validation):
    corpus = training + validation
    assert isinstance(corpus, Corpus)
    assert list(corpus) == [*training, *validation]


def test_a_line_needs_no_id(recognizer):
    lines = [Line(image=IMAGE, text="the old baker"), Line(image=render_line("a boat"), text="a boat")]
    assert hmmhtr.evaluate(lines, recognizer.recognize_all(lines)).cer == 0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_used_recognizer_can_be_copied(recognizer, duplicate):
    expected = recognizer.recognize(IMAGE)
    assert duplicate(recognizer).recognize(IMAGE) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda recognizer: recognizer.recognize([IMAGE, IMAGE]), "recognize_all"),
        (lambda recognizer: recognizer.recognize_all(np.asarray(IMAGE.convert("RGB"))), "lines"),
        (lambda recognizer: recognizer.recognize_all("line.png"), "lines"),
        (lambda recognizer: hmmhtr.rank(recognizer, [IMAGE], "baker"), "entries"),
        (lambda recognizer: recognizer.recognize_all([IMAGE], jobs=-1), "jobs"),
        (lambda recognizer: recognizer.recognize(IMAGE, nbest=-1), "nbest"),
        (lambda _: hmmhtr.train([Line("a", IMAGE, float("nan"))]), "text"),
        (lambda _: hmmhtr.evaluate(["a"], [float("nan")]), "hypotheses"),
        (lambda _: hmmhtr.evaluate(["a"], ["a", "b"]), "2 hypotheses"),
        (lambda _: hmmhtr.adapt("model.hmmhtr", []), "recognizer"),
    ],
)
def test_a_wrong_argument_is_named(recognizer, call, expected):
    with pytest.raises((InputError, TypeError), match=expected):
        call(recognizer)


def test_pandas_series_pair_by_their_index_and_data_frames_are_rejected():
    table = pandas.DataFrame({"id": ["a", "b"], "text": ["the cat", "a dog"]})
    texts = table.set_index("id")["text"]
    assert hmmhtr.evaluate(texts, texts[::-1]).cer == hmmhtr.evaluate(texts, list(texts)).cer == 0
    with pytest.raises(TypeError, match="references"):
        hmmhtr.evaluate(table, table)
