"""Pairing hypotheses with references by identity. An ambiguous pairing raises `InputError`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from hmmhtr.data.identifiers import IdParts, NameIndex, find_duplicates, split_id, to_file_stem, to_xml_id
from hmmhtr.data.lines import Line, compute_region_overlap
from hmmhtr.errors import InputError, format_truncated_list

_DETECTED_LINE_ID = re.compile(r"(.+)/line\d*")  # of a line that was detected on an image, or of its one line in XML
_EXACT_MATCH_SCORE = 1_000_000  # for equal ids; any other match scores the number of its equal parts


class _Match(NamedTuple):
    reference_indices: Sequence[int]
    score: int


class _SpellingIndex:
    """Finds the references whose spelling is a suffix of a name, or has that name as a suffix."""

    def __init__(self) -> None:
        self._by_full_spelling: dict[IdParts, dict[int, None]] = defaultdict(dict)
        self._by_suffix: dict[IdParts, dict[int, None]] = defaultdict(dict)

    def add_spelling(self, parts: IdParts, reference_index: int, *, index_suffixes: bool = False) -> None:
        self._by_full_spelling[parts][reference_index] = None
        for start in range(1, len(parts)) if index_suffixes else ():
            self._by_suffix[parts[start:]][reference_index] = None

    def find_match(self, parts: IdParts) -> _Match | None:
        for start in range(len(parts)):
            if indices := self._by_full_spelling.get(parts[start:]) or (start == 0 and self._by_suffix.get(parts)):
                return _Match(list(islice(indices, 5)), len(parts) - start)
        return None


class ReferenceIndex:
    """Finds references under every spelling of an id in hmmhtr's outputs, in `export`, and in other toolkits."""

    def __init__(self, references: Sequence[Line]) -> None:
        if duplicates := find_duplicates(line.id for line in references):
            raise InputError(f"several references have the same id: {format_truncated_list(map(repr, duplicates))}.")
        self.references = references
        self._by_id = {line.id: index for index, line in enumerate(references)}
        self._by_spelling, self._by_image = _SpellingIndex(), _SpellingIndex()
        self._pages = NameIndex({line.page for line in references if line.page})
        for index, line in enumerate(references):
            self._by_spelling.add_spelling(split_id(line.id), index, index_suffixes=True)
            for spelling in _iter_reference_spellings(line):
                self._by_spelling.add_spelling(split_id(spelling), index)
            if line.image_path and not line.region:
                parts = split_id(str(line.image_path))
                for length in range(1, len(parts) + 1):
                    self._by_image.add_spelling(parts[-length:], index)

    def __contains__(self, name: str) -> bool:
        return self._find_match(Line(name)) is not None

    def has_page(self, name: str) -> bool:
        return name in self._pages

    def pair_hypotheses(self, hypotheses: Sequence[Line]) -> dict[int, list[int]]:
        """Return the indices of each paired reference's hypotheses: one, or the lines detected on its image."""
        # Each candidate is a match score and a hypothesis index.
        candidates_by_reference: dict[int, list[tuple[int, int]]] = defaultdict(list)
        detected_lines: dict[int, list[int]] = defaultdict(list)
        ambiguous_matches = []
        for hypothesis_index, hypothesis in enumerate(hypotheses):
            if (reference_index := self._find_parent_image(hypothesis)) is not None:
                detected_lines[reference_index].append(hypothesis_index)
            elif match := self._find_match(hypothesis):
                if len(match.reference_indices) > 1:
                    ambiguous_matches.append((hypothesis, match.reference_indices))
                else:
                    candidates_by_reference[match.reference_indices[0]].append((match.score, hypothesis_index))

        pairing = dict(detected_lines)
        for reference_index, candidates in candidates_by_reference.items():
            top_hypotheses = [hypotheses[index] for score, index in candidates if score == max(candidates)[0]]
            if len({line.text for line in top_hypotheses}) > 1:
                raise InputError(
                    f"several hypotheses with different texts match the line '{self.references[reference_index].id}': "
                    f"{format_truncated_list(repr(line.id) for line in top_hypotheses)}. Give each line a unique id."
                )
            pairing[reference_index] = [max(candidates)[1]]
        for hypothesis, reference_indices in ambiguous_matches:
            if not pairing.keys() >= set(reference_indices):
                names = format_truncated_list(repr(self.references[index].id) for index in reference_indices)
                raise InputError(
                    f"the hypothesis '{hypothesis.id}' matches several lines: {names}. Use their whole ids."
                )
        self._check_regions(pairing, hypotheses)
        return pairing

    def _find_parent_image(self, hypothesis: Line) -> int | None:
        """Return the reference that is a line image, if `hypothesis` is a line that a system detected on that image."""
        if hypothesis.id in self._by_id:
            return None
        parent_match = _DETECTED_LINE_ID.fullmatch(hypothesis.id)
        reference_index = self._by_id.get(parent_match[1]) if parent_match else None
        if reference_index is None and hypothesis.region and hypothesis.page and hypothesis.id != hypothesis.page:
            names = [hypothesis.page, hypothesis.region.image_name]
            match = next(filter(None, (self._find_match(Line(name)) for name in names if name)), None)
            reference_index = match.reference_indices[0] if match and len(match.reference_indices) == 1 else None
        return None if reference_index is None or self.references[reference_index].region else reference_index

    def _find_match(self, hypothesis: Line) -> _Match | None:
        parts = split_id(hypothesis.id)
        image_parts = split_id(str(hypothesis.image_path)) if hypothesis.image_path and not hypothesis.region else None
        is_named_after_image = image_parts is not None and image_parts[-len(parts) :] == parts
        image_match = self._by_image.find_match(image_parts) if image_parts else None
        if image_match and is_named_after_image and len(image_match.reference_indices) == 1:
            return image_match._replace(score=_EXACT_MATCH_SCORE + image_match.score)
        if hypothesis.id in self._by_id:
            return _Match([self._by_id[hypothesis.id]], _EXACT_MATCH_SCORE)
        for name in (hypothesis.id, *_iter_page_spellings(hypothesis), to_file_stem(hypothesis.id)):
            parts = split_id(name)
            if matches := [
                match for index in (self._by_spelling, self._by_image) if (match := index.find_match(parts))
            ]:
                return max(matches, key=lambda match: match.score)
        return image_match

    def _check_regions(self, pairing: dict[int, list[int]], hypotheses: Sequence[Line]) -> None:
        """Reject lines of two segmentations that have equal ids only because both number their lines."""
        for reference_index, (hypothesis_index, *_) in pairing.items():
            reference, hypothesis = self.references[reference_index], hypotheses[hypothesis_index]
            if not (reference.region and hypothesis.region) or compute_region_overlap(reference, hypothesis) > 0:
                continue
            if all(compute_region_overlap(line, line) > 0 for line in (reference, hypothesis)):  # both have an area
                raise InputError(
                    f"the hypothesis '{hypothesis.id}' lies elsewhere on the page than the reference with that id. "
                    "For a system that detects its own lines, `evaluate` and `compare` have --whole-pages."
                )


def _iter_reference_spellings(line: Line) -> Iterator[str]:
    page, _, name = line.id.rpartition("/")
    if page:
        yield f"{page}/{to_xml_id(name)}"
    yield from (f"{line.id}.bin", f"{line.id}.nrm", line.id.removesuffix(".bin").removesuffix(".nrm"))
    yield from (to_file_stem(line.id), to_file_stem(line.id, with_checksum=True))
    yield from _iter_page_spellings(line)


def _iter_page_spellings(line: Line) -> Iterator[str]:
    """Yield the id of a line from XML under its page's other names: the image's, and its own without `.pred`."""
    if line.region and line.page:
        local_id = line.id.removeprefix(line.page)
        directory, _, name = line.page.rpartition("/")
        if "." in name and split_id(line.region.image_name)[-1] in ("", name.rpartition(".")[0]):
            yield f"{directory}/{name.rpartition('.')[0]}{local_id}"
        if line.region.image_name:
            yield split_id(line.region.image_name)[-1] + local_id
