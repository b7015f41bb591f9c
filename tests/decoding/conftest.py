from dataclasses import replace

import pytest
from PIL import Image, ImageFilter


@pytest.fixture(scope="session")
def blurred_lines(validation):
    """Return the validation lines, blurred enough to cause recognition errors."""
    return [replace(line, image=Image.open(line.image).filter(ImageFilter.GaussianBlur(2.3))) for line in validation]
