"""Measure the error rates of 60 lines under different file formats, scales, margins and colors."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import hmmhtr

LINE_COUNT = 60
# The key's suffix selects the file format.
TRANSFORMS = {
    "original.png": lambda image: image,
    "16-bit.png": lambda image: Image.fromarray(np.asarray(image).astype(np.uint16) * 257),
    "transparent.png": lambda image: Image.merge("LA", [Image.new("L", image.size), ImageOps.invert(image)]),
    "cmyk.tif": lambda image: image.convert("CMYK"),
    "bitmap.bmp": lambda image: image,
    "half size.png": lambda image: ImageOps.scale(image, 0.5),
    "double size.png": lambda image: ImageOps.scale(image, 2),
    "wide margins.png": lambda image: ImageOps.expand(image, 300, 255),
    "tinted.png": lambda image: ImageOps.colorize(image, "#302010", "#d8c090"),
    "low contrast.png": lambda image: image.point(lambda value: 190 + value // 4),
    "inverted.png": ImageOps.invert,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("val", help="a corpus of line images")
    options = parser.parse_args()

    recognizer = hmmhtr.load(options.model).with_settings(adaptation=False)
    corpus = hmmhtr.read_corpus(options.val)
    lines = corpus[:: max(len(corpus) // LINE_COUNT, 1)][:LINE_COUNT]
    with tempfile.TemporaryDirectory() as temp_directory:
        for variant_name, transform_image in TRANSFORMS.items():
            transformed_lines = []
            for index, line in enumerate(lines):
                image_path = Path(temp_directory, f"{index} {variant_name}")
                transform_image(Image.open(line.image).convert("L")).save(image_path)
                transformed_lines.append(replace(line, image=image_path))
            readings = recognizer.recognize_all(transformed_lines, words=False)
            print(f"{variant_name}: {hmmhtr.evaluate(lines, readings)}", flush=True)


if __name__ == "__main__":
    main()
