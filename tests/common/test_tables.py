"""Table output in CSV, Markdown and LaTeX."""

import csv

from hmmhtr.common.tables import Table, format_csv, format_latex, format_markdown


def test_markup_and_formulas_are_escaped_in_every_table_format():
    table = Table(["a", "b", "c"], [["<script>", "=1+1", "50% & #1_a"]])
    assert list(csv.reader(format_csv(table).splitlines()))[1] == ["<script>", " =1+1", "50% & #1_a"]
    assert format_markdown(table).splitlines()[2] == r"| \<script\> | =1+1 | 50% \& \#1\_a |"
    assert r"\textless{}script\textgreater{} & =1+1 & 50\% \& \#1\_a \\" in format_latex(table)
