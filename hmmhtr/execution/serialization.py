"""Records as bytes, in a format that contains only data: reading it calls no constructor and imports no module.

The layout is the length of a JSON document, the document, and then the buffers of its arrays, each aligned.
"""

import json
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

ALIGNMENT = 16  # bytes
_HEADER_SIZE = 8
_CONTAINER_TYPES: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def serialize(value: object) -> list[memoryview]:
    """Return buffers whose concatenation represents `value`. Contiguous arrays are not copied.

    `value` consists of scalars, built-in containers, paths, arrays, and this package's dataclasses and named tuples.
    """
    encoder = _Encoder()
    document = json.dumps(encoder.encode(value), separators=(",", ":")).encode()
    header = len(document).to_bytes(_HEADER_SIZE, "little") + document
    return [memoryview(header), _create_padding(len(header)), *encoder.buffers]


def deserialize(content: np.ndarray) -> Any:
    """Return the value in the byte array `content`, whose memory it shares. Raise ValueError if it is invalid."""
    header_size = _HEADER_SIZE + int.from_bytes(content[:_HEADER_SIZE].tobytes(), "little")
    data = content[header_size + -header_size % ALIGNMENT :]

    try:
        return _decode(json.loads(content[_HEADER_SIZE:header_size].tobytes()), data)
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"invalid serialized data: {error!r}") from None


class _Encoder:
    """Collects the buffers. A recursive closure would be a reference cycle, retained until garbage collection."""

    def __init__(self) -> None:
        self.buffers: list[memoryview] = []
        self._data_size = 0

    def _encode_array(self, array: np.ndarray) -> list[object]:
        if array.dtype.hasobject:
            raise TypeError("an array of objects cannot be serialized")
        order: Literal["F", "C"] = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        content = array.ravel(order).view(np.uint8).data
        description: list[object] = [
            array.dtype.descr if array.dtype.names else array.dtype.str,
            array.shape,
            order,
            self._data_size,
        ]
        self.buffers.extend([content, _create_padding(len(content))])
        self._data_size += len(content) + len(self.buffers[-1])
        return description

    def encode(self, item: Any) -> object:
        """Return a scalar unchanged, and any other value as a list that starts with a type tag."""
        item_type = type(item)
        if item is None or item_type in (bool, int, float, str):
            return item
        if isinstance(item, np.ndarray | np.generic):
            return ["array" if isinstance(item, np.ndarray) else "scalar", *self._encode_array(np.asarray(item))]
        if item_type in _CONTAINER_TYPES.values():
            return [item_type.__name__, *map(self.encode, item)]
        if item_type is dict:
            return ["dict", *([self.encode(key), self.encode(member)] for key, member in item.items())]
        if isinstance(item, Path):
            return ["path", str(item.absolute())]
        members = [getattr(item, name) for name in _get_field_names(item_type)]
        return ["record", item_type.__module__, item_type.__name__, *map(self.encode, members)]


def _decode(item: Any, data: np.ndarray) -> Any:
    if not isinstance(item, list):
        return item
    match item:
        case ["array" | "scalar" as tag, description, shape, order, offset]:
            dtype = np.dtype(description if isinstance(description, str) else list(map(tuple, description)))
            if dtype.hasobject:
                raise ValueError("an array of objects")
            array = np.ndarray(shape, dtype, data, offset, order=order)
            return array if tag == "array" else array[()]
        case ["record", module_name, type_name, *members]:
            return _create_record(
                vars(sys.modules[module_name])[type_name], [_decode(member, data) for member in members]
            )
        case ["dict", *pairs]:
            return {_decode(key, data): _decode(member, data) for key, member in pairs}
        case ["path", path]:
            return Path(path)
    return _CONTAINER_TYPES[item[0]](_decode(member, data) for member in item[1:])


def _get_field_names(record_type: Any) -> list[str]:
    if isinstance(record_type, type) and record_type.__module__.startswith("hmmhtr."):
        if is_dataclass(record_type):
            return [field.name for field in fields(record_type)]
        if issubclass(record_type, tuple):
            return list(getattr(record_type, "_fields", ()))
    raise TypeError(f"{record_type} is not a record type of this package")


def _create_record(record_type: Any, members: list[object]) -> object:
    values = dict(zip(_get_field_names(record_type), members, strict=True))
    if issubclass(record_type, tuple):
        return tuple.__new__(record_type, members)
    record = object.__new__(record_type)
    vars(record).update(values)
    return record


def _create_padding(size: int) -> memoryview:
    return memoryview(bytes(-size % ALIGNMENT))
