"""Commands for whole pages and archives."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from hmmhtr.cli import options as o
from hmmhtr.errors import InputError, format_truncated_list
lazy from hmmhtr.cli.inputs import get_overrides, read_data
lazy from hmmhtr.cli.outputs import (
    claim_outputs,
    describe_invocation,
    get_result_skip_list,
    get_skip_list_path,
    report_skipped,
)
lazy from hmmhtr.common.files import read_text_lines, require_path
lazy from hmmhtr.corpus.image_reader import read_page_images
lazy from hmmhtr.data.lines import SkippedItem
lazy from hmmhtr.data.results import PageResult
lazy from hmmhtr.execution.executor import Executor, open_resumable_job
lazy from hmmhtr.export.conversion import convert_to_results
lazy from hmmhtr.export.result_files import ResultWriter, choose_format, write_output
lazy from hmmhtr.export.segmentation import segment_pages
lazy from hmmhtr.neural.loading import load_system
lazy from hmmhtr.report.spotting_report import write_hits
lazy from hmmhtr.spotting.index import format_hits
lazy from hmmhtr.spotting.index_cache import load_or_build_index
lazy from hmmhtr.spotting.terms import extract_terms

logger = logging.getLogger(__name__)


def segment(
    context: Context,
    pages: Annotated[list[Path], Argument(metavar="IMAGE", help="Page images or PDFs, or directories of them.")],
    out: o.OutputDirectory,
    output_format: Annotated[Literal["page", "page2013", "alto"], Option("--format", help="The XML format.")] = "page",
    right_to_left: Annotated[bool, Option("--right-to-left", help="Order columns from right to left.")] = False,
    overwrite: o.Overwrite = False, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Detect the lines of page images, and write them as PAGE or ALTO."""
    corpus = read_page_images(pages)
    writer = ResultWriter(corpus, output_format, out, "converted", right_to_left=right_to_left)
    claim_outputs(context, [*writer.list_outputs(), get_result_skip_list(writer)], corpus.iter_files())

    def print_line_counts() -> Iterator[PageResult]:
        page_results = segment_pages(corpus, Executor(jobs), right_to_left=right_to_left)
        for path, page_result in zip(writer.page_paths, page_results, strict=True):
            if not page_result.skipped:
                print(f"{path}: {sum(not line.spans_lines for line, _ in page_result.results)} lines")
            yield page_result

    report_skipped(writer.write(print_line_counts()), get_result_skip_list(writer))


def convert(
    context: Context, data: o.DataList, out: o.OutputPath = None, output_format: o.Format = None,
    verified: Annotated[
        bool, Option("--verified", help="A person has checked the machine text: write it as transcripts.")
    ] = False,
    overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
) -> None:  # fmt: skip
    """Write existing text, such as corrected PAGE or ALTO, in another format, without recognizing it again."""
    format_name, corpus = choose_format(output_format, out, "tsv"), read_data(context, data)
    if not any(line.text or line.machine_text for line in corpus):
        raise InputError(f"{format_truncated_list(data)}: no line has any text. `hmmhtr recognize` makes it.")
    writer = ResultWriter(corpus, format_name, out, "verified" if verified else "converted")
    claim_outputs(context, [*writer.list_outputs(), get_result_skip_list(writer)], corpus.iter_files())
    report_skipped(
        writer.write(convert_to_results(corpus, need_images=format_name == "pdf")), get_result_skip_list(writer)
    )


def search(
    context: Context, model: o.Model, data: o.DataList,
    query: Annotated[list[str] | None, Option(metavar="WORD", help="A word or a phrase; repeat for more.")] = None,
    queries: Annotated[Path | None, Option(metavar="FILE", help="One query in each row.")] = None,
    match_case: Annotated[bool, Option("--match-case", help="Distinguish upper from lower case.")] = False,
    min_score: Annotated[float, Option(min=0, max=1, metavar="P", help="Omit hits of a lower probability.")] = 0.01,
    out: o.OutputTable = None,
    page: Annotated[
        Path | None, Option(metavar="FILE.html", help="The page of image snippets. By default beside the table of -o.")
    ] = None,
    index: Annotated[Path | None, Option(metavar="FILE", help="Keep the index here, not in the cache.")] = None,
    overwrite: o.Overwrite = False,
    split: o.IdList = None, images: o.Images = None, include: o.Include = None, encoding: o.Encoding = "utf-8",
    config: o.Config = None, assignments: o.Set = None, jobs: o.Jobs = None,
) -> None:  # fmt: skip
    """Find words in lines or pages that have no transcript."""
    all_queries = [*(query or []), *filter(str.strip, read_text_lines(queries, encoding) if queries else [])]
    if empty_queries := [text for text in all_queries if not extract_terms(text)]:
        logger.warning(
            "These queries have no letter or digit, and match nothing: %s.", format_truncated_list(empty_queries)
        )
    if len(empty_queries) == len(all_queries):
        raise InputError("pass a word to find with --query, or a file of them with --queries.")
    overrides, skip_list_path = get_overrides(context), get_skip_list_path(out)
    choose_format("tsv", out, "tsv")
    corpus = read_data(context, data, overrides.get("line_types", ()))
    page = page or (out.with_name(f"{out.name}.html") if out and skip_list_path else None)
    if index and index.resolve() in (path.resolve() for path in (out, page) if path):
        raise InputError(f"{index} is named for two outputs. Choose another name for one.")
    claim_outputs(context, [out, page, skip_list_path], corpus.iter_files())
    with open_resumable_job(jobs) as executor:
        keyword_index = load_or_build_index(require_path(model), load_system, corpus, overrides, index, executor)
        hits = {
            text: keyword_index.search(text, match_case=match_case, min_score=min_score)
            for text in all_queries
            if text not in empty_queries
        }
        limitations = {
            text: message
            for text in hits
            if (message := keyword_index.describe_limitation(text, match_case=match_case))
        }
        for message in limitations.values():
            logger.warning("%s", message)
        write_output(out, format_hits(hit for query_hits in hits.values() for hit in query_hits))
        if page:
            write_hits(page, hits, limitations, min_score, corpus, describe_invocation(context))
            logger.info("The snippets are in %s", page)
        report_skipped(corpus.skipped + [SkippedItem(*row) for row in keyword_index.skipped], skip_list_path)
