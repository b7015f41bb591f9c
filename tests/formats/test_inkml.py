import pytest

from hmmhtr import InputError, read_corpus
from hmmhtr.formats.strokes import read_strokes

YX_FORMAT = '<traceFormat><channel name="Y"/><channel name="X"/></traceFormat>'
AFFINE = '<mapping type="affine"><affine>0 2 10, -1 0 0,</affine></mapping>'


@pytest.fixture
def write_ink(write_file):
    return lambda body: write_file("a.inkml", f'<ink xmlns="http://www.w3.org/2003/InkML">{body}</ink>')


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            f"<trace>1 2</trace><context><canvasTransform>{AFFINE}</canvasTransform></context><trace>1 2</trace>",
            [[1, 2], [14, -1]],
        ),
        (
            f'<definitions><canvasTransform xml:id="t">{AFFINE}</canvasTransform>'
            '<context xml:id="c" canvasTransformRef="#t"/></definitions>'
            '<traceGroup contextRef="#c"><trace>1 2</trace></traceGroup><trace>1 2</trace>',
            [[14, -1], [1, 2]],
        ),
        (
            '<definitions><trace xml:id="a">1 2</trace><trace xml:id="b">3 4</trace></definitions>'
            '<traceView traceDataRef="#b"/>',
            [[3, 4]],
        ),
        ('<trace id="0">1 2</trace><traceGroup><traceView traceDataRef="0"/></traceGroup>', [[1, 2]]),
        ('<context id=""/><trace>1 2</trace>', [[1, 2]]),
        (f"<definitions><canvas>{YX_FORMAT}</canvas></definitions><trace>1 2</trace>", [[1, 2]]),
        (f"<context><inkSource>{YX_FORMAT}</inkSource></context><trace>1 2</trace>", [[2, 1]]),
    ],
    ids=[
        "current context",
        "referenced context",
        "definitions",
        "view of a drawn trace",
        "empty id",
        "canvas",
        "ink source",
    ],
)
def test_traces_are_read_in_their_context(write_ink, body, expected):
    assert [stroke[0, :2].tolist() for stroke in read_strokes(write_ink(body))] == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<context><canvasTransform><mapping type="mathml"/></canvasTransform></context><trace>1 2</trace>', "mathml"),
        ('<context xml:id="c" contextRef="#c"/><trace>1 2</trace>', "refers to itself"),
    ],
)
def test_an_unsupported_context_is_rejected(write_ink, body, expected):
    with pytest.raises(InputError, match=expected):
        read_strokes(write_ink(body))


def test_a_mathwriting_label_is_the_transcript(write_ink):
    labels = '<annotation type="label">x^2</annotation><annotation type="normalizedLabel">x^{2}</annotation>'
    assert read_corpus(write_ink(f"{labels}<trace>1 2, 3 4</trace>"))[0].text == "x^{2}"
