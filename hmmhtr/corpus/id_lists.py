"""Files of line or page ids, which select a subset of a corpus."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from hmmhtr.common.files import PathLike, read_text_lines
from hmmhtr.data.identifiers import IdParts, split_id
from hmmhtr.data.lines import Corpus, SkippedItem
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError

# An optional first row that declares the kind of id. It is required only where lines and pages have equal ids.
KIND_HEADERS = {"line": "# line ids", "page": "# page ids"}


def format_id_list(subset: Corpus, corpus: Corpus) -> Iterator[str]:
    """Yield the list that selects exactly `subset` from `corpus`."""
    page_index = _IdIndex(corpus, "page")
    if any(page_index.find_lines(line.id) for line in subset):
        yield KIND_HEADERS["line"] + "\n"
    yield from (f"{line.id}\n" for line in subset)


def select_listed_lines(corpus: Corpus, id_list: PathLike, encoding: str = "utf-8") -> Corpus:
    """Return the lines that the file `id_list` names, by their own id or their page's. Substrings do not match."""
    names = list(dict.fromkeys(filter(None, map(normalize_text, read_text_lines(id_list, encoding)))))
    declared_kinds = [kind for kind, header in KIND_HEADERS.items() if names[:1] == [header]]
    names = names[len(declared_kinds) :]
    matches_by_kind = {
        kind: list(map(_IdIndex(corpus, kind).find_lines, names)) for kind in declared_kinds or KIND_HEADERS
    }

    # A kind of id is a candidate if it matches every name that either kind matches.
    match_flags = [any(matches) for matches in zip(*matches_by_kind.values(), strict=True)]
    candidates = [matches for matches in matches_by_kind.values() if list(map(bool, matches)) == match_flags]
    if len(candidates) > 1 and candidates[0] != candidates[1]:
        raise InputError(
            f"{id_list}: its ids, such as '{names[match_flags.index(True)]}', name both lines and pages. "
            f"Start the file with the row '{KIND_HEADERS['line']}' or '{KIND_HEADERS['page']}'."
        )
    matches = (
        candidates[0]
        if candidates
        else [
            line_indices or page_indices for line_indices, page_indices in zip(*matches_by_kind.values(), strict=True)
        ]
    )

    lines = [corpus[index] for index in sorted({index for indices in matches for index in indices})]
    if not lines:
        id_hint = f"Its ids look like {corpus[0].id}." if corpus else ""
        raise InputError(f"{id_list} names no line or page of the corpus. {id_hint}")
    selected_ids = {line.id for line in lines}
    skipped = [item for item in corpus.skipped if item.id in selected_ids or not item.id]
    unmatched_names = (name for name, indices in zip(names, matches, strict=True) if not indices)
    skipped += [SkippedItem(str(id_list), name, "listed but not in the corpus") for name in unmatched_names]
    return Corpus(lines, skipped, [*corpus.iter_files(), Path(id_list)])


class _IdIndex:
    """Finds lines by line or page id. A query may add leading directories or, for a line image, omit them."""

    def __init__(self, corpus: Corpus, kind: str) -> None:
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_parts: dict[IdParts, list[int]] = defaultdict(list)
        self._by_trailing_parts: dict[IdParts, list[int]] = defaultdict(list)
        for index, line in enumerate(corpus):
            if name := line.id if kind == "line" else line.page:
                parts = split_id(name)
                self._by_id[name].append(index)
                self._by_parts[parts].append(index)
                for start in () if line.region else range(1, len(parts)):  # many pages have a line "l1"
                    self._by_trailing_parts[parts[start:]].append(index)

    def find_lines(self, name: str) -> list[int]:
        parts = split_id(name)
        matches_by_suffix = (self._by_parts.get(parts[start:]) for start in range(len(parts)))
        return self._by_id.get(name) or next(filter(None, matches_by_suffix), self._by_trailing_parts.get(parts, []))
