"""The symbol inventory, and the mapping from symbols to character models (the phone set of speech recognition)."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hmmhtr.hmm.joining import JOINER, WORD_BOUNDARY, FormArc, iter_form_arcs, list_similar_forms, select_forms
from hmmhtr.lm.tokenization import is_punctuation, split_symbols

WHITESPACE = 0  # id of the whitespace model (optional silence in speech); also the context at word boundaries
NO_MODEL = -1  # model id of a symbol that occurs in transcripts but not in images
MIN_FORM_COUNT = 10  # occurrences for which a positional form gets a model of its own
NOISE_MODEL_NAME = "⟬noise⟭"


@dataclass(frozen=True, eq=False)
class Alphabet:
    model_names: list[str]  # name of each character model, indexed by model id
    model_ids: dict[str, int]  # model id of each symbol, and of each positional form of a joining one

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        *,
        share_case: bool = False,
        noise: bool = False,
        inkless: str = "",
        positional_forms: bool = False,
    ) -> Self:
        """Build the alphabet of the symbols in `texts`.

        `share_case` maps both cases of a letter to one model, `noise` maps all punctuation and digits to one model,
        and the symbols in `inkless` map to NO_MODEL. `positional_forms` gives each frequent form of a joining letter
        its own model.
        """

        def get_model_name(symbol: str) -> str:
            if noise and (is_punctuation(symbol) or symbol.isdigit()):
                return NOISE_MODEL_NAME
            return symbol.lower() if share_case else symbol

        lines = list(map(split_symbols, texts))
        inventory = {symbol for symbols in lines for symbol in symbols} - {" "}
        if share_case:
            inventory |= {symbol.swapcase() for symbol in inventory if len(symbol.swapcase()) == 1}
        name_by_symbol = {symbol: get_model_name(symbol) for symbol in sorted(inventory - set(inkless))}
        if positional_forms:
            name_by_symbol |= _assign_form_models(list(name_by_symbol), lines)
        model_names = [" ", *sorted(set(name_by_symbol.values()))]
        id_by_name = {name: model_id for model_id, name in enumerate(model_names)}
        model_ids = {symbol: id_by_name[name] for symbol, name in name_by_symbol.items()}
        return cls(model_names, model_ids | dict.fromkeys(inkless, NO_MODEL))

    def __len__(self) -> int:
        return len(self.model_names)

    def find_unknown_symbols(self, text: str) -> list[str]:
        """Return the distinct symbols of `text` that are not in the alphabet, sorted."""
        return sorted(set(split_symbols(text)) - self.model_ids.keys() - {" "})

    def encode_word(self, word: str) -> list[int]:
        """Return the model ids of `word`, or an empty list if it contains an unknown symbol."""
        symbols = split_symbols(word)
        return self._encode_symbols(symbols) if all(map(self.model_ids.__contains__, symbols)) else []

    def encode_line(self, words: Iterable[str]) -> np.ndarray:
        """Return the model ids of `words`, with WHITESPACE before, between and after them. Omit unknown symbols."""
        line_ids = [WHITESPACE]
        for word in words:
            if word_ids := self._encode_symbols(split_symbols(word)):
                line_ids += [*word_ids, WHITESPACE]
        return np.array(line_ids, np.int32)

    def list_form_arcs(self, symbol: str) -> list[tuple[FormArc, int]]:
        """Return each form of `symbol` with its model id. The list is empty unless `symbol` has exactly one model."""
        if len(model_ids := self.encode_word(symbol)) != 1:
            return []
        arcs = iter_form_arcs(symbol) if self.has_forms else [WORD_BOUNDARY._replace(form=symbol)]
        return [(arc, self.model_ids.get(arc.form, model_ids[0])) for arc in arcs]

    def _encode_symbols(self, symbols: Sequence[str]) -> list[int]:
        model_ids = [self.model_ids.get(symbol, NO_MODEL) for symbol in symbols]
        if self.has_forms:
            model_ids = list(map(self.model_ids.get, select_forms(symbols), model_ids, strict=True))
        return [model_id for model_id in model_ids if model_id != NO_MODEL]

    @cached_property
    def symbols(self) -> list[str]:
        return [key for key in self.model_ids if JOINER not in key or key == JOINER]

    @cached_property
    def has_forms(self) -> bool:
        return len(self.symbols) < len(self.model_ids)

    @cached_property
    def is_narrow(self) -> np.ndarray:
        """Mask of the noise, punctuation and combining-mark models, which start with fewer states than letters."""
        return np.array(
            [
                name == NOISE_MODEL_NAME or is_punctuation(name) or unicodedata.category(name[0])[0] == "M"
                for name in self.model_names
            ]
        )


def _assign_form_models(symbols: Iterable[str], lines: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return the model name of each form of the joining `symbols`. A rare form shares the most similar frequent one."""
    forms_by_symbol = {symbol: sorted({arc.form for arc in iter_form_arcs(symbol)}) for symbol in symbols}
    forms_by_symbol = {
        symbol: forms for symbol, forms in forms_by_symbol.items() if len(forms) > 1 and symbol != JOINER
    }
    counts = Counter(form for line in lines if forms_by_symbol for form in select_forms(line))
    model_names = {}
    for symbol, forms in forms_by_symbol.items():
        min_count = min(MIN_FORM_COUNT, max(counts[form] for form in forms))
        for form in forms:
            model_names[form] = next(other for other in list_similar_forms(form, symbol) if counts[other] >= min_count)
    return model_names
