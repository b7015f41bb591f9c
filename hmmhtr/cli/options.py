"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

_DATA, _LANGUAGE_MODEL, _SETTINGS = "Finding the lines", "Language model", "Settings"
_SCORES = "A network's scores"
_DATA_FORMS = "a manifest, transcript table, image, PDF, XML page, directory or zip"

Model = Annotated[Path, Argument(metavar="MODEL", help="A model from `run` or `train`.")]
Data = Annotated[Path, Argument(metavar="DATA", help=f"Lines: {_DATA_FORMS}.")]
DataList = Annotated[list[Path], Argument(metavar="DATA", help=f"Lines: each {_DATA_FORMS}.")]
Train = Annotated[list[Path], Argument(metavar="TRAIN", help=f"Transcribed lines: each {_DATA_FORMS}.")]
Val = Annotated[Path | None, Option(metavar="DATA", help="Validation lines. By default some of TRAIN are held out.")]
Test = Annotated[Path | None, Option(metavar="DATA", help="Test lines, recognized once at the end.")]
Init = Annotated[Path | None, Option(metavar="MODEL", help="Start from this model, of any corpus in the same script.")]
Unlabeled = Annotated[Path | None, Option(metavar="DATA", help="Untranscribed lines or pages, for self-training.")]

OutputDirectory = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The directory for the results.")]
OutputModel = Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The model file to write.")]
OutputPath = Annotated[
    Path | None,
    Option("--out", "-o", metavar="PATH", help="A file; for pages, a directory. By default standard output."),
]
OutputTable = Annotated[Path | None, Option("--out", "-o", metavar="FILE", help="By default standard output.")]
Format = Annotated[
    Literal["tsv", "text", "jsonl", "page", "page2013", "alto", "hocr", "pdf", "page-text"] | None,
    Option("--format", help="The output format. By default tsv, or that of a .jsonl, .hocr or .pdf file."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace output files that another job wrote, or that were modified.")
]
Replace = Annotated[bool, Option("--replace", help="In PAGE and ALTO, replace the existing text and words.")]

IdList = Annotated[Path | None, Option(metavar="FILE", help="A list of line or page ids.", rich_help_panel=_DATA)]
Images = Annotated[Path | None, Option(metavar="DIR", help="The directory of the images.", rich_help_panel=_DATA)]
Include = Annotated[
    str | None, Option(metavar="GLOB", help="Take only these files from directories.", rich_help_panel=_DATA)
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text files.", rich_help_panel=_DATA)]

Text = Annotated[
    list[Path] | None,
    Option(metavar="FILE...", help="Training text, beside the transcripts.", rich_help_panel=_LANGUAGE_MODEL),
]
Lm = Annotated[Path | None, Option(metavar="ARPA", help="An existing n-gram model.", rich_help_panel=_LANGUAGE_MODEL)]
Lexicon = Annotated[
    Path | None,
    Option(metavar="FILE", help="The only words to recognize, one in each row.", rich_help_panel=_LANGUAGE_MODEL),
]
Rescore = Annotated[
    Path | None,
    Option(
        metavar="FILE|NAME",
        help="Rescore the best texts with a KenLM file, or a causal model from Hugging Face or a directory.",
        rich_help_panel=_LANGUAGE_MODEL,
    ),
]

Symbols = Annotated[
    Path | None, Option(metavar="FILE", help="The symbols of a CTC network's columns.", rich_help_panel=_SCORES)
]
Blank = Annotated[
    str | None, Option(metavar="NAME", help="The blank's symbol, or first or last.", rich_help_panel=_SCORES)
]
Space = Annotated[
    str | None, Option(metavar="NAME", help="The space's symbol, if not <space>.", rich_help_panel=_SCORES)
]
ScoreType = Annotated[
    Literal["log", "linear", "logits"] | None,
    Option("--scores", help="The type of the scores. It is checked.", rich_help_panel=_SCORES),
]
FramesFrom = Annotated[
    Literal["left", "right"] | None, Option(help="For right-to-left scripts.", rich_help_panel=_SCORES)
]

Preset = Annotated[
    str | None,
    Option(metavar="NAME", help="strong (the default), hybrid, classic, geometric, online.", rich_help_panel=_SETTINGS),
]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings from a file.", rich_help_panel=_SETTINGS)]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="One setting; repeat for more.", rich_help_panel=_SETTINGS),
]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", help="Threads. By default one for each core.", rich_help_panel=_SETTINGS)
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the workers of this dask scheduler.", rich_help_panel=_SETTINGS)
]
