"""The two tables of `networks.sh`, for the systems that it has finished."""

import argparse
import json
from pathlib import Path

import hmmhtr
from hmmhtr.common.tables import Cell, Table, format_markdown
from hmmhtr.corpus.directory_reader import CorpusOptions
from hmmhtr.data.text import TextRules
from hmmhtr.evaluation.significance import estimate_rates, format_estimate
from hmmhtr.experiments.file_evaluation import FileEvaluator, ScoringOptions, SystemFile

SYSTEMS = "classic geometric strong hybrid blstm crnn mdlstm attention van".split()
RATE_HEADINGS = ["CER, no LM", "WER, no LM", "CER, 7-gram", "WER, 7-gram"]


def format_rates(reference: Path, hypotheses: Path) -> list[Cell]:
    evaluator = FileEvaluator(
        reference, [SystemFile("", hypotheses, None)], CorpusOptions(), None, ScoringOptions(TextRules())
    )
    rates = estimate_rates(evaluator.evaluate_systems()[""][0])
    return [format_estimate(rates.cer), format_estimate(rates.wer)]


def sum_seconds(directory: Path, *steps: str) -> float:
    paths = (directory / f"{step}.seconds" for step in steps)
    return sum(float(value) for path in paths if path.exists() for value in path.read_text().split())


def count_weights(directory: Path) -> int:
    """An HMM's are each Gaussian's weight, means and variances, and any network's."""
    if not (model_path := directory / "run" / "model.hmmhtr").exists():
        return json.loads((directory / "run" / "results.json").read_bytes())["weights"]
    recognizer = hmmhtr.load(model_path)
    mixtures = recognizer.optical_model.mixtures
    return mixtures.weights.size + 2 * mixtures.means.size + recognizer.network_weight_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("val", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    line_count, paragraphs = len(hmmhtr.read_corpus(arguments.val)), arguments.output_directory / "paragraphs" / "val"
    line_rows, paragraph_rows = [], []
    for directory in (arguments.output_directory / system for system in SYSTEMS):
        if not (directory / "paragraphs-no-lm.tsv").exists() or not (directory / "paragraphs-lm.tsv").exists():
            continue

        def measure_reading(name: str, reference: Path, directory: Path = directory) -> list[Cell]:
            rates = [
                cell
                for suffix in ("no-lm", "lm")
                for cell in format_rates(reference, directory / f"{name}-{suffix}.tsv")
            ]
            return [*rates, round(1000 * sum_seconds(directory, f"{name}-network", f"{name}-lm") / line_count)]

        results = json.loads((directory / "run" / "results.json").read_bytes())
        epochs = (
            f"{len(results['epochs'])}{'' if results['converged'] else ', not converged'}"
            if "epochs" in results
            else ""
        )
        training = [f"{count_weights(directory):,}", epochs, round(sum_seconds(directory, "training") / 60)]
        line_rows.append([directory.name, *measure_reading("lines", arguments.val), *training])
        if (encoder_path := directory / "encoder.tsv").exists():
            given_lines_cer, name = format_rates(arguments.val, encoder_path)[0], directory.name
        else:
            given_lines_cer, name = line_rows[-1][1], f"detected lines, {directory.name}"
        paragraph_rows.append([name, *measure_reading("paragraphs", paragraphs), given_lines_cer])
    common_headings = ["system", *RATE_HEADINGS, "reading, ms a line"]
    print(format_markdown(Table([*common_headings, "weights", "epochs", "training, min"], line_rows)))
    print(format_markdown(Table([*common_headings, "CER on the given lines, no LM"], paragraph_rows)))


if __name__ == "__main__":
    main()
