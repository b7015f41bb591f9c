"""The demo's rows for a BLSTM: the three decoders that Graves et al. (2009) distinguish, on one set of outputs."""

from collections.abc import Mapping

from hmmhtr.data.lines import Corpus
from hmmhtr.decoding.metadata import TrainingMetadata
from hmmhtr.decoding.nearest_word import replace_with_nearest_words
from hmmhtr.execution.executor import Executor
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.settings import Settings
from hmmhtr.training.network_datasets import BlstmTrainer, prepare_network_datasets
from hmmhtr.training.splits import Splits

EPOCH_COUNT = 5


def decode_with_blstm(
    train_blstm: BlstmTrainer,
    splits: Splits,
    test_sets: Mapping[str, Corpus],
    lexicon: LanguageModel,
    settings: Settings,
    executor: Executor,
) -> dict[str, list[list[str]]]:
    """Return the hypotheses of each decoder for each of `test_sets`."""
    datasets = prepare_network_datasets("blstm", splits._replace(test=None), settings, executor)
    compute_outputs, validation = train_blstm(datasets, EPOCH_COUNT, executor), datasets.lines["val"].corpus
    validation_outputs = compute_outputs(validation)
    settings = validation_outputs.get_initial_settings(settings)
    candidates = validation_outputs.create_decoders(settings, [lexicon], TrainingMetadata())
    decoder = validation_outputs.tune_decoders(candidates, validation, executor)
    outputs = list(map(compute_outputs, test_sets.values()))
    best_paths = [[reading.text for reading in item.decode_best_paths(settings)] for item in outputs]
    return {
        "BLSTM: best path": best_paths,
        "BLSTM: nearest word afterwards": [
            [replace_with_nearest_words(text, lexicon) for text in texts] for texts in best_paths
        ],
        "BLSTM: lexicon inside the search": [
            [reading.text for reading in item.decode_lines(decoder, executor)] for item in outputs
        ],
    }
