"""How scoring and PDF input scale, and how quickly input past a limit is refused."""

import argparse
import zipfile
from collections.abc import Iterator
from random import Random

import pypdfium2
from measurement import HMMHTR_COMMAND, CommandRunner
from PIL import Image

from hmmhtr import read_corpus
from hmmhtr.demo.sentences import generate_sentence

LINE_COUNTS = 10_000, 100_000
PAGE_COUNTS = 50, 500
ID_PREFIXES = {"equal ids": "", "ids with a directory": "out/"}
MEMORY_CAP_KILOBYTES = 2_000_000


def measure_scoring(runner: CommandRunner, options: argparse.Namespace) -> None:
    for title, prefix in ID_PREFIXES.items():
        seconds = []
        for line_count in LINE_COUNTS:
            for name, error_rate in ("reference", 0), ("first", 0.05), ("second", 0.06):
                rows = _generate_rows(line_count, prefix if error_rate else "", error_rate)
                (runner.working_directory / f"{name}.tsv").write_text("".join(rows))
            commands = (
                ["evaluate", "reference.tsv", "first.tsv"],
                ["compare", "reference.tsv", "first.tsv", "second.tsv"],
            )
            seconds.append([runner.run_hmmhtr(*command).cpu_seconds for command in commands])
        for name, small, large in zip(("evaluate", "compare"), *seconds, strict=True):
            print(f"| {name}, {title} | {small:.1f} s | {large:.1f} s | {large / small:.1f} |", flush=True)


def _generate_rows(line_count: int, id_prefix: str, error_rate: float) -> Iterator[str]:
    text_random, error_random = Random(0), Random(error_rate)
    yield "id\ttext\n"
    for index in range(line_count):
        text = "".join(
            "x" if error_random.random() < error_rate else symbol for symbol in generate_sentence(text_random)
        )
        yield f"{id_prefix}page{index // 20}/line{index % 20}\t{text}\n"


def measure_pdf_memory(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Recognize PDFs whose A4 pages at 200 dpi each show the first six validation lines."""
    page, peaks = Image.new("L", (1654, 2339), 255), []
    for row, line in enumerate(read_corpus(options.val)[:6]):
        image = Image.open(line.image).convert("L")
        image.thumbnail((1500, 140))
        page.paste(image, (70, 100 + 160 * row))
    for page_count in PAGE_COUNTS:
        path = runner.working_directory / f"{page_count}.pdf"
        page.save(path, save_all=True, append_images=[page] * (page_count - 1))
        peaks.append(runner.run_hmmhtr("recognize", options.model, path, "--fast").peak_megabytes)
    print(f"| recognize a PDF, peak memory | {peaks[0]:.0f} MB | {peaks[1]:.0f} MB | {peaks[1] / peaks[0]:.2f} |")


def measure_refusals(runner: CommandRunner, options: argparse.Namespace) -> None:
    directory = runner.working_directory
    with zipfile.ZipFile(directory / "bytes.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("page.png", bytes(1_000_000_001))
    with zipfile.ZipFile(directory / "entries.zip", "w") as archive:
        for index in range(100_001):
            archive.writestr(f"{index}.png", b"")
    for name, page_count, side_length in ("pages.pdf", 20_001, 100), ("pixels.pdf", 1, 14_000):
        with pypdfium2.PdfDocument.new() as document:
            for _ in range(page_count):
                document.new_page(side_length, side_length).close()
            document.save(directory / name)
    script = f'ulimit -v {MEMORY_CAP_KILOBYTES}; "$@" 2>&1 | grep "exceed the limit"'
    for name in "bytes.zip", "entries.zip", "pages.pdf", "pixels.pdf":
        result = runner.run_command("bash", "-c", script, "bash", *HMMHTR_COMMAND, "inspect", name)
        print(f"| refuse {name} | {result.wall_seconds:.1f} s | {result.peak_megabytes:.0f} MB |", flush=True)
