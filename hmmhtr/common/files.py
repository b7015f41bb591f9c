"""Reading text files, and writing files atomically."""

import glob
import gzip
import io
import os
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from hmmhtr.common.output_log import TextOrigin, log_output
from hmmhtr.errors import InputError

PathLike = str | os.PathLike[str]

_STREAM_PREFIXES = ("/dev/stdout", "/dev/stderr", "/dev/fd/")  # these may resolve to a file that is appended to
_TEXT_SUFFIXES = (".txt", ".tsv", ".csv", ".tbl", ".lst", ".scp", ".jsonl", ".json", ".arpa", ".mlf", ".toml")
_PROCESS_START_TIME = time.time()


def require_path(path: PathLike) -> Path:
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return Path(path)


def read_text_lines(path: PathLike, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the lines of a text file, without line ends or a byte-order mark. A `.gz` file is decompressed."""
    path = require_path(path)
    open_file = gzip.open if path.suffix == ".gz" else open
    try:
        with open_file(path, "rt", encoding=encoding) as file:
            for text_line in file:
                if "\0" in text_line:
                    raise UnicodeError
                yield text_line.rstrip("\n").removeprefix("\ufeff")
    except UnicodeError:
        encoding_hint = (
            "Save it as UTF-8, or name the encoding of all text files with --encoding (such as cp1252 or utf-16)."
        )
        if Path(path.name.lower().removesuffix(".gz")).suffix in _TEXT_SUFFIXES:
            raise InputError(f"{path} is not {encoding} text. {encoding_hint}") from None
        raise InputError(f"{path} is not in a supported file format. If it is text: {encoding_hint}") from None
    except LookupError:
        raise InputError(f"--encoding {encoding}: there is no such encoding. Try cp1252 or utf-16.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or a standard stream, which is written in place."""
    return path.exists() and not path.is_dir() and (not path.is_file() or str(path).startswith(_STREAM_PREFIXES))


@contextmanager
def open_atomic(path: PathLike, *, durable: bool = True, origin: TextOrigin | None = None) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path`, with the same permissions, when the block ends without an error.

    A `durable` file is synced to disk and recorded in the output log, with `origin`, before the replacement.
    """
    path = Path(path)
    if is_stream(path):
        with path.open("ab") as file:
            yield file
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temp_path = target.with_name(f"{_get_temp_prefix(target)}{os.urandom(4).hex()}.partial")
    try:
        with temp_path.open("wb") as file:
            with suppress(OSError):  # there is no such file yet, or the file system has no permissions
                shutil.copymode(target, temp_path)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
                log_output(target, temp_path, origin)
        temp_path.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temp_path)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        temp_path.unlink(missing_ok=True)


def remove_stale_temp_files(path: PathLike) -> None:
    """Delete the temporary files for `path` that were last modified before this process started."""
    target = Path(path).resolve()
    for temp_path in target.parent.glob(f"{glob.escape(_get_temp_prefix(target))}????????.partial"):
        with suppress(OSError):
            if temp_path.stat().st_mtime < _PROCESS_START_TIME:
                temp_path.unlink()


def write_text(path: PathLike, chunks: Iterable[str], origin: TextOrigin | None = None) -> None:
    """Write `chunks` atomically as UTF-8. A `.gz` file is compressed."""
    encoded_chunks = (chunk.encode(errors="backslashreplace") for chunk in chunks)  # file names may contain surrogates
    with open_atomic(path, origin=origin) as file:
        if Path(path).suffix == ".gz":
            with io.BufferedWriter(gzip.GzipFile("", "wb", 3, file, mtime=0)) as gzip_file:
                gzip_file.writelines(encoded_chunks)
        else:
            file.writelines(encoded_chunks)


def _get_temp_prefix(path: Path) -> str:
    return f".{path.name[:40]}.{zlib.crc32(os.fsencode(path.name)):08x}."
