"""The resources that a system used in addition to its training lines. Comparing error rates requires them."""

from collections.abc import Iterable
from dataclasses import dataclass

from xxhash import xxh3_128_hexdigest

TUNING_NOTE = "these lines were used for tuning, so their error rates are optimistic"


@dataclass(frozen=True)
class SystemProtocol:
    """The field names are keys of `results.json` and of the output log."""

    language_model: str
    lexicon: str
    extra_text: str
    adaptation: str
    tuning_digest: str = ""  # `hash_transcripts` of the tuning lines; a combination joins several with spaces
    tuned_on_these_lines: bool = False

    def __str__(self) -> str:
        description = (
            f"language model: {self.language_model}; lexicon: {self.lexicon}; extra text: {self.extra_text}; "
            f"adaptation: {self.adaptation}"
        )
        return f"{description}; {TUNING_NOTE}" if self.tuned_on_these_lines else description


NO_LANGUAGE_MODEL = SystemProtocol("none", "none", "none", "none")


def hash_transcripts(texts: Iterable[str | None]) -> str:
    """Return a digest that identifies a set of lines by their transcripts, in any order."""
    return xxh3_128_hexdigest("\n".join(sorted(filter(None, texts))).encode(errors="replace"))
