"""Input size limits. Input that exceeds a limit is rejected before it can exhaust memory."""

MAX_PIXELS = 100_000_000  # an A3 page at 600 dpi has 70 million
MAX_SIDE_LENGTH = 100_000
MAX_FRAMES = 16_000  # a typical line has 400
MAX_RAW_PIXELS = 2_000_000  # of a network's scaled input; a page of 50 lines has about half a million
MAX_XML_BYTES = 50_000_000
MAX_XML_DEPTH = 256  # enforced by libxml2
MAX_DOCUMENT_PAGES = 20_000  # of a PDF or TIFF file
MAX_ZIP_ENTRIES = 100_000
MAX_ZIP_BYTES = 100_000_000_000  # uncompressed
MAX_ZIP_ENTRY_BYTES = 1_000_000_000  # uncompressed
MAX_ZIP_RATIO = 100  # uncompressed over compressed size, once the former exceeds MAX_ZIP_ENTRY_BYTES


def describe_size_violation(width: int, height: int) -> str | None:
    """Return the reason to reject an image of this size, or None if it is within the limits."""
    if width * height > MAX_PIXELS:
        return f"its {width:,} x {height:,} pixels exceed the limit of {MAX_PIXELS:,}; scale it down"
    if max(width, height) > MAX_SIDE_LENGTH:
        return f"a side of {max(width, height):,} pixels exceeds the limit of {MAX_SIDE_LENGTH:,}; scale it down"
    return None
