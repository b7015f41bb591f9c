"""Compare hmmhtr's beam search, flashlight-text and pyctcdecode on the same CTC outputs and ARPA file, on one thread.

Each decoder's weights are tuned on the same quarter of the lines. It is then timed at several beams on all lines.
Install the peers with scripts/install-kenlm, `pip install flashlight-text pygtrie` and
`pip install --no-deps pyctcdecode`.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary
from pyctcdecode import build_ctcdecoder

import hmmhtr
from hmmhtr.common.files import read_text_lines, write_text
from hmmhtr.decoding.lm_sources import LmSources
from hmmhtr.decoding.metadata import TrainingMetadata
from hmmhtr.decoding.text_decoder import TextDecoder
from hmmhtr.evaluation.error_rates import ErrorCounts, count_errors
from hmmhtr.execution.executor import Executor
from hmmhtr.posteriors.decoder import NetworkOutputs
from hmmhtr.settings import Settings

type DecodeFunction = Callable[[np.ndarray], str]
type LabeledDecoders = Iterator[tuple[str, DecodeFunction]]


class OperatingPoint(NamedTuple):
    wer: float  # in percent
    milliseconds: float  # of CPU time per line


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("network", type=Path, help="an output directory of train-network")
parser.add_argument("train", help="the corpus whose transcripts train hmmhtr's model of out-of-vocabulary words")
parser.add_argument("val")
parser.add_argument("lm", help="a word n-gram model in ARPA format")
parser.add_argument("--every", type=int, default=1, metavar="N", help="decode every Nth line")
options = parser.parse_args()
logging.disable(logging.WARNING)

outputs = NetworkOutputs.from_ctc_file(options.network / "scores/val.npz", options.network / "symbols.txt")
symbols = list(outputs.model.symbols)
settings = outputs.get_initial_settings(Settings.from_preset())
validation = hmmhtr.read_corpus(options.val, need_images=False)[:: options.every]
tuning_corpus = validation[::4]
training = hmmhtr.read_corpus(options.train, need_images=False).select_transcribed(settings)
sources = LmSources.read([], options.lm, None, settings, "utf-8")
(language_model,) = sources.build_language_models(
    [line.text or "" for line in training], outputs.model.alphabet, settings
)


def measure_decoder(decode_line: DecodeFunction, corpus: hmmhtr.Corpus) -> OperatingPoint:
    start_time = time.process_time()
    hypotheses = [decode_line(outputs.scores[line.id]) for line in corpus]
    milliseconds = 1000 * (time.process_time() - start_time) / len(corpus)
    errors = ErrorCounts.sum(map(count_errors, (line.text for line in corpus), hypotheses, strict=True))
    return OperatingPoint(100 * errors.wer, milliseconds)


def tune_peer_decoders(
    create_decoder: Callable[..., DecodeFunction], lm_weights: list[float], word_bonuses: list[float], beams: list[int]
) -> LabeledDecoders:
    """Search the grid of `lm_weights` and `word_bonuses` at `beams[1]`, and return a decoder for each of `beams`."""
    best_weights = min(
        product(lm_weights, word_bonuses),
        key=lambda weights: measure_decoder(create_decoder(*weights, beams[1]), tuning_corpus),
    )
    return ((f"weights {best_weights}, beam {beam}", create_decoder(*best_weights, beam)) for beam in beams)


def create_hmmhtr_decoders() -> LabeledDecoders:
    def decode_line(text_decoder: TextDecoder, scores: np.ndarray) -> str:
        return text_decoder.tokens_to_text(text_decoder.decode(text_decoder.optical_model.score_frames(scores)).tokens)

    variants = {"lexicon": replace(language_model, oov_model=None), "open vocabulary": language_model}
    for name, variant in variants.items():
        candidates = outputs.create_decoders(settings, [variant], TrainingMetadata())
        text_decoder = outputs.tune_decoders(candidates, tuning_corpus, Executor(1))
        for beam, max_active in (8, 30), (12, 30), (15, 100), (20, 300):
            yield (
                f"{name}, beam {beam}, {max_active} active",
                partial(decode_line, text_decoder.with_settings(beam=beam, max_active=max_active)),
            )


def create_flashlight_decoders(arpa_path: Path) -> LabeledDecoders:
    lexicon = [word for word in language_model.lexicon if set(word) <= set(symbols)]
    space_index = symbols.index(" ")
    dictionary = Dictionary([*lexicon, "<unk>"])
    kenlm_model = KenLM(str(arpa_path), dictionary)
    trie = flashlight.Trie(len(symbols), space_index)
    for word_id, word in enumerate(lexicon):
        _, unigram_score = kenlm_model.score(kenlm_model.start(False), word_id)
        trie.insert([*map(symbols.index, word), space_index], word_id, unigram_score)
    trie.smear(flashlight.SmearingMode.MAX)
    # Every lexicon entry ends with a space, so each line needs a final frame that emits one.
    space_frame = np.where(np.arange(len(symbols)) == space_index, 0, -40).astype(np.float32)

    def create_decoder(lm_weight: float, word_bonus: float, beam: int) -> DecodeFunction:
        decoder_options = flashlight.LexiconDecoderOptions(
            beam, 10, 15, lm_weight, word_bonus, -np.inf, 0, False, flashlight.CriterionType.CTC
        )
        decoder = flashlight.LexiconDecoder(decoder_options, trie, kenlm_model, space_index, 0, len(lexicon), [], False)

        def decode_line(scores: np.ndarray) -> str:
            padded_scores = np.vstack([scores, space_frame])
            results = decoder.decode(padded_scores.ctypes.data, *padded_scores.shape)
            return " ".join(lexicon[word_id] for word_id in results[0].words if word_id >= 0) if results else ""

        return decode_line

    return tune_peer_decoders(create_decoder, [0.7, 1, 1.5, 2], [-1, 1, 3], [10, 30, 100, 500])


def create_pyctcdecode_decoders(arpa_path: Path) -> LabeledDecoders:
    decoder = build_ctcdecoder(symbols, str(arpa_path))

    def create_decoder(lm_weight: float, word_bonus: float, beam: int) -> DecodeFunction:
        decoder.reset_params(alpha=lm_weight, beta=word_bonus)
        return partial(decoder.decode, beam_width=beam)

    return tune_peer_decoders(create_decoder, [0.3, 0.5, 0.8], [0.0, 2.0], [5, 20, 100])


def measure_system(system_name: str, decoders: LabeledDecoders) -> list[OperatingPoint]:
    """Print and return the operating point of each of `decoders` on the validation lines."""
    points = []
    for label, decode_line in decoders:
        point = measure_decoder(decode_line, validation)
        print(f"{system_name}, {label}: WER {point.wer:.2f}, {point.milliseconds:.2f} ms per line", flush=True)
        points.append(point)
    return points


hmmhtr_points = measure_system("hmmhtr", create_hmmhtr_decoders())
peer_factories = {"flashlight-text": create_flashlight_decoders, "pyctcdecode": create_pyctcdecode_decoders}
with tempfile.TemporaryDirectory() as temp_directory:
    uncompressed_path = Path(temp_directory, "model.arpa")
    write_text(uncompressed_path, (f"{text_line}\n" for text_line in read_text_lines(options.lm)))
    for peer_name, create_decoders in peer_factories.items():
        for peer_point in measure_system(peer_name, create_decoders(uncompressed_path)):
            durations = [point.milliseconds for point in hmmhtr_points if point.wer <= peer_point.wer]
            speedup = f"{peer_point.milliseconds / min(durations):.1f} times as fast" if durations else "not reached"
            print(f"  at WER {peer_point.wer:.2f} or lower: {speedup}")
