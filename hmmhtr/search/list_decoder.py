"""Isolated-word recognition: Viterbi beam search over a closed list, of which an image contains exactly one entry."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from hmmhtr.hmm.alphabet import Alphabet
from hmmhtr.hmm.emissions import EmissionScores
from hmmhtr.hmm.pruning import retry_with_wider_beam
from hmmhtr.hmm.topology import Topology
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.ngrams import NgramModel
from hmmhtr.search.decoder import Decoder, SearchSettings, widen_beam
from hmmhtr.search.graphs import build_list_graph

RETRY_BEAM_FACTORS = (2, 6, 1000)
MIN_ACTIVE_LIMIT = 4000  # a lower `max_active` suits only a search with a language model and optical look-ahead


class ListDecoder(Decoder):
    """Ranks the entries of a closed list under a uniform prior."""

    def __init__(
        self,
        alphabet: Alphabet,
        topology: Topology,
        entries: Collection[str],
        to_scan_order: Callable[[str], str] = str,
    ) -> None:
        language_model = LanguageModel(NgramModel.create_uniform(entries), "word", list(entries))
        entry_ids = {to_scan_order(entry): language_model.ngrams.token_ids[entry] for entry in entries}
        super().__init__(language_model, build_list_graph(alphabet, topology, entry_ids), to_scan_order)

    def rank_entries(
        self, emission_scores: EmissionScores, settings: SearchSettings, entry_count: int
    ) -> list[tuple[str, float]]:
        """Return the best `entry_count` entries and their log likelihoods, best first.

        The search is repeated with a wider beam until that many entries score within half the beam of the best one.
        """
        settings = replace(settings, max_active=max(settings.max_active, MIN_ACTIVE_LIMIT))

        def find_best_ends(beam_factor: float) -> tuple[np.ndarray, float]:
            """Return the best word end of each of the best entries, and the beam width that was used."""
            wider_settings = widen_beam(settings, beam_factor)
            trace = self.run_search(emission_scores, wider_settings).trace
            word_ends = trace[(trace["frame"] == emission_scores.frame_count) & (trace["predecessor"] == 0)]
            word_ends = word_ends[np.argsort(-word_ends["optical"], kind="stable")]
            first_indices = np.sort(np.unique(word_ends["token"], return_index=True)[1])
            return word_ends[first_indices[:entry_count]], wider_settings.beam * wider_settings.lm_scale

        def is_sufficient(result: tuple[np.ndarray, float]) -> bool:
            """A competitor may have been pruned unless the N-best list lies well within the beam."""
            word_ends, beam_width = result
            return len(word_ends) == entry_count and bool(np.ptp(word_ends["optical"]) < beam_width / 2)

        best_ends, _ = retry_with_wider_beam(find_best_ends, RETRY_BEAM_FACTORS, is_sufficient)
        vocabulary = self.language_model.ngrams.vocabulary
        return [(vocabulary[word_end["token"]], float(word_end["optical"])) for word_end in best_ends]
