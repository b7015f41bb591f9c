"""Mirrored synthetic Latin. SYMBOL_MAP labels twelve letters as Hebrew, and four otherwise."""

from random import Random

from helpers import render_line
from PIL import ImageOps

import hmmhtr

SYMBOL_MAP = str.maketrans("abdehklmnostfgwz", "אבדהחכלמנעשת12XY")
RTL_WORDS = ["hand", "bold", "make", "stone", "salt", "mole", "dome"]
LTR_WORDS = ["fg", "gff", "wz", "zww"]


def make_line(index, words):
    # A right-to-left scan visits the characters of a left-to-right word in reverse order.
    scan_order_text = " ".join(word[::-1] if word in LTR_WORDS else word for word in words)
    image = ImageOps.mirror(render_line(scan_order_text, index % 6))
    return hmmhtr.Line(str(index), image, " ".join(words).translate(SYMBOL_MAP))


def sample_words(rng):
    return [*rng.choices(RTL_WORDS, k=2), rng.choice(RTL_WORDS + LTR_WORDS), rng.choice(RTL_WORDS)]


def generate_lines(seeds):
    return [make_line(seed, sample_words(Random(seed))) for seed in seeds]
