"""The neural parts that other commands may need. PyTorch is imported only when a model or an option asks for one."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from hmmhtr.common.files import PathLike
from hmmhtr.decoding.rescoring import KenlmRescorer, Rescorer
from hmmhtr.errors import require_extra
from hmmhtr.hmm.hybrid import NetworkWeights, StateNetwork
from hmmhtr.hmm.model import EmissionModel
from hmmhtr.recognition.model_file import load_model
from hmmhtr.recognition.system import RecognitionSystem
from hmmhtr.settings import Settings
lazy from hmmhtr.training.network_datasets import BlstmTrainer
lazy from hmmhtr.training.pipeline import NetworkTrainer

_HUB_NAME_PATTERN = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_NGRAM_SUFFIXES = (".arpa", ".gz", ".bz2", ".xz", ".bin", ".binary", ".klm", ".kenlm", ".lm", ".mmap", ".trie")


def load_system(path: PathLike) -> RecognitionSystem:
    """Open any model file. That of a hybrid requires the extra `neural`."""

    def read_network(weights: NetworkWeights, model: EmissionModel) -> StateNetwork | None:
        with require_extra("neural", f"the hybrid model {path}"):
            from hmmhtr.neural.hybrid_model import HybridNetwork
        return HybridNetwork.from_weights(weights, model)

    return load_model(path, read_network)


def load_network_trainer(settings: Settings) -> NetworkTrainer | None:
    """Return None unless `settings` are a hybrid's. Call it before any training, to report a missing extra early."""
    if not settings.network:
        return None
    with require_extra("neural", "training a hybrid"):
        from hmmhtr.neural.hybrid_training import train_hybrid_network
    return train_hybrid_network


def load_blstm_trainer() -> BlstmTrainer | None:
    """Return None unless the extra `neural` is installed."""
    if not find_spec("torch"):
        return None
    from hmmhtr.neural.training_stages import train_blstm

    return train_blstm


def load_rescorer(name: PathLike | None) -> Rescorer | None:
    """Return the model of --rescore: a KenLM file, or a causal model in a directory or on the Hugging Face hub."""
    if not name:
        return None
    path = Path(name)
    is_hub_name = _HUB_NAME_PATTERN.fullmatch(path.as_posix()) and path.suffix.lower() not in _NGRAM_SUFFIXES
    if path.is_file() or not (path.is_dir() or is_hub_name):
        return KenlmRescorer.from_file(path)
    with require_extra("neural", f"rescoring with {os.fspath(name)}, which is not a KenLM file,"):
        from hmmhtr.neural.lm_rescorer import CausalRescorer
    return CausalRescorer.from_source(path if path.is_dir() else path.as_posix())
