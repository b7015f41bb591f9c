import pytest

from hmmhtr.formats.delimited import format_tsv


@pytest.fixture
def write_manifest(write_file):
    """Return a function that writes `lines`, followed by `extra_rows`, as a TSV manifest below `tmp_path`."""

    def write_rows(file_name, lines, extra_rows=()):
        rows = [("image", "text", "writer"), *((line.image, line.text, line.writer) for line in lines), *extra_rows]
        return write_file(file_name, "".join(format_tsv(rows)))

    return write_rows


@pytest.fixture
def read_tsv_rows(tmp_path):
    """Return a function that reads the rows after the header of a TSV file below `tmp_path`."""

    def read_rows(file_name):
        return [row.split("\t") for row in (tmp_path / file_name).read_text("utf-8").splitlines()[1:]]

    return read_rows
