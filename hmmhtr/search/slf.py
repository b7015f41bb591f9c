"""Lattice output in HTK's Standard Lattice Format (SLF)."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hmmhtr.lm.ngrams import END_TOKEN
from hmmhtr.search.lattice import Lattice
from hmmhtr.search.lattice_paths import prune_lattice

SECONDS_PER_FRAME = 0.01  # SLF gives times in seconds; this is the usual frame shift of speech


def format_slf(
    utterance_id: str, lattice: Lattice, token_names: Sequence[str], lm_scale: float, penalties: np.ndarray
) -> Iterator[str]:
    """Yield the SLF text of the links of `lattice` that lie on complete paths.

    SLF has one penalty for all words, whereas `penalties` has one per token. So each link's penalty is subtracted from
    its acoustic score, the field `a`.
    """
    links = prune_lattice(lattice, lm_scale, penalties).links
    labels = [
        "!NULL" if (word := token_names[token]) == END_TOKEN else _escape_string(word) for token in links["token"]
    ]
    # HTK stores a link's word in its end node, so a vertex becomes one node for each word that enters it.
    entries = set(zip(links["target"].tolist(), labels, strict=True))
    entries |= {(vertex, "") for vertex in np.setdiff1d(links["source"], links["target"]).tolist()}
    node_ids = {entry: node_id for node_id, entry in enumerate(sorted(entries))}
    nodes_by_vertex = defaultdict(list)
    for (vertex, _), node_id in node_ids.items():
        nodes_by_vertex[vertex].append(node_id)

    link_fields = [
        f"S={source} E={node_ids[link['target'], label]} W={label} "
        f"a={link['optical'] - penalties[link['token']]:.3f} l={-link['cost']:.4f}"
        for link, label in zip(links, labels, strict=True)
        for source in nodes_by_vertex[link["source"]]
    ]
    yield f"VERSION=1.0\nUTTERANCE={_escape_string(utterance_id)}\n"
    yield f"lmscale={lm_scale:g} wdpenalty=0\nN={len(node_ids)} L={len(link_fields)}\n"
    for (vertex, _), node_id in node_ids.items():
        yield f"I={node_id} t={SECONDS_PER_FRAME * lattice.frames[vertex]:.2f}\n"
    yield from (f"J={link_id} {fields}\n" for link_id, fields in enumerate(link_fields))


def _escape_string(text: str) -> str:
    """Return `text` with a backslash before a leading quote, each backslash and each whitespace character."""
    return re.sub(r"""^["']|[\\\s]""", r"\\\g<0>", text)
