"""A network's output matrices, validated and converted to log probabilities."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy.special import logsumexp

from hmmhtr.common.files import PathLike, read_text_lines
from hmmhtr.errors import InputError
from hmmhtr.hmm.ctc import BLANK, CtcModel

ScoreType = Literal["log", "linear", "logits"]
type ScoreMatrices = dict[str, np.ndarray]  # by line id; each is (frames, columns)

SUM_TOLERANCE = 0.02  # half-precision outputs do not sum to one exactly
MIN_LOG_POSTERIOR = -80


def get_column_count(matrices: Mapping[str, np.ndarray]) -> int:
    ids_by_count = {matrix.shape[1]: line_id for line_id, matrix in matrices.items() if len(matrix)}
    if len(ids_by_count) > 1:
        examples = " and ".join(f"{line_id} has {count}" for count, line_id in list(ids_by_count.items())[:2])
        raise InputError(f"all lines must have a row for each frame and the same columns, but {examples}.")
    return next(iter(ids_by_count))


def to_log_probabilities(matrices: Mapping[str, np.ndarray], score_type: ScoreType | None) -> ScoreMatrices:
    """Probabilities and their logarithms are detected by their row sums. Logits must be declared in `score_type`."""
    column_count, scores = get_column_count(matrices), {}
    for line_id, raw_matrix in matrices.items():
        matrix = raw_matrix.astype(np.float32).reshape(-1, column_count)
        if np.isnan(matrix).any() or not np.isfinite(matrix.max(axis=1)).all():
            raise InputError(f"the scores of {line_id} hold a NaN or an infinity.")
        log_sums = logsumexp(matrix, axis=1, keepdims=True)
        is_log = (np.abs(log_sums) < SUM_TOLERANCE).all()
        is_linear = (matrix >= 0).all() and (np.abs(matrix.sum(axis=1) - 1) < SUM_TOLERANCE).all()
        if is_linear and len(matrix) and score_type in (None, "linear"):
            scores[line_id] = np.log(np.maximum(matrix, np.finfo(np.float32).tiny))
        elif not len(matrix) or (is_log and score_type != "linear") or (score_type == "logits" and not is_linear):
            scores[line_id] = matrix - log_sums
        else:
            expected = (
                f"{score_type} scores" if score_type else "probabilities that sum to one, or their natural logarithms"
            )
            hint = "Omit --scores" if is_log or is_linear else "If they precede a softmax, pass --scores logits"
            raise InputError(f"the rows of {line_id} are not {expected}. {hint}.")
    return scores


def check_blank(model: CtcModel, scores: ScoreMatrices) -> None:
    """Raise `InputError` if a symbol other than the blank is the argmax in far more frames than the blank."""
    argmax_counts = np.bincount(
        np.concatenate([matrix.argmax(axis=1) for matrix in scores.values()]), minlength=len(model.symbols)
    )
    top_column, blank_column = int(argmax_counts.argmax()), model.symbols.index(BLANK)
    is_dominant = argmax_counts[top_column] > max(0.4 * argmax_counts.sum(), 10 * argmax_counts[blank_column])
    if is_dominant and model.symbols[top_column] != " ":
        raise InputError(
            f"the blank is stated to be column {blank_column}, but column {top_column} behaves like it. "
            "Check the order of the symbols."
        )


def to_scaled_likelihoods(
    matrices: Mapping[str, np.ndarray], state_count: int, score_type: ScoreType | None, priors_path: PathLike | None
) -> ScoreMatrices:
    """Return a hybrid's log posteriors minus the log priors: its log likelihoods, up to a constant for each frame."""
    if (column_count := get_column_count(matrices)) != state_count:
        raise InputError(
            f"the scores have {column_count} columns, and the model {state_count} states. For CTC, pass --symbols."
        )
    if priors_path is None:
        raise InputError("scores for a model's states require --priors: the priors.txt that `export --model` wrote.")
    try:
        priors = np.array(
            [float(text_line) for text_line in read_text_lines(priors_path) if text_line.strip()], np.float32
        )
    except ValueError:
        priors = np.zeros(0, np.float32)
    if len(priors) != state_count or not (priors > 0).all():
        raise InputError(
            f"{priors_path} must hold a positive number for each of the {state_count} states, one in each row."
        )
    log_posteriors = to_log_probabilities(matrices, score_type)
    return {
        line_id: np.maximum(matrix, MIN_LOG_POSTERIOR) - np.log(priors) for line_id, matrix in log_posteriors.items()
    }
