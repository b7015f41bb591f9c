"""Conversion of the lessons to Jupyter notebooks, in an exercise version and a solution version.

A lesson is a script whose cells start with "# %%". In the exercise version, `...` replaces the assigned or returned
expression of each line that ends in "# solution".
"""

import re
from importlib.resources import files
from pathlib import Path

import nbformat

from hmmhtr.common.files import write_text

_SOLUTION_PATTERN = re.compile(r"^(\s*(?:return|.+? =)) .*  # solution$", re.MULTILINE)
NOTEBOOK_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def write_notebooks(output_directory: Path) -> None:
    """Write `notebooks/` and `solutions/` in `output_directory`. Existing files may have student edits and are kept."""
    for lesson in files("hmmhtr.teaching").joinpath("lessons").iterdir():
        if lesson.name.endswith(".py"):
            script = lesson.read_text("utf-8")
            file_name = lesson.name.replace(".py", ".ipynb")
            versions = {
                "notebooks": _SOLUTION_PATTERN.sub(r"\1 ...", script),
                "solutions": script.replace("  # solution", ""),
            }
            for subdirectory, version in versions.items():
                path = output_directory / subdirectory / file_name
                if not path.exists():
                    write_text(path, [nbformat.writes(_build_notebook(version)), "\n"])


def _build_notebook(script: str) -> nbformat.NotebookNode:
    cells = []
    for cell_index, cell in enumerate(script.split("# %%")[1:]):
        header, _, source = cell.partition("\n")
        if header.strip() == "[markdown]":
            cells.append(
                nbformat.v4.new_markdown_cell(re.sub(r"(?m)^# ?", "", source).strip(), id=f"cell-{cell_index}")
            )
        else:
            cells.append(nbformat.v4.new_code_cell(source.strip(), id=f"cell-{cell_index}"))
    return nbformat.v4.new_notebook(cells=cells, metadata=NOTEBOOK_METADATA)
