"""Write new synthetic paragraphs by unseen writers, and measure a paragraph reader's CER and stops on them."""

import argparse
import tempfile
from pathlib import Path

import hmmhtr
from hmmhtr.demo.corpus import SplitSpecification, generate_paragraphs
from hmmhtr.execution.executor import Executor
from hmmhtr.neural.ctc_recognizer import CtcRecognizer
from hmmhtr.recognition.network_inputs import load_network_images

TEST_SET = SplitSpecification("test", range(32, 60), 200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path)
    parser.add_argument("training", type=Path, help="its training paragraphs, whose sentences are not used again")
    arguments, executor = parser.parse_args(), Executor()
    reader = CtcRecognizer.load(arguments.network)
    used_texts = {row for paragraph in hmmhtr.read_corpus(arguments.training) for row in paragraph.transcript_rows}
    with tempfile.TemporaryDirectory() as directory:
        generate_paragraphs(Path(directory), TEST_SET, executor, used_texts)
        corpus = hmmhtr.read_corpus(directory)
        images = load_network_images(reader.network_type, corpus, reader.settings, executor)
    steps = {image.line.id: reader.compute_attention(image.ink)[1] for image in images}
    print(hmmhtr.evaluate(corpus, {line_id: " ".join(texts) for line_id, texts in steps.items()}))
    stop_count = sum(len(steps[paragraph.id]) == len(paragraph.transcript_rows) for paragraph in corpus)
    print(f"it stops after the last line in {stop_count} of {len(corpus)} paragraphs")


if __name__ == "__main__":
    main()
