"""The HTML representations that Jupyter displays."""

from dataclasses import replace

import hmmhtr


def test_html_representations_escape_markup(validation):
    lines = [replace(validation[0], text="<script>")]
    evaluation = hmmhtr.evaluate(lines, {lines[0].id: "<b>"})
    for result in evaluation, hmmhtr.Reading("a", "<script>"), hmmhtr.compare({"<script>": evaluation}):
        assert "&lt;script&gt;" in result._repr_html_()
