"""The provenance of a text. Only human text is a reference, and only machine text is a hypothesis."""

import zlib
from typing import Literal

from hmmhtr.data.text import normalize_text

type Provenance = Literal["human", "machine", "unknown"]

MACHINE_TEXT_REASON = "it has only unedited machine text"


def compute_line_checksum(text: str, line_id: str = "") -> str:
    """Return the checksum of `line_id` and the machine-generated `text`, used to detect later edits."""
    content = f"{normalize_text(line_id)}\t{normalize_text(text)}"
    return f"{zlib.crc32(content.encode(errors='replace')):08x}"
