"""The exercise and solution notebooks that `hmmhtr demo` writes."""

import nbformat
import pytest
from nbclient import NotebookClient

from hmmhtr.teaching.notebooks import write_notebooks

CHECK_CELL_PREFIX = "# Check"
# For each lesson and each of its exercises: a part of the solution, and two plausible replacements that are wrong.
WRONG_ANSWERS = {
    "1-features": [
        (
            "(cells.ravel() / (cells.sum() + 16)) ** 0.7",
            "(cells.ravel() / cells.sum()) ** 0.7",
            "cells.ravel() ** 0.7 / (cells.sum() + 16)",
        )
    ],
    "2-forward-and-viterbi": [
        ("log_sum(transition_scores, axis=0)", "transition_scores.max(axis=0)", "log_sum(transition_scores, axis=1)"),
        (
            "transition_scores.max(axis=0) + emission",
            "transition_scores.max(axis=0)",
            "log_sum(transition_scores, axis=0) + emission",
        ),
    ],
    "3-baum-welch": [
        (
            "np.exp(alpha + beta - log_likelihood)",
            "np.exp(alpha - textbook.log_sum(alpha, axis=1)[:, None])",
            "np.exp(alpha + beta + emissions - log_likelihood)",
        ),
        ("gamma.sum(axis=0)[:, None]", "len(frames)", "1"),
    ],
    "4-ngrams": [
        (
            "bigram_counts[previous_word, word] / history_count",
            "bigram_counts[word, previous_word] / history_count",
            "bigram_counts[previous_word, word] / bigram_counts.total()",
        ),
        ("np.exp(np.mean(costs))", "2 ** np.mean(costs)", "np.mean(np.exp(costs))"),
    ],
    "5-beam-scale-penalty": [
        (
            "score >= score.max() - beam, score, -np.inf",
            "score >= -beam, score, -np.inf",
            "score >= score.max() - beam, score, 0",
        ),
    ],
    "6-hmm-and-ctc": [
        ("is_run_start & (path != BLANK)", "path != BLANK", "is_run_start"),
        (
            "(distance == 2 and states[source] != states[target])",
            "distance == 2",
            "(distance == 2 and states[source + 1] == BLANK)",
        ),
    ],
    "7-token-passing": [
        ("histories[predecessors]", "histories", "histories[transition_scores.argmax(axis=1)]"),
        (
            "SCALE * log_bigram[previous_word][word]",
            "log_bigram[previous_word][word]",
            "SCALE * log_bigram[word][previous_word]",
        ),
        ("max(word_scores.values()) - beam", "-beam", "min(word_scores.values()) + beam"),
    ],
}

pytestmark = pytest.mark.filterwarnings("ignore:.*non-interactive", "ignore::RuntimeWarning")


def read_code_cells(path):
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def test_solution_notebook_runs_in_jupyter(demo):
    notebook = nbformat.read(demo.directory / "solutions/1-features.ipynb", 4)
    nbformat.validate(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": demo.directory / "solutions"}}).execute()
    (check_cell,) = (cell for cell in notebook.cells if cell.source.startswith(CHECK_CELL_PREFIX))
    assert check_cell.outputs[0].text.startswith("Right")


@pytest.mark.parametrize("lesson", WRONG_ANSWERS)
def test_each_check_passes_for_the_solution_and_fails_for_no_answer_and_two_wrong_ones(
    lesson, demo, monkeypatch, capsys
):
    monkeypatch.chdir(demo.directory / "solutions")
    solutions, exercises = (read_code_cells(f"../{name}/{lesson}.ipynb") for name in ("solutions", "notebooks"))
    namespace, wrong_answers = {}, list(WRONG_ANSWERS[lesson])
    for index, (solution, exercise) in enumerate(zip(solutions, exercises, strict=True)):
        if solution != exercise:
            check, (right_part, *wrong_parts) = solutions[index + 1], wrong_answers.pop(0)
            assert check.startswith(CHECK_CELL_PREFIX)
            with pytest.raises((AssertionError, TypeError, AttributeError)):
                exec(f"{exercise}\n{check}", namespace)
            for wrong_part in wrong_parts:
                with pytest.raises(AssertionError):
                    exec(f"{solution.replace(right_part, wrong_part)}\n{check}", namespace)
        capsys.readouterr()
        exec(solution, namespace)
        assert capsys.readouterr().out.startswith("Right") == solution.startswith(CHECK_CELL_PREFIX)
    assert not wrong_answers


def test_existing_exercise_notebook_is_not_overwritten(write_file, tmp_path):
    notebook_path = write_file("notebooks/4-ngrams.ipynb", "existing content")
    write_notebooks(tmp_path)
    assert notebook_path.read_text() == "existing content"
    assert sorted(path.stem for path in (tmp_path / "solutions").iterdir()) == list(WRONG_ANSWERS)
