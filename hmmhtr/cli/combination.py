"""The command that combines several systems' hypotheses."""

import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError
lazy from hmmhtr.cli.inputs import get_corpus_options, read_data
lazy from hmmhtr.cli.outputs import claim_outputs, report_skipped
lazy from hmmhtr.decoding.combination import VotingWeights
lazy from hmmhtr.experiments.file_combination import combine_outputs, read_system_outputs, tune_combination
lazy from hmmhtr.experiments.file_evaluation import parse_systems
lazy from hmmhtr.export.result_files import choose_format, write_readings


def combine(
    context: Context,
    systems: Annotated[
        list[str], Argument(metavar="SYSTEM", help="Each system's output. The first names the lines, and wins ties.")
    ],
    out: o.OutputTable = None,
    method: Annotated[
        Literal["rover", "confusion-network"], Option(help="Vote with the best texts, or with the n-best lists.")
    ] = "rover",
    unit: Annotated[Literal["word", "char"], Option(help="What the systems vote on.")] = "word",
    weight: Annotated[list[float] | None, Option(metavar="W", help="A system's weight; once for each.")] = None,
    confidence_weight: Annotated[
        float, Option(metavar="W", help="From 0, which counts votes, to 1, which sums confidences.")
    ] = 0.5,
    default_confidence: Annotated[
        float, Option(metavar="P", help="The confidence where a system gives none, or has no word.")
    ] = 0.7,
    val: Annotated[Path | None, Option(metavar="DATA", help="Transcribed lines to tune the weights on.")] = None,
    val_system: Annotated[
        list[str] | None, Option(metavar="PATH", help="A system's output for them, if not in SYSTEM; once for each.")
    ] = None,
    hypothesis_column: Annotated[
        list[str] | None, Option(metavar="NAME", help="The column that holds hypotheses; once, or for each system.")
    ] = None,
    overwrite: o.Overwrite = False, encoding: o.Encoding = "utf-8",
) -> None:  # fmt: skip
    """Combine several systems' readings of the same lines by voting."""
    output_format = choose_format(None, out, "tsv")
    system_files = parse_systems(systems, hypothesis_column or [])
    validation_files = parse_systems(val_system, hypothesis_column or []) if val_system else system_files
    if output_format not in ("tsv", "jsonl"):
        raise InputError(f"{out}: a combination has no boxes, so it is written as TSV or JSON lines.")
    if len(system_files) < 2:
        raise InputError("pass the outputs of at least two systems.")
    if weight and (len(weight) != len(system_files) or not all(0 < value < math.inf for value in weight)):
        raise InputError(f"pass --weight once for each of the {len(system_files)} systems, with a positive number.")
    if not (0 <= confidence_weight <= 1 and 0 <= default_confidence <= 1):
        raise InputError("--confidence-weight and --default-confidence must be from 0 to 1.")
    if val_system and not (val and len(validation_files) == len(system_files)):
        raise InputError(f"pass --val, and --val-system once for each of the {len(system_files)} systems.")

    options = get_corpus_options(context)
    outputs = read_system_outputs(system_files, options)
    validation_outputs = read_system_outputs(validation_files, options) if val_system else outputs
    references = read_data(context, val, need_images=False) if val else None
    reference_files = references.iter_files() if references else ()
    claim_outputs(context, [out], [*outputs.input_files, *validation_outputs.input_files, *reference_files])
    report_skipped(outputs.skipped, None)
    weights = VotingWeights(tuple(weight or [1.0] * len(system_files)), confidence_weight, default_confidence)
    if references:
        weights = tune_combination(validation_outputs, references, method, unit, weights)
    write_readings(out, *combine_outputs(outputs, method, unit, weights, references), output_format)
