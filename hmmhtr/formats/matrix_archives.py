"""A matrix for each line, as NumPy's .npz or as a Kaldi archive."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from hmmhtr.common.files import PathLike, open_atomic, read_text_lines, require_path
from hmmhtr.data.text import normalize_text
from hmmhtr.errors import InputError

# kaldiio would unpickle an entry marked as a pickle, so archives are read here.
_ENTRY_KEY = re.compile(rb"\s*(\S+) ")
_MATRIX_HEADER = re.compile(rb"\0B(?P<type>\w+) |\s*\[(?P<text>[^\]]*)\]")
_SCP_ROW = re.compile(r"(?P<key>\S+)\s+(?P<path>.+?)(?::(?P<offset>\d+))?")
_SHAPE = struct.Struct("<bibi")  # each integer follows its size in bytes
_DTYPES = {b"FM": "<f4", b"DM": "<f8"}

type Entries = Iterator[tuple[str, np.ndarray]]


def read_matrices(path: PathLike) -> dict[str, np.ndarray]:
    """Read a .npz file, a Kaldi archive, or a Kaldi .scp file that points into archives."""
    path = require_path(path)
    matrices: dict[str, np.ndarray] = {}
    read_entries = {".npz": _read_npz, ".scp": _read_scp}.get(path.suffix.lower(), _read_archive)
    try:
        for key, matrix in read_entries(path):
            if matrix.ndim != 2 or matrix.dtype.kind != "f":
                actual_type = f"{matrix.dtype} of shape {matrix.shape}"
                raise InputError(f"{path}: {key} is {actual_type}, not a matrix of floats with a row for each frame.")
            if matrices.setdefault(normalize_text(key), matrix) is not matrix:
                raise InputError(f"{path} contains the key {key} twice.")
    except InputError, PermissionError, IsADirectoryError:
        raise
    except ValueError, OSError, EOFError, struct.error, zipfile.BadZipFile, zlib.error:
        raise InputError(f"{path} is damaged, or is neither a .npz file nor a Kaldi archive of matrices.") from None
    if not any(map(len, matrices.values())):
        raise InputError(f"{path} contains no frames.")
    return matrices


def _read_npz(path: Path) -> Entries:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        yield from ((key, np.asarray(array)) for key, array in archive.items())


def _read_archive(path: Path) -> Entries:
    content, offset = path.read_bytes(), 0
    while entry := _ENTRY_KEY.match(content, offset):
        matrix, offset = _parse_matrix(content, entry.end(), f"{path}: {entry[1].decode()}")
        yield entry[1].decode(), matrix
    if content[offset:].strip():
        raise ValueError("trailing bytes")


def _read_scp(path: Path) -> Entries:
    """Each row is `key archive:offset`. As in Kaldi, a relative path is resolved against the working directory."""
    read_archive_bytes = cache(Path.read_bytes)
    for text in filter(None, map(str.strip, read_text_lines(path))):
        row = _SCP_ROW.fullmatch(text)
        if not row or text.endswith(("|", "]")):
            raise InputError(f"{path}: expected `key archive:offset`, with no command or range, but got {text!r}.")
        archive = Path(row["path"]) if Path(row["path"]).exists() else path.parent / Path(row["path"]).name
        if not archive.is_file():
            raise InputError(f"{path} lists {row['path']}, which does not exist, nor does {archive}.")
        matrix, _ = _parse_matrix(read_archive_bytes(archive), int(row["offset"] or 0), f"{archive}: {row['key']}")
        yield row["key"], matrix


def _parse_matrix(content: bytes, offset: int, label: str) -> tuple[np.ndarray, int]:
    """Return the matrix that starts at `offset`, and the offset after it."""
    header = _MATRIX_HEADER.match(content, offset)
    if not header:
        raise ValueError("no matrix header")
    if (text := header["text"]) is not None:
        return np.loadtxt(text.splitlines(), ndmin=2) if text.strip() else np.zeros((0, 0)), header.end()
    if header["type"] not in _DTYPES:
        raise InputError(f"{label} is not an uncompressed matrix. Kaldi's copy-feats decompresses an archive.")
    _, row_count, _, column_count = _SHAPE.unpack_from(content, header.end())
    start = header.end() + _SHAPE.size
    matrix = np.frombuffer(content, _DTYPES[header["type"]], max(row_count * column_count, 0), start)
    return matrix.reshape(row_count, column_count), start + matrix.nbytes


def write_npz(path: PathLike, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write `arrays` as .npz. `numpy.savez` takes names as keywords, so it would reject the line id "file"."""
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


def write_archive(path: PathLike, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write a Kaldi archive: matrices in binary, integer vectors as text. Whitespace in a key becomes `_`."""
    with open_atomic(path) as file:
        for name, array in arrays:
            file.write(re.sub(r"\s", "_", name).encode() + b" ")
            if array.ndim == 1:
                file.write(" ".join(map(str, array.tolist())).encode() + b"\n")
            else:
                file.write(b"\0BFM " + _SHAPE.pack(4, len(array), 4, array.shape[1]) + array.astype("<f4").tobytes())
