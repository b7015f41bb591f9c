"""Commands that apply a model to lines."""

import dataclasses
import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError
lazy from hmmhtr.cli.inputs import get_overrides, read_data
lazy from hmmhtr.cli.outputs import claim_outputs, get_result_skip_list, report_skipped
lazy from hmmhtr.common.files import write_text
lazy from hmmhtr.data.results import LineResult, PageResult, sort_by_ascending_score
lazy from hmmhtr.decoding.rescoring import require_unit
lazy from hmmhtr.execution.executor import Executor, open_resumable_job
lazy from hmmhtr.export.result_files import ResultWriter, choose_format
lazy from hmmhtr.formats.result_tables import format_alignment_scores
lazy from hmmhtr.neural.loading import load_rescorer, load_system
lazy from hmmhtr.recognition.batch import list_existing_lattices, recognize_batch
lazy from hmmhtr.recognition.line_alignment import align_lines
lazy from hmmhtr.recognition.line_recognition import RecognitionOptions
lazy from hmmhtr.recognition.page_alignment import align_page_transcripts
lazy from hmmhtr.report.explain_report import render_explanation
lazy from hmmhtr.teaching.explanation import explain_corpus_line

MIN_LISTED_ALIGNMENTS = 10
LISTED_ALIGNMENT_PERCENT = 3

logger = logging.getLogger(__name__)


def recognize(
    context: Context, model: o.Model, data: o.DataList, out: o.OutputPath = None, output_format: o.Format = None,
    fast: Annotated[bool, Option("--fast", help="One pass with a narrower beam.")] = False,
    replace: o.Replace = False, overwrite: o.Overwrite = False,
    nbest: Annotated[int, Option(min=0, max=10_000, metavar="N", help="In jsonl, add the N best texts.")] = 0,
    lattices: Annotated[Path | None, Option(metavar="DIR", help="Write each line's lattice as HTK SLF.")] = None,
    rescore: o.Rescore = None,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None, scheduler: o.Scheduler = None,
) -> None:  # fmt: skip
    """Recognize lines or pages. The same command again resumes."""
    format_name = choose_format(output_format, out, "tsv")
    if nbest and format_name != "jsonl":
        raise InputError("--nbest requires --format jsonl.")
    system = (load_system(model).fast() if fast else load_system(model)).with_settings(**get_overrides(context))
    corpus = read_data(context, data, system.settings.line_types)
    require_unit(rescorer := load_rescorer(rescore), system.language_model.unit)
    protocol = system.describe_protocol(inputs=corpus, rescorer_name=rescorer.name if rescorer else None)
    writer = ResultWriter(corpus, format_name, out, "recognized", replace, protocol, system.settings.direction == "rtl")
    lattice_files = list_existing_lattices(lattices, corpus) if lattices else []
    claim_outputs(context, [*writer.list_outputs(), get_result_skip_list(writer), *lattice_files], corpus.iter_files())
    options = RecognitionOptions(format_name not in ("tsv", "text", "page-text"), nbest, rescorer, bool(lattices))
    with open_resumable_job(jobs, scheduler) as executor:
        skipped = writer.write(recognize_batch(system, corpus, options, executor, lattices))
    report_skipped(skipped, get_result_skip_list(writer))


def align(
    context: Context, model: o.Model, data: o.DataList, out: o.OutputPath = None,
    output_format: Annotated[
        Literal["jsonl", "page", "page2013", "alto", "hocr", "pdf"] | None,
        Option("--format", help="The output format. By default jsonl, or that of a .pdf or .hocr file."),
    ] = None,
    worst: Annotated[Path | None, Option(metavar="FILE", help="Write all transcripts as TSV, worst fit first.")] = None,
    replace: o.Replace = False, overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Locate the words of known transcripts, and list the transcripts that fit their images worst."""
    format_name, executor = choose_format(output_format, out, "jsonl"), Executor(jobs)
    system = load_system(model).with_settings(**get_overrides(context))
    corpus = read_data(context, data, system.settings.line_types)
    writer = ResultWriter(
        corpus, format_name, out, "aligned", replace, right_to_left=system.settings.direction == "rtl"
    )
    claim_outputs(context, [*writer.list_outputs(), get_result_skip_list(writer), worst], corpus.iter_files())
    corpus = align_page_transcripts(system, corpus, executor)
    readings = align_lines(system, corpus, executor)
    page_results = (PageResult([LineResult(*pair)]) for pair in zip(corpus, readings, strict=True))
    report_skipped(dataclasses.replace(writer, corpus=corpus).write(page_results), get_result_skip_list(writer))
    sorted_readings = sort_by_ascending_score(readings)
    if worst:
        write_text(worst, format_alignment_scores(sorted_readings))
    logged_readings = sorted_readings[
        : max(MIN_LISTED_ALIGNMENTS, LISTED_ALIGNMENT_PERCENT * len(sorted_readings) // 100)
    ]
    logger.info(
        "The transcripts that fit worst (--worst FILE lists all):\n%s",
        "".join(format_alignment_scores(logged_readings)).rstrip(),
    )


def explain(
    context: Context, model: o.Model, data: o.Data,
    out: Annotated[Path, Option("--out", "-o", metavar="PAGE.html", help="The page to write.")],
    line: Annotated[str | None, Option(metavar="ID", help="The line to explain. By default the first.")] = None,
    transcript: Annotated[
        str | None, Option(metavar="TEXT", help="Explain why this text lost. By default the line's transcript.")
    ] = None,
    overwrite: o.Overwrite = False,
    images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Write a page that shows, step by step, how one line is recognized."""
    system = load_system(model).with_settings(**get_overrides(context))
    corpus = read_data(context, data, system.settings.line_types)
    claim_outputs(context, [out], corpus.iter_files())
    explanation = explain_corpus_line(system, corpus, line, transcript, Executor(jobs, shows_progress_bars=False))
    write_text(out, [render_explanation(explanation)])
    print(explanation.text)
    logger.info("The page for %s is %s", explanation.preprocessed.line.id, out)
