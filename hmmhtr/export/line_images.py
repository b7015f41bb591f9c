"""Line images and transcripts in the layouts of PyLaia and kraken."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hmmhtr.common.files import open_atomic, write_text
from hmmhtr.common.output_log import read_records
from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.data.identifiers import find_duplicates, to_file_stem
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.errors import LineError
from hmmhtr.execution.executor import Executor
from hmmhtr.formats.delimited import format_tsv
from hmmhtr.lm.tokenization import tokenize_characters

TABLE_NAMES = ("{}.tsv", "{}.txt", "{}_ids.txt", "{}_text.txt", "{}.lst")  # for each split
SYMBOL_TABLE_NAME = "syms.txt"


class _ExportedLine(NamedTuple):
    stem: str  # the path relative to `images/`, without a suffix
    line: Line


def list_line_files(splits: Mapping[str, Corpus], directory: Path) -> list[Path]:
    """Return the files that `export_lines` writes."""
    stems = [item.stem for items in _assign_stems(splits).values() for item in items]
    line_files = [directory / "images" / f"{stem}{suffix}" for stem in stems for suffix in (".png", ".gt.txt")]
    tables = [directory / table.format(name) for name in splits for table in TABLE_NAMES]
    return [*line_files, *tables, directory / SYMBOL_TABLE_NAME]


def list_earlier_exports(directory: Path) -> list[Path]:
    """Return the files of earlier exports to `directory`, which would assign lines to the wrong split."""
    paths = filter(Path.is_file, (*directory.glob("*"), *directory.glob("images/*/*")))
    return [path for path in paths if any(record.job.command == "export" for record in read_records(path)[-1:])]


def export_lines(splits: Mapping[str, Corpus], directory: Path, height: int, executor: Executor) -> list[SkippedItem]:
    """Write each split's lines to `directory`, scaled to `height` unless that is 0. Return those that failed."""
    loader = LineImageLoader()
    skipped_items: list[SkippedItem] = []

    def write_line(item: _ExportedLine) -> SkippedItem | None:
        try:
            image = loader.load(item.line).to_masked_image()
        except LineError as error:
            return item.line.to_skipped_item(str(error))
        if height:
            image = image.resize((max(round(image.width * height / image.height), 1), height))
        with open_atomic(directory / "images" / f"{item.stem}.png") as file:
            image.save(file, "PNG", compress_level=1)
        write_text(directory / "images" / f"{item.stem}.gt.txt", [f"{item.line.text}\n"])
        return None

    for name, items in _assign_stems(splits).items():
        failures = list(executor.map(write_line, items, f"Exporting {name}"))
        skipped_items += filter(None, failures)
        written_lines = [item for item, failure in zip(items, failures, strict=True) if not failure]
        for table_name, text_lines in zip(TABLE_NAMES, _format_tables(written_lines, directory), strict=True):
            write_text(directory / table_name.format(name), text_lines)
    # PyLaia requires an index for every symbol that it scores against, so those of the held-out lines are listed too.
    symbols = {
        symbol for corpus in splits.values() for line in corpus for symbol in tokenize_characters(line.text or "")
    }
    write_text(
        directory / SYMBOL_TABLE_NAME,
        (f"{symbol} {index}\n" for index, symbol in enumerate(["<ctc>", *sorted(symbols)])),
    )
    return skipped_items


def _assign_stems(splits: Mapping[str, Corpus]) -> dict[str, list[_ExportedLine]]:
    """Name each line after its id. Distinct ids that would share a stem, ignoring case, get a checksum."""
    line_ids = {line.id for corpus in splits.values() for line in corpus}
    colliding_stems = set(find_duplicates(to_file_stem(line_id).casefold() for line_id in line_ids))
    stems = {
        line_id: to_file_stem(line_id, with_checksum=to_file_stem(line_id).casefold() in colliding_stems)
        for line_id in line_ids
    }
    return {
        name: [_ExportedLine(f"{name}/{stems[line.id]}", line) for line in corpus] for name, corpus in splits.items()
    }


def _format_tables(items: Sequence[_ExportedLine], directory: Path) -> Iterator[Iterator[str]]:
    """Yield the content of each of TABLE_NAMES."""
    rows = ((f"images/{stem}.png", line.text, line.id, line.writer or "", line.page or "") for stem, line in items)
    yield format_tsv([("image", "text", "id", "writer", "page"), *rows])
    yield (f"{stem} {' '.join(tokenize_characters(line.text or ''))}\n" for stem, line in items)
    yield (f"{stem}\n" for stem, _ in items)
    yield (f"{stem} {line.text}\n" for stem, line in items)
    yield (f"{directory.absolute() / 'images' / stem}.png\n" for stem, _ in items)
