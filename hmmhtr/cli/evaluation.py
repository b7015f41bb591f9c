"""Commands that score any system's hypotheses."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import format_truncated_list
lazy from hmmhtr.cli.inputs import create_settings, get_corpus_options, get_overrides, get_path
lazy from hmmhtr.cli.outputs import claim_outputs, describe_invocation, report_skipped
lazy from hmmhtr.common.tables import format_text
lazy from hmmhtr.data.text import TextRules
lazy from hmmhtr.decoding.lm_sources import LmSources
lazy from hmmhtr.evaluation import significance
lazy from hmmhtr.evaluation.breakdown import compute_breakdown
lazy from hmmhtr.experiments.file_evaluation import FileEvaluator, ScoringOptions, SystemFile, parse_systems
lazy from hmmhtr.formats.columns import TextColumn
lazy from hmmhtr.neural.loading import load_system
lazy from hmmhtr.recognition.system import RecognitionSystem
lazy from hmmhtr.report.comparison_report import list_comparison_files, write_comparison

_HYPOTHESIS_FORMS = "a table, JSON lines, text files or XML"

Reference = Annotated[Path, Argument(metavar="REFERENCE", help="Transcribed lines, in any form.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Conventions = Annotated[
    list[str] | None,
    Option("--convention", metavar="NAME", help="ignore-case, ignore-marks, ignore-punctuation or split-punctuation."),
]
WholePages = Annotated[bool, Option("--whole-pages", help="Score each page's text as one line.")]
Rules = Annotated[Path | None, Option("--model", metavar="MODEL", help="Apply this model's text rules and line types.")]
ReferenceColumn = Annotated[str | None, Option(metavar="NAME", help="The column of a table that holds the references.")]
CommonLines = Annotated[bool, Option("--common-lines", help="Score only the lines that every system has.")]
MissingAsDeleted = Annotated[bool, Option("--missing-as-deleted", help="Count lines without a hypothesis as deleted.")]


def evaluate(
    context: Context, reference: Reference,
    hypotheses: Annotated[Path, Argument(metavar="HYPOTHESES", help=f"A system's output: {_HYPOTHESIS_FORMS}.")],
    as_json: Json = False,
    details: Annotated[bool, Option("--details", help="Also show edits, confusions and writers.")] = False,
    reference_column: ReferenceColumn = None,
    hypothesis_column: Annotated[str | None, Option(metavar="NAME", help="The column that holds hypotheses.")] = None,
    common_lines: CommonLines = False, missing_as_deleted: MissingAsDeleted = False,
    conventions: Conventions = None, whole_pages: WholePages = False, model: Rules = None,
    lm: Annotated[Path | None, Option(metavar="ARPA", help="Count the words outside this model apart.")] = None,
    lexicon: Annotated[Path | None, Option(metavar="FILE", help="Count the words outside this list apart.")] = None,
    split: o.IdList = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None,
) -> None:  # fmt: skip
    """Compute character and word error rates, with intervals."""
    system = load_system(model) if model else None
    evaluator = _create_evaluator(context, reference, [SystemFile("", hypotheses, hypothesis_column)], system)
    (evaluation,) = evaluator.evaluate_systems()[""]
    report_skipped(evaluator.skipped, None)
    language_model = system.language_model if system and system.language_model.unit == "word" else None
    if lm or lexicon:
        language_model = LmSources.read([], lm, lexicon, TextRules(), encoding).to_language_model()
    rates, protocol = significance.estimate_rates(evaluation), evaluation.protocol
    is_in_vocabulary = language_model.is_in_vocabulary if language_model else None
    if as_json:
        metrics = {**evaluation.errors.to_dict(), **rates.to_dict(), "missing": len(evaluation.missing)}
        breakdown = compute_breakdown(evaluation, is_in_vocabulary).to_dict()
        print(json.dumps(metrics | {"protocol": protocol and asdict(protocol)} | breakdown))
        return
    print(evaluation)
    cer, wer = significance.format_estimate(rates.cer), significance.format_estimate(rates.wer)
    print(f"With 95% intervals over {rates.resampled}s: CER {cer}, WER {wer}")
    if protocol:
        print(f"Protocol: {protocol}")
    if details or lm or lexicon:
        for table in compute_breakdown(evaluation, is_in_vocabulary).to_tables():
            print("\n" + format_text(table), end="")


def compare(
    context: Context, reference: Reference,
    systems: Annotated[
        list[str],
        Argument(metavar="[LABEL=]SYSTEM", help=f"Each {_HYPOTHESIS_FORMS}. Repeat a label for a system's seeds."),
    ],
    as_json: Json = False,
    out: Annotated[Path | None, Option("--out", "-o", metavar="DIR", help="For the tables and a page.")] = None,
    overwrite: o.Overwrite = False, reference_column: ReferenceColumn = None,
    hypothesis_column: Annotated[
        list[str] | None, Option(metavar="NAME", help="The column that holds hypotheses; once, or for each system.")
    ] = None,
    common_lines: CommonLines = False, missing_as_deleted: MissingAsDeleted = False,
    conventions: Conventions = None, whole_pages: WholePages = False, model: Rules = None,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None,
) -> None:  # fmt: skip
    """Test whether one system is better than another on the same lines."""
    system_files = parse_systems(systems, hypothesis_column or [])
    evaluator = _create_evaluator(context, reference, system_files, load_system(model) if model else None)
    runs = significance.align_runs(evaluator.evaluate_systems(), common_lines)
    report_skipped(evaluator.skipped, None)
    if out:
        claim_outputs(context, list_comparison_files(out), evaluator.input_files)
    comparison = significance.compare(runs)
    if out:
        first_runs, skipped = {name: evaluations[0] for name, evaluations in runs.items()}, evaluator.skipped
        warnings = evaluator.warnings + (
            [f"Skipped {len(skipped)}: {format_truncated_list(skipped)}."] if skipped else []
        )
        write_comparison(out, first_runs, comparison, warnings, describe_invocation(context))
    print(json.dumps(comparison.to_dict()) if as_json else format_text(comparison.to_table()).rstrip())


def _create_evaluator(
    context: Context, reference: Path, system_files: list[SystemFile], system: RecognitionSystem | None
) -> FileEvaluator:
    parameters, overrides, settings = context.params, get_overrides(context), None
    if system or overrides:
        settings = system.settings.with_changes(overrides) if system else create_settings(context)
    corpus_options = replace(
        get_corpus_options(context, settings.line_types if settings else (), need_images=bool(parameters.get("out"))),
        text_column=TextColumn("reference", parameters["reference_column"]),
    )
    flags = (parameters[name] for name in ("whole_pages", "common_lines", "missing_as_deleted"))
    options = ScoringOptions(settings or TextRules(), parameters["conventions"] or [], *flags)
    return FileEvaluator(reference, system_files, corpus_options, get_path(context, "split"), options)
