"""Tables rendered as text, Markdown, CSV, LaTeX and HTML. Each format escapes the text of cells."""

import csv
import html
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

NUMBER_PATTERN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|-?inf")

_LATEX_COMMANDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}

type Cell = str | float | None


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()  # footnotes


class NumericText(str):
    """A cell of formatted numbers, in which a hyphen is a minus sign."""


def escape_formula(text: str) -> str:
    """Prefix a space to a `text` that a spreadsheet would evaluate as a formula. Scoring ignores that space."""
    return f" {text}" if text.startswith(("=", "+", "-", "@")) and not NUMBER_PATTERN.fullmatch(text) else text


def format_text(table: Table) -> str:
    rows = _format_cells(table)
    first_width, *other_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    text_lines = [
        "  ".join([row[0].ljust(first_width), *map(str.rjust, row[1:], other_widths, strict=True)]).rstrip()
        for row in rows
    ]
    return "\n".join([*text_lines, *(["", *table.notes] if table.notes else []), ""])


def format_markdown(table: Table) -> str:
    def escape_markdown(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)

    rows = [" | ".join(map(escape_markdown, row)) for row in _format_cells(table)]
    rows.insert(1, " | ".join(["---", *["--:"] * (len(table.header) - 1)]))
    return "".join(f"| {row} |\n" for row in rows) + "".join(f"\n{escape_markdown(note)}\n" for note in table.notes)


def format_csv(table: Table) -> str:
    """Return the header and the rows. CSV has no notes."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(escape_formula, row) for row in _format_cells(table))
    return buffer.getvalue()


def format_latex(table: Table) -> str:
    """Return a `tabular` with booktabs rules, followed by the notes as a small paragraph."""
    header, *rows = (" & ".join(map(_escape_latex, row)) + " \\\\\n" for row in _format_cells(table))
    alignment = "l" + "r" * (len(table.header) - 1)
    body = f"\\toprule\n{header}\\midrule\n{''.join(rows)}\\bottomrule\n"
    notes = "\n".join(map(_escape_latex, table.notes))
    paragraph = f"\n\\smallskip\n{{\\footnotesize {notes}\\par}}\n" if notes else ""
    return f"\\begin{{tabular}}{{{alignment}}}\n{body}\\end{{tabular}}\n{paragraph}"


def format_html(table: Table) -> str:
    """Return an HTML table whose classes keep Jupyter from rendering text between dollar signs as mathematics."""

    def format_row(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    header, *rows = _format_cells(table)
    caption = f"<caption>{html.escape(' '.join(table.notes))}</caption>" if table.notes else ""
    body = format_row(header, "th") + "".join(format_row(row, "td") for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{body}</table>'


def _format_cells(table: Table) -> list[list[str]]:
    def format_cell(cell: Cell) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        return NumericText(cell if isinstance(cell, int) else f"{cell:.6g}")

    return [list(map(format_cell, row)) for row in (table.header, *table.rows)]


def _escape_latex(text: str) -> str:
    if isinstance(text, NumericText):
        return re.sub(r"[-<]", r"$\g<0>$", text).replace("±", r"$\pm$").replace("%", r"\%")

    def escape_character(match: re.Match[str]) -> str:
        return f"\\{_LATEX_COMMANDS[match[0]]}{{}}" if match[0] in _LATEX_COMMANDS else f"\\{match[0]}"

    escaped = re.sub(r"[\\~^<>|&%$#_{}]", escape_character, text)
    return (
        f"{{}}{escaped}" if text.startswith(("[", "*")) else escaped
    )  # else the preceding \\ parses it as an argument


TABLE_FORMATTERS = {"txt": format_text, "md": format_markdown, "csv": format_csv, "tex": format_latex}
