"""Cache keys, which change whenever the data, the settings or the source code do."""

import json
import os
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from xxhash import xxh3_128_hexdigest

from hmmhtr import features, lm


def hash_values(*values: object) -> str:
    """Return a digest of the source code and of `values`: JSON types, arrays, images, sets, paths and dataclasses."""
    converted: dict[int, tuple[object, object]] = {}  # by id; an entry keeps its value alive, and so its id unique

    def convert_once(value: object) -> object:
        """Return `_to_json(value)`, memoized, since many items of `values` may refer to one large array."""
        if id(value) not in converted:
            converted[id(value)] = value, _to_json(value)
        return converted[id(value)][1]

    return xxh3_128_hexdigest(json.dumps([hash_source_code(), *values], sort_keys=True, default=convert_once).encode())


@cache
def hash_source_code() -> str:
    directories = Path(__file__).parents[1], Path(features.__path__[0]), Path(lm.__path__[0])
    paths = {path for directory in directories for path in directory.rglob("*.py")}
    return xxh3_128_hexdigest(b"".join(sorted(path.read_bytes() for path in paths)))


def _to_json(value: object) -> object:
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, Image.Image):
        return value.mode, value.getpalette(), repr(value.info), np.asarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.shape, xxh3_128_hexdigest(np.ascontiguousarray(value).data)
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    if isinstance(value, slice):
        return value.start, value.stop
    if hasattr(value, "indptr"):  # a compressed sparse array, without the time to import scipy
        return [getattr(value, name) for name in ("indptr", "indices", "data")]
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute())
    raise TypeError(f"a {type(value).__name__} has no fingerprint")
