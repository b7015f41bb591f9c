"""Breaking paragraphs into lines for language model training."""

import numpy as np

from hmmhtr.lm.line_breaking import Hyphenation, break_into_lines


def test_line_breaking_preserves_the_text_and_matches_the_transcript_hyphenation_rate():
    paragraph = " ".join(["remarkable handwriting"] * 3000)
    lines = list(map(" ".join, break_into_lines([paragraph], Hyphenation.from_transcripts(["a remark¬", "able hand"]))))
    assert 0.35 < np.mean([line.endswith("¬") for line in lines]) < 0.65
    assert " ".join(lines).replace("¬ ", "") == paragraph
