"""Property test of line normalization and feature extraction on arbitrary images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hmmhtr.features.front_end import FeatureSettings, FrontEnd, analyze_image

IMAGE_SHAPES = st.tuples(st.integers(1, 12), st.integers(1, 60))
IMAGES = arrays(np.float32, IMAGE_SHAPES, elements=st.sampled_from([0, 0.5, 1, 1]))


@pytest.mark.bounds_checked
@given(IMAGES, st.integers(1, 5), st.sampled_from(["grid", "gradient"]), st.sampled_from(["gaps", "density"]))
def test_any_image_yields_finite_frames_or_no_line(image, scale_factor, feature_type, pitch_method):
    settings, scaled_image = (
        FeatureSettings(feature_type, stroke_pitch=pitch_method),
        image.repeat(scale_factor, 0).repeat(scale_factor, 1),
    )
    line = analyze_image(scaled_image, np.ones(scaled_image.shape, bool), settings).measure_line(settings)
    assert line is None or np.isfinite(FrontEnd(settings).compute_frames(line.normalize(settings).ink)).all()
