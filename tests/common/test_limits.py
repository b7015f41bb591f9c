"""Resource limits on input files."""

import struct
import zlib

import numpy as np
import pytest
from helpers import BLANK_IMAGE, make_page_line, make_page_xml, make_text_region, render_line
from PIL import Image

import hmmhtr
from hmmhtr.common import limits
from hmmhtr.lm import arpa

# Entity e9 expands to 10**9 copies of e0.
NESTED_ENTITIES = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))


def make_png_chunk(content):
    """Return `content`, a 4-byte chunk type followed by the data, with its length prefix and CRC."""
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


def make_png_header(width, height):
    header_chunk = make_png_chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header_chunk + make_png_chunk(b"IDAT")


@pytest.mark.parametrize("size", [(11_000, 11_000), (60_000, 60_000), (200_000, 10)])
def test_oversized_image_is_rejected_by_its_header(size, run_command, model_path, write_file):
    path = write_file("oversized.png", make_png_header(*size))
    assert "the limit of 100,000" in run_command("recognize", model_path, path, expect_error=True).stderr


def test_line_that_exceeds_the_frame_limit_is_rejected(recognizer):
    wide_image = Image.fromarray(np.tile(render_line("the old baker mends a boat").reduce(2), 70))
    with pytest.raises(hmmhtr.InputError, match="frames exceed the limit"):
        recognizer.recognize(wide_image)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            f"<!DOCTYPE PcGts [{NESTED_ENTITIES}]>" + make_page_xml(make_text_region("r", make_page_line("l", "&e9;"))),
            "entities exceed",
        ),
        (f"<!DOCTYPE PcGts [{NESTED_ENTITIES}]>" + make_page_xml(make_text_region("&e9;")), "entities exceed"),
        (make_page_xml("<a>" * limits.MAX_XML_DEPTH + "</a>" * limits.MAX_XML_DEPTH), "XML depth"),
        (None, "bytes exceed"),
    ],
    ids=["text", "attribute", "depth", "size"],
)
def test_xml_that_exceeds_a_limit_is_rejected(content, expected_message, write_file):
    write_file("p.png", BLANK_IMAGE)
    with pytest.raises(hmmhtr.InputError, match=rf"p\.xml.*{expected_message}"):
        hmmhtr.read_corpus(write_file("p.xml", content or bytes(limits.MAX_XML_BYTES + 1)))


def test_arpa_header_that_exceeds_the_ngram_limit_is_rejected(run_command, write_file):
    path = write_file("oversized.arpa", f"\\data\\\nngram 1={10**12}\n\n\\1-grams:\n-1\ta\n\\end\\\n")
    assert "n-grams exceed the limit" in run_command("inspect", path, expect_error=True).stderr


def test_every_limit_is_documented(request):
    limit_values = [value for name, value in vars(limits).items() if name.isupper()]
    documentation = (request.config.rootpath / "docs/scale.md").read_text("utf-8")
    assert [value for value in (*limit_values, arpa.MAX_NGRAMS) if f"| {value:,} " not in documentation] == []
