"""The application: its commands, and its error reporting. Commands import the library only when they run."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from hmmhtr import __version__
from hmmhtr.cli import combination, data, evaluation, experiments, neural, pages, recognition, training
from hmmhtr.errors import InputError
from hmmhtr.execution.progress import show_progress
lazy from hmmhtr.execution.cache import remove_temporary_directory

COMMANDS_BY_PANEL = {
    "Start here": [training.demo, training.run, recognition.explain],
    "Step by step": [
        training.train,
        training.lm,
        training.tune,
        training.adapt,
        recognition.recognize,
        recognition.align,
    ],
    "Pages and archives": [pages.segment, pages.search, pages.convert],
    "Experiments": [evaluation.evaluate, evaluation.compare, combination.combine, experiments.sweep, experiments.rank],
    "Neural systems": [neural.decode, neural.train_network, neural.run_network, neural.trocr],
    "Data": [data.inspect, data.split, data.export, data.cache],
}
_DATA_SUFFIXES = (".tsv", ".csv", ".jsonl", ".xml", ".zip", ".parquet", ".lst", ".mlf", ".npz", ".ark", ".scp")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for panel, commands in COMMANDS_BY_PANEL.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)  # type: ignore[type-var]


@app.callback(invoke_without_command=True)
def handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Train and run an HMM handwriting recognizer."""
    if version:
        print(f"hmmhtr {__version__}")
        raise typer.Exit


def run_command(arguments: list[str]) -> None:
    gc.set_threshold(50_000)  # imports and corpora create many objects and little garbage
    # This skips the garbage collection at exit. PyTorch's triton would report each uncollected object as a leak.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    warnings.filterwarnings("ignore", "Image size .* decompression bomb")  # hmmhtr's pixel limit is slightly higher
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with show_progress():
            app(args=_repeat_text_option(arguments), prog_name="hmmhtr")
    except SystemExit as system_exit:
        if system_exit.code == 128 + signal.SIGINT:
            _exit_immediately(system_exit.code)
        raise
    except MemoryError:
        sys.exit("Error: out of memory. Fewer --jobs use less.")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {os.fsdecode(error.filename) + ': ' if error.filename else ''}{error.strerror or error}.")


def _exit_immediately(status: int) -> None:
    """Exit without waiting for the worker threads."""
    show_cursor = "\x1b[?25h" if sys.stderr.isatty() else ""
    print(f"{show_cursor}\nStopped.", file=sys.stderr, flush=True)
    remove_temporary_directory()
    os._exit(status)


def _repeat_text_option(arguments: list[str]) -> list[str]:
    """Rewrite `--text a b` as `--text a --text b`, the only form that typer accepts.

    The list ends at a directory or a corpus file. Its last value is the positional argument if there is no other.
    """
    continuation_indices, has_positional = list[int](), False
    for index in range(2, len(arguments) + 1):
        previous_argument, argument = arguments[index - 2], arguments[index - 1]
        if argument.startswith("-") or (
            previous_argument.startswith("-") and "=" not in previous_argument and previous_argument != "--overwrite"
        ):
            continue
        continues_list = arguments[index - 3 : index - 2] == ["--text"] or index - 2 in continuation_indices
        if continues_list and not (Path(argument).is_dir() or argument.lower().endswith(_DATA_SUFFIXES)):
            continuation_indices.append(index - 1)
        else:
            has_positional = True
    text_indices = continuation_indices if has_positional else continuation_indices[:-1]
    return [
        item
        for index, argument in enumerate(arguments)
        for item in (["--text", argument] if index in text_indices else [argument])
    ]
