"""Word confidences: calibration, and output to PAGE XML and ALTO."""

import re

import numpy as np
import pytest

from hmmhtr.decoding.confidence import compute_confidences, fit_calibration


def test_calibrated_confidences_separate_errors_and_match_the_accuracy(recognizer, blurred_lines):
    decodings = [
        recognizer.decode(recognizer.score_line(recognizer.preprocess(line)), lattice=True) for line in blurred_lines
    ]
    references = [line.text for line in blurred_lines]
    calibrated_recognizer = recognizer.with_record(calibration=fit_calibration(recognizer, decodings, references))
    confidences = np.concatenate([compute_confidences(calibrated_recognizer, decoding) for decoding in decodings])
    is_correct = np.concatenate(
        [np.isin(decoding.tokens, reference.split()) for reference, decoding in zip(references, decodings, strict=True)]
    )
    assert 0.2 < is_correct.mean() < 0.97
    assert confidences[is_correct].mean() > confidences[~is_correct].mean() + 0.2
    assert confidences.mean() == pytest.approx(is_correct.mean(), abs=0.05)


@pytest.mark.parametrize(("output_format", "attribute"), [("page", "conf"), ("alto", "WC")])
def test_confidences_are_written_to_xml(output_format, attribute, run_command, model_path, recognizer, validation):
    xml_text = run_command("recognize", model_path, validation[0].image, "--format", output_format).stdout
    confidences = list(map(float, re.findall(rf' {attribute}="(.*?)"', xml_text)))
    expected = [word.confidence for word in recognizer.recognize(validation[0]).words]
    assert confidences == pytest.approx(expected, abs=1e-3)
