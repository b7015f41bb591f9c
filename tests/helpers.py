"""Small inputs that several test files share."""

from dataclasses import replace

import numpy as np
from PIL import Image

from hmmhtr.demo.synthetic_writer import SyntheticWriter
from hmmhtr.hmm.topology import FIXED_ROW_COUNT, Topology
from hmmhtr.search.decoder import Decoder, build_search_graph

BLANK_IMAGE = Image.new("L", (8, 8), 255)
FAST_TRAINING_OPTIONS = ["--preset", "classic", "--set", "states=6", "--set", "gaussians=2", "--set", "tune="]


def render_line(text, writer=3):
    return SyntheticWriter.from_seed(writer).render_line(text, np.random.default_rng(0))


def render_page(sentences):
    """Return a page image, and the left, top, right and bottom of each line on it."""
    page, boxes = Image.new("L", (1200, 60 + 130 * len(sentences)), 245), []
    for row, sentence in enumerate(sentences):
        line = render_line(sentence)
        page.paste(line, (80, 40 + 130 * row))
        boxes.append((80, 40 + 130 * row, 80 + line.width, 40 + 130 * row + line.height))
    return page, boxes


def get_texts_by_id(corpus):
    return {line.id: line.text for line in corpus}


def make_random_topology(state_counts, rng):
    topology = Topology.create_context_independent(np.array(state_counts))
    weights = np.where(topology.transitions > 0, rng.uniform(0.2, 1, topology.transitions.shape), 0)
    weights[: FIXED_ROW_COUNT - 1, :2] = [[0.52, 0.48], [0.47, 0.53]]
    return replace(topology, transitions=weights / weights.sum(axis=1, keepdims=True))


def create_decoder(alphabet, topology, language_model):
    return Decoder(language_model, build_search_graph(alphabet, topology, language_model))


def make_page_xml(body, image="p.png", size=(400, 200), scheme="http"):
    namespace = f"{scheme}://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
    dates = "<Created>2020-01-01T00:00:00</Created><LastChange>2020-01-01T00:00:00</LastChange>"
    return (
        f'<PcGts xmlns="{namespace}"><Metadata><Creator/>{dates}</Metadata>'
        f'<Page imageFilename="{image}" imageWidth="{size[0]}" imageHeight="{size[1]}">{body}</Page></PcGts>'
    )


def make_page_line(element_id, text, points="0,0 99,0 99,20 0,20", children=""):
    coordinates = f'<Coords points="{points}"/>' if points else ""
    transcript = "" if text is None else f"<TextEquiv><Unicode>{text}</Unicode></TextEquiv>"
    return f'<TextLine id="{element_id}">{coordinates}{children}{transcript}</TextLine>'


def make_text_region(element_id, *content):
    return f'<TextRegion id="{element_id}"><Coords points="0,0 9,0 9,9"/>{"".join(content)}</TextRegion>'


def make_alto_xml(body, image="p.png", size=(400, 200), unit="pixel", tags=""):
    return (
        '<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#"><Description>'
        f"<MeasurementUnit>{unit}</MeasurementUnit>"
        f"<sourceImageInformation><fileName>{image}</fileName></sourceImageInformation></Description>{tags}"
        f'<Layout><Page ID="p" PHYSICAL_IMG_NR="1" WIDTH="{size[0]}" HEIGHT="{size[1]}"><PrintSpace>'
        f'<TextBlock ID="b">{body}</TextBlock></PrintSpace></Page></Layout></alto>'
    )


def format_corners(box):
    left, top, right, bottom = box
    return f"{left},{top} {right},{top} {right},{bottom} {left},{bottom}"


def generate_strokes(text, writer_seed=3):
    """Return synthetic strokes for `text`, each a (points, 3) array of x, y and time."""
    strokes = SyntheticWriter.from_seed(writer_seed).generate_strokes(text, np.random.default_rng(0))
    return [np.column_stack([points, np.arange(len(points))]) for points in strokes]


def format_inkml(strokes, leading_elements=""):
    traces = (", ".join(f"{x:.2f} {y:.2f}" for x, y, _ in stroke) for stroke in strokes)
    body = "".join(f"<trace>{trace}</trace>" for trace in traces)
    return f'<ink xmlns="http://www.w3.org/2003/InkML">{leading_elements}{body}</ink>'
