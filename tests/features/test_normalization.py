"""Size normalization: the stroke pitch, and the pooling of a page's styles."""

from dataclasses import replace

import numpy as np
import pytest

from hmmhtr.demo.synthetic_writer import SyntheticWriter
from hmmhtr.features.front_end import FeatureSettings, analyze_image
from hmmhtr.features.normalization import LineStyle, pool_styles

SETTINGS = FeatureSettings(stroke_pitch="density")


def count_frames(**style):
    writer = replace(SyntheticWriter.from_seed(3), **style)
    image = writer.render_line("the old miller mends a narrow boat", np.random.default_rng(0))
    gray = np.asarray(image, np.float32) / 255
    return analyze_image(gray, None, SETTINGS).measure_line(SETTINGS).normalize(SETTINGS).ink.shape[1]


@pytest.mark.parametrize(
    "style", [{"stroke_width": 0.07}, {"stroke_width": 0.2}, {"horizontal_scale": 1.8}, {"x_height": 40}]
)
def test_frame_count_is_independent_of_pen_width_and_size(style):
    assert count_frames(**style) == pytest.approx(count_frames(), rel=0.15)


def test_short_line_takes_the_style_of_its_page_and_long_lines_keep_theirs():
    long_style, short_style = LineStyle(10, 12, 0.5, 3000), LineStyle(20, 30, -0.3, 40)
    *long_styles, pooled_style = pool_styles([long_style] * 9 + [short_style])
    assert pooled_style[:3] == pytest.approx(long_style[:3], rel=0.08)
    assert long_styles[0] == pytest.approx(long_style, rel=0.01)


@pytest.mark.parametrize(("zone_height", "is_included"), [(2.5, False), (4, True)])
def test_zone_height_includes_a_mark_above_the_ascenders_and_maps_it_back(zone_height, is_included):
    gray = np.ones((200, 900), np.float32)
    for left in range(50, 700, 16):
        gray[100:130, left : left + 4] = 0
    gray[52:64, 760:766] = 0
    settings = FeatureSettings(zone_height=zone_height)
    line = analyze_image(gray, None, settings).measure_line(settings).normalize(settings)
    rows, columns = np.nonzero(line.ink > 40)
    x, y = line.map_to_image(columns, rows)
    assert (x > 740).any() == is_included
    assert all(40 < mark_y < 66 for mark_y in y[x > 740])
