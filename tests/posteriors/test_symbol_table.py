"""Symbol tables and right-to-left outputs, as PyLaia and kraken write them."""

import json

import numpy as np
import pytest
from bidi import get_display
from scipy.special import log_softmax

from hmmhtr.formats.matrix_archives import write_npz
from hmmhtr.posteriors.symbol_table import read_symbols

VOWELED_TEXTS = ["كَتَبَ الْوَلَدُ", "שָׁלוֹם עוֹלָם"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("syms.txt", "  <ctc> 0\n<space> 1\n      a 2\n"), ("codec.json", '{"a": [2], "<space>": [1]}')],
    ids=["PyLaia", "kraken"],
)
def test_symbol_tables_of_other_toolkits_are_read(write_file, name, content):
    assert read_symbols(write_file(name, content)) == ["<ctc>", "<space>", "a"]


@pytest.mark.parametrize("text", VOWELED_TEXTS)
@pytest.mark.parametrize("applies_rule_l3", [False, True], ids=["kraken", "python-bidi"])
@pytest.mark.parametrize("method", ["best-path", "search"])
def test_combining_marks_follow_their_base_characters(run_command, write_file, tmp_path, text, applies_rule_l3, method):
    symbols = {symbol: [index] for index, symbol in enumerate(sorted(set(text)), 1)}
    displayed = get_display(text) if applies_rule_l3 else text[::-1]
    columns = [column for symbol in displayed for column in (*symbols[symbol], 0, 0)]
    write_npz(tmp_path / "scores.npz", [("line", log_softmax(9 * np.eye(len(symbols) + 1)[columns], axis=1))])
    options = ["--symbols", write_file("codec.json", json.dumps(symbols)), "--frames-from", "left", "--method", method]
    options += ["--text", write_file("text.txt", text)] if method == "search" else []
    assert run_command("decode", "scores.npz", *options).stdout.splitlines()[1] == f"line\t{text}"
