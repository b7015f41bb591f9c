"""Mutation fuzzing: each parser either accepts a corrupted file or raises an InputError that names it."""

import io
import json
from xml.sax.saxutils import escape

import numpy as np
import pytest
from helpers import make_alto_xml, make_page_line, make_page_xml, make_text_region
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hmmhtr import InputError, read_corpus
from hmmhtr.corpus.images import load_grayscale
from hmmhtr.formats.lm_files import read_arpa, read_lexicon
from hmmhtr.formats.matrix_archives import read_matrices
from hmmhtr.formats.strokes import read_strokes
from hmmhtr.lm.arpa_writer import format_arpa
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.settings import Settings, read_overrides


def capture_bytes(write_content):
    """Return the bytes that `write_content` writes to a binary file object."""
    buffer = io.BytesIO()
    write_content(buffer)
    return buffer.getvalue()


def read_transcripts(path):
    return [line.text for line in read_corpus(path, need_images=False)]


def compute_arpa_costs(path):
    return read_arpa(path).costs(["a", "b", "c"])


def read_settings(path):
    return Settings.from_preset(**read_overrides(path, []))


GRADIENT_IMAGE = Image.fromarray(np.arange(64, dtype=np.uint8).reshape(8, 8))
# File name -> (valid content, parser).
SEED_FILES = {
    "lm.arpa": ("".join(format_arpa(estimate([["a", "b", "a"], ["b"]], order=3))), compute_arpa_costs),
    "lines.tsv": ("image\ttext\twriter\na.png\tone two\tw\nb.png\tthree\tw\n", read_transcripts),
    "lines.csv": ('image,text\na.png,"one, ""two"""\nb.png,three\n', read_transcripts),
    "lines.jsonl": (json.dumps({"id": "a", "image": "a.png", "text": "one"}), read_transcripts),
    "iam.txt": (
        "a01-000-00 ok 154 19 408 746 1661 89 A|MOVE\na01-000-01 ok 156 19 395 932 1850 105 to|stop\n",
        read_transcripts,
    ),
    "histdb.txt": ("c-003-01 i-n|s-e in|se\nc-003-02 e-t-pt|a-d et|ad\n", read_transcripts),
    "pylaia.txt": ("a1 o n e <space> t w o\na2 s i x\n", read_transcripts),
    "page.xml": (make_page_xml(make_text_region("r", make_page_line("l", escape("a & b")))), read_transcripts),
    "alto.xml": (
        make_alto_xml('<TextLine ID="l" BASELINE="0 5 9 5"><String CONTENT="a"/></TextLine>'),
        read_transcripts,
    ),
    "pen.inkml": ("<ink><trace>1 2, '3 '4, 5 6</trace></ink>", read_strokes),
    "words.txt": ("one\t3\ntwo\n", read_lexicon),
    "settings.toml": ("beam = 9.5\ntune = ['beam']\n", read_settings),
    "m.ark": ("a [ 1 2\n 3 4 ]\nb \0BFM \4\1\0\0\0\4\1\0\0\0abcd", read_matrices),
    "m.npz": (capture_bytes(lambda file: np.savez(file, a=np.eye(2))), read_matrices),
    "a.png": (capture_bytes(lambda file: GRADIENT_IMAGE.save(file, "PNG")), load_grayscale),
    "a.jpg": (capture_bytes(lambda file: GRADIENT_IMAGE.save(file, "JPEG")), load_grayscale),
}
REPLACEMENT_STRATEGY = st.binary(max_size=3) | st.sampled_from(
    [*b'\t \n \r " , | - 0 9999999999 nan -inf <s> \\ { [ < &'.split(b" "), b" "]
)


@pytest.mark.parametrize("file_name", SEED_FILES)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 12), REPLACEMENT_STRATEGY), min_size=1, max_size=4))
def test_corrupted_file_is_parsed_or_rejected_with_its_name(write_file, file_name, mutations):
    valid_content, parse_file = SEED_FILES[file_name]
    content = bytearray(valid_content.encode() if isinstance(valid_content, str) else valid_content)
    parse_file(write_file(file_name, bytes(content)))
    for offset_per_mille, length, replacement in mutations:
        offset = offset_per_mille * len(content) // 1000
        content[offset : offset + length] = replacement
    try:
        parse_file(write_file(file_name, bytes(content)))
    except InputError as error:
        assert file_name in str(error) or "setting" in str(error)
