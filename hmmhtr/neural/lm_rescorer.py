"""Rescoring with a pretrained causal language model from Hugging Face, such as GPT-2."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import CONFIG_NAME, cached_file, logging

from hmmhtr.decoding.rescoring import LineScorer
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.errors import InputError
from hmmhtr.execution.fingerprints import hash_values
from hmmhtr.lm.line_breaking import HYPHENS
from hmmhtr.neural.prefix_tree import PrefixTreeScorer, find_common_prefix, supports_prefix_trees
from hmmhtr.neural.runtime import select_device, use_one_thread

# The context grows to the maximum, and then restarts with the minimum, so that most lines extend a cached prefix.
MIN_CONTEXT_LINE_COUNT, MAX_CONTEXT_LINE_COUNT = 4, 16
MAX_TOKEN_COUNT = 1024  # of a line with its context
MAX_TREE_SIZE = 2048  # tokens of all texts of a line, after their common prefix
_DETACHED_PUNCTUATION = re.compile(r" (?=[.,;:!?)\]]|['’](?:s|d|m|ll|re|ve)\b)|(?<=[(\[]) ")
_QUOTATION_MARK = re.compile(r'( ?)"( ?)')

_loading_lock = threading.Lock()


class _PretrainedModel(NamedTuple):
    model: Any
    tokenizer: Any


@dataclass(frozen=True)
class CausalRescorer:
    """A `Rescorer`. Its tokens are not the search's, so it interpolates the log probabilities of whole lines."""

    source: Path | str  # a directory, or a name on the hub
    revision: str  # so that checkpoints are not reused after the model changes
    unit: ClassVar[None] = None
    max_candidate_count: ClassVar[int] = 16
    beam: ClassVar[float] = 7.0

    @classmethod
    def from_source(cls, source: Path | str) -> Self:
        """Load the model, and raise `InputError` unless it is a causal one whose prefixes can be shared."""
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            config_path = cached_file(source, CONFIG_NAME)  # that of a download contains its commit
            files = sorted(source.iterdir()) if isinstance(source, Path) else []
            rescorer = cls(source, hash_values(config_path, [(file.name, file.stat().st_mtime_ns) for file in files]))
            model, tokenizer = rescorer._load_model()
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(
                f"{source} is not a KenLM file, and cannot be loaded as a causal language model: {reason}"
            ) from None
        if (
            len(tokenizer) <= len(tokenizer.all_special_ids)
            or len(tokenizer) > model.get_input_embeddings().num_embeddings
        ):
            raise InputError(
                f"{source} has no tokenizer with the vocabulary size of its model. Save both in that directory."
            )
        if not supports_prefix_trees(model):
            raise InputError(f"{source} is not a causal transformer that takes positions and a mask. Try GPT-2.")
        return rescorer

    @property
    def name(self) -> str:
        return self.source.resolve().name if isinstance(self.source, Path) else self.source

    def create_line_scorer(self, text_decoder: TextDecoder) -> LineScorer:
        model, tokenizer = self._load_model()
        tree_scorer = PrefixTreeScorer(model)
        start_token = next((i for i in (tokenizer.bos_token_id, tokenizer.eos_token_id) if i is not None), 0)
        max_length = min(getattr(model.config, "max_position_embeddings", MAX_TOKEN_COUNT), MAX_TOKEN_COUNT)

        def score_texts(
            texts: Sequence[str], weights: np.ndarray, previous_texts: Sequence[str], next_text: str
        ) -> np.ndarray:
            ngram_scores = np.array([-text_decoder.compute_lm_costs(text).sum() for text in texts])
            scores = ngram_scores  # for a line that is too long for the model
            for context in (select_context(previous_texts), ()):
                # The next line's first word shows where the last word ends, and which punctuation precedes it.
                joined_texts = [join_lines([*context, text, *next_text.split()[:1]]) for text in texts]
                sequences = [[start_token, *ids] for ids in tokenizer(joined_texts, add_special_tokens=False).input_ids]
                tree_size = sum(map(len, sequences)) - len(sequences) * len(find_common_prefix(sequences))
                if max(map(len, sequences)) <= max_length and tree_size <= MAX_TREE_SIZE:
                    with use_one_thread():
                        scores = tree_scorer.score_sequences(sequences)
                    break
            return np.outer(weights, scores) + np.outer(1 - weights, ngram_scores)

        return score_texts

    def _load_model(self) -> _PretrainedModel:
        with _loading_lock:  # concurrent calls of `from_pretrained` corrupt each other's weights
            return _load_pretrained(self)


@lru_cache(maxsize=1)
def _load_pretrained(rescorer: CausalRescorer) -> _PretrainedModel:
    model = AutoModelForCausalLM.from_pretrained(rescorer.source, dtype=torch.float32, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(rescorer.source, trust_remote_code=False, split_special_tokens=True)
    return _PretrainedModel(model.to(select_device()).eval(), tokenizer)


def select_context(previous_texts: Sequence[str]) -> Sequence[str]:
    step = MAX_CONTEXT_LINE_COUNT - MIN_CONTEXT_LINE_COUNT + 1
    return previous_texts[max(len(previous_texts) - MIN_CONTEXT_LINE_COUNT, 0) // step * step :]


def join_lines(texts: Sequence[str]) -> str:
    """Return running text, as the model has seen it: with whole words, and without spaces before punctuation."""
    text = re.sub(rf"(?<=\w)[{re.escape(HYPHENS)}]\n(?=\w)", "", "\n".join(filter(None, texts))).replace("\n", " ")
    return _DETACHED_PUNCTUATION.sub("", _attach_quotation_marks(text))


def _attach_quotation_marks(text: str) -> str:
    """Attach each mark that has no adjacent character. Its neighbors decide the side, or else the marks alternate."""
    is_open = False

    def attach_mark(match: re.Match[str]) -> str:
        nonlocal is_open
        previous_character, next_character = text[: match.start()][-1:], text[match.end() :][:1]
        has_left_space, has_right_space = match[1] or not previous_character, match[2] or not next_character
        if not (has_left_space and has_right_space):
            is_open = bool(has_left_space)
            return match[0]
        ends_clause = next_character in set(".,;:!?") or (
            previous_character in set(".,!?") and next_character.islower()
        )
        is_open = previous_character == ":" or not (is_open or ends_clause)
        return f'{match[1]}"' if is_open else f'"{match[2]}'

    return _QUOTATION_MARK.sub(attach_mark, text)
