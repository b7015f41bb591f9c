"""Recognition with a pretrained TrOCR model (Li et al., 2023), which has its own decoder and language model."""

from collections.abc import Iterator, Sequence

import torch
from transformers import AutoImageProcessor, AutoTokenizer, VisionEncoderDecoderModel
from transformers.utils import logging

from hmmhtr.corpus.line_extraction import LineImageLoader
from hmmhtr.data.lines import Line
from hmmhtr.data.results import Reading
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError, LineError
from hmmhtr.neural.runtime import select_device

MAX_TOKEN_COUNT = 200  # tokens; the models' own limit of 20 would truncate lines


def recognize_with_trocr(model_name_or_path: str, lines: Sequence[Line]) -> Iterator[Reading]:
    """`model_name_or_path` is a directory, or a model on the Hugging Face hub."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model = VisionEncoderDecoderModel.from_pretrained(model_name_or_path).eval()
        processor, tokenizer = (
            AutoImageProcessor.from_pretrained(model_name_or_path),
            AutoTokenizer.from_pretrained(model_name_or_path),
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"{model_name_or_path} cannot be loaded as a TrOCR model: {str(error).strip().splitlines()[0]}"
        ) from None
    image_loader, device = LineImageLoader(), select_device()
    torch.nn.Module.to(model, device)
    for line in lines:
        try:
            pixels = processor(
                image_loader.load(line).to_masked_image().convert("RGB"), return_tensors="pt"
            ).pixel_values
        except LineError as error:
            yield Reading(line.id, problem=str(error))
            continue
        tokens = model.generate(pixels.to(device), max_new_tokens=MAX_TOKEN_COUNT, use_cache=True)
        yield Reading(line.id, normalize_text(tokenizer.batch_decode(tokens, skip_special_tokens=True)[0]))
