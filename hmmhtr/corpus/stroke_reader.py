"""Lines of pen strokes, with their transcripts from an HTK label file, a text file or the InkML itself."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hmmhtr.common.files import read_text_lines
from hmmhtr.corpus.discovery import find_transcript_file, walk_files
from hmmhtr.data.identifiers import make_unique_ids, split_id
from hmmhtr.data.lines import Corpus, Line, SkippedItem
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError, format_truncated_list
from hmmhtr.formats.htk_mlf import read_labels
from hmmhtr.formats.strokes import is_stroke_file, read_annotations

_IAM_LINE_NAME = re.compile(r"(?P<form>[a-z]\d\d-\d{3}[a-z]?)-\d\d")


def read_stroke_lines(files: Sequence[Path], arguments: Sequence[Path], images: Path | None, encoding: str) -> Corpus:
    """Read the stroke files among `files`. A label file in `arguments` adds those in `images` or in its directory."""
    label_files = [file for file in files if file.suffix.lower() == ".mlf"]
    stroke_files = list(filter(is_stroke_file, files))
    labels: dict[str, tuple[str, Path]] = {}
    for file in label_files:
        for name, label in read_labels(file, encoding):
            if labels.setdefault(name, (label, file))[0] != label:
                raise InputError(f"{labels[name][1]} and {file} give {name} different texts. Choose with --include.")
        if file in arguments or images:
            candidate_files = walk_files(images or file.parent)
            stroke_files += [path for path in candidate_files if path.stem in labels and is_stroke_file(path)]
    stroke_files = list(dict.fromkeys(stroke_files))
    files_by_stem = defaultdict(list)
    for path in stroke_files:
        files_by_stem[path.stem].append(path)
    for stem, paths in files_by_stem.items():
        if stem in labels and len(paths) > 1:
            names = format_truncated_list(paths)
            raise InputError(f"several stroke files match one label: {names}. Choose with --include GLOB.")

    lines, skipped = [], list[SkippedItem]()
    files_by_id: dict[str, Path | None] = {name: None for name in labels if name not in files_by_stem}
    files_by_id |= zip(make_unique_ids([str(path.absolute()) for path in stroke_files]), stroke_files, strict=True)
    for line_id, image in files_by_id.items():
        stem = split_id(line_id)[-1]
        text, source = labels[stem] if stem in labels else (None, image and find_transcript_file(image))
        page = (match := _IAM_LINE_NAME.fullmatch(stem)) and match["form"]
        line = Line(normalize_text(line_id), image, text, page=page, source=source)
        try:
            lines.append(line if text is not None or image is None else _add_annotations(line, image, encoding))
        except InputError as error:
            lines.append(line)
            skipped.append(line.to_skipped_item(str(error)))
    return Corpus(lines, skipped, label_files)


def _add_annotations(line: Line, path: Path, encoding: str) -> Line:
    annotations = read_annotations(path)
    text = " ".join(read_text_lines(line.source, encoding)) if line.source else annotations.transcript
    return replace(line, text=text and normalize_text(text), writer=normalize_text(annotations.writer) or None)
