"""A Kaldi recipe for handwriting: monophones, tied triphones on LDA and MLLT, SAT with fMLLR, and boosted MMI.

The stages and their iterations are those of `train_mono.sh`, `train_lda_mllt.sh`, `train_sat.sh` and `train_mmi.sh` in
Kaldi's `egs/wsj/s5/steps`. Two changes save Kaldi time: transformed frames are stored instead of being computed in each
iteration, and SAT continues from the tied model with its tree, so that all three models share one decoding graph.
"""

import resource
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
from frame_archives import FrameArchive
from kaldi_files import SPACE_PHONE, format_lexicon, format_topology, format_word_table, list_disambiguation_symbols

from hmmhtr.common.files import write_text
from hmmhtr.evaluation.error_rates import ErrorCounts, count_errors
from hmmhtr.formats.lm_files import read_arpa
from hmmhtr.lm.arpa_writer import format_arpa
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel
from hmmhtr.lm.tokenization import SPACE, split_symbols

MONOPHONE_LINE_STRIDE = 4
MONOPHONE_GAUSSIAN_COUNT, TIED_GAUSSIAN_COUNT, TIED_STATE_COUNT = 6000, 30_000, 1500
MONOPHONE_ALIGNMENT_ITERATIONS = {*range(11), 12, 14, 16, 18, 20, 23, 26, 29, 32, 35, 38}
TIED_ALIGNMENT_ITERATIONS, TRANSFORM_ITERATIONS = {10, 20, 30}, {2, 4, 6, 12}
MMI_ITERATION_COUNT, MMI_BOOST, MMI_ACOUSTIC_SCALE = 4, 0.1, 0.05
INITIAL_LM_SCALE, LM_SCALES = 18, (6, 8, 10, 12, 14, 16, 18, 20, 22, 25, 28)
TUNING_LINE_STRIDE = 3

SPLICE = "splice-feats --left-context=3 --right-context=3"


def get_child_seconds() -> float:
    """Return the CPU time of all finished child processes."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class KaldiRecipe:
    """Runs Kaldi's programs in `directory`. `schedule` is the fraction of Kaldi's usual iterations that are run."""

    def __init__(self, directory: Path, training: FrameArchive, validation: FrameArchive, schedule: float) -> None:
        self.directory, self.schedule = directory, schedule
        self.archives = {"train": training, "val": validation}
        self.utterances = {name: archive.read_utterances() for name, archive in self.archives.items()}
        self.word_lines = [utterance.text.split() for utterance in self.utterances["train"]]
        symbols = {symbol for words in self.word_lines for symbol in split_symbols("".join(words))}
        self.phones = {symbol: phone for phone, symbol in enumerate(sorted(symbols), SPACE_PHONE + 1)}
        directory.mkdir(exist_ok=True)

    def train_tied_model(self) -> None:
        self._write_tables()
        self._train_monophones()
        self._run_shell(f"{SPLICE} {self._get_frames('train')} ark:spliced.ark")
        self._build_tree()
        self._run_shell(
            "compile-train-graphs --read-disambig-syms=disambig.int tied.tree tied.mdl L.fst ark:text ark:graphs"
        )
        for iterations in self._group_iterations(35):
            if iterations & TIED_ALIGNMENT_ITERATIONS:
                self._align_frames("tied", "ark,s,cs:train-lda.ark")
            if iterations & TRANSFORM_ITERATIONS:
                self._run_shell(f"""
                    {_weight_posteriors("tied", "train")} |
                        gmm-acc-mllt --rand-prune=4 tied.mdl ark:train-lda.ark ark,s,cs:- mllt.acc
                    est-mllt mllt.mat mllt.acc
                    gmm-transform-means mllt.mat tied.mdl tied.mdl
                    compose-transforms mllt.mat lda.mat lda.new; mv lda.new lda.mat
                    transform-feats lda.mat ark:spliced.ark ark:train-lda.ark""")
            growth = (TIED_GAUSSIAN_COUNT - TIED_STATE_COUNT) * min(max(iterations) - 1, 25) // 25
            self._update_model("tied", "ark:train-lda.ark", f"--mix-up={TIED_STATE_COUNT + growth}")
        (self.directory / "spliced.ark").unlink()

    def train_sat_model(self) -> None:
        self._run_shell("cp tied.mdl sat.mdl; cp train-lda.ark train-fmllr.ark")
        self._update_fmllr("sat", "train")
        for iterations in self._group_iterations(25):
            if iterations & TIED_ALIGNMENT_ITERATIONS:
                self._align_frames("sat", "ark,s,cs:train-fmllr.ark")
            if iterations & TRANSFORM_ITERATIONS:
                self._update_fmllr("sat", "train")
            self._update_model("sat", "ark:train-fmllr.ark")

    def train_mmi_model(self) -> None:
        """Generate the denominator lattices under a word unigram of the transcripts, and run boosted MMI."""
        write_text(self.directory / "unigram.arpa", format_arpa(estimate(self.word_lines, order=1)))
        self.build_graph(self.directory / "unigram.arpa", name="unigram")
        self._align_frames("sat", "ark,s,cs:train-fmllr.ark")
        self._run_shell(f"""
            gmm-latgen-faster --beam=10 --lattice-beam=6 --max-active=2000 --acoustic-scale={MMI_ACOUSTIC_SCALE} \
                sat.mdl unigram.fst ark:train-fmllr.ark ark:- |
                lattice-boost-ali --b={MMI_BOOST} --silence-phones={SPACE_PHONE} \
                    sat.mdl ark:- ark:train.ali ark:lattices
            cp sat.mdl mmi.mdl""")
        for _ in range(MMI_ITERATION_COUNT):
            self._run_shell(f"""
                gmm-rescore-lattice mmi.mdl ark:lattices ark,s,cs:train-fmllr.ark ark:- |
                    lattice-to-post --acoustic-scale={MMI_ACOUSTIC_SCALE} ark:- ark:- |
                    sum-post --merge=true --scale1=-1 --drop-frames=true \
                        ark:- 'ark,s,cs:ali-to-post ark:train.ali ark:- |' ark:- |
                    gmm-acc-stats2 mmi.mdl ark:train-fmllr.ark ark,s,cs:- num.acc den.acc
                gmm-est-gaussians-ebw --tau=400 mmi.mdl num.acc den.acc ebw.mdl
                gmm-est-weights-ebw ebw.mdl num.acc den.acc mmi.mdl""")

    def build_graph(self, arpa_path: Path, penalty: float = 0, name: str = "graph") -> None:
        """Compile the decoding graph HCLG of the n-grams in `arpa_path`, with `penalty` for each token."""
        model = LanguageModel.from_ngrams(read_arpa(arpa_path))
        words = [word for word in model.lexicon if self.phones.keys() >= set(split_symbols(word))]
        self._compile_lexicon(f"{name}-L", [*words, SPACE] if model.unit == "char" else words, penalty)
        self._run_shell(f"""
            gzip -cdf {shlex.quote(str(arpa_path))} |
                arpa2fst --disambig-symbol=#0 --read-symbol-table={name}-L.words - G.fst
            fsttablecompose {name}-L.fst G.fst | fstdeterminizestar --use-log=true | fstminimizeencoded |
                fstpushspecial | fstcomposecontext --read-disambig-syms=disambig.int ilabels |
                fstarcsort --sort_type=ilabel > CLG.fst
            make-h-transducer --disambig-syms-out=transition-disambig.int --transition-scale=1.0 \
                ilabels tied.tree tied.mdl > H.fst
            fsttablecompose H.fst CLG.fst | fstdeterminizestar --use-log=true | fstrmsymbols transition-disambig.int |
                fstrmepslocal | fstminimizeencoded | add-self-loops --self-loop-scale=0.1 --reorder=true tied.mdl |
                fstconvert --fst_type=const > {name}.fst
            rm G.fst CLG.fst""")

    def decode_lines(self, beams: Sequence[float], lm_scales: dict[str, float]) -> tuple[ErrorCounts, float]:
        """Return the errors and the CPU seconds of one pass for each of `beams`, without the time to load the graph.

        One pass uses the tied model. Otherwise the earlier passes estimate fMLLR, and the last uses MMI's model.
        """
        start_seconds = get_child_seconds()
        self._run_shell(f"{SPLICE} {self._get_frames('val')} ark:- | transform-feats lda.mat ark:- ark:val-lda.ark")
        self._run_shell("cp val-lda.ark val-fmllr.ark")
        models = ["tied", *["sat"] * (len(beams) - 2), "mmi"][: len(beams)]
        for pass_index, (model, beam) in enumerate(zip(models, beams, strict=True)):
            # The first estimate takes two iterations, since its Gaussian posteriors are those of unadapted frames.
            for _ in range({0: 0, 1: 2}.get(pass_index, 1)):
                self._update_fmllr("sat", "val")
            scale = lm_scales["mmi" if model == "mmi" else "tied"]
            transcripts = self._run_shell(f"""
                gmm-decode-faster --beam={beam} --max-active=7000 --acoustic-scale={1 / scale} \
                    {model}.mdl graph.fst ark:val-fmllr.ark ark,t:- ark:val.ali""")
        seconds = get_child_seconds() - start_seconds
        return self._count_errors(transcripts), seconds - len(beams) * self._graph_loading_seconds

    def tune_lm_scale(self, model: str) -> float:
        """Return the best of LM_SCALES on lattices of `model`, for the frames of the latest `decode_lines`."""
        utterances = self.utterances["val"][::TUNING_LINE_STRIDE]
        self._write_rows("tuning.ids", (utterance.id for utterance in utterances))
        self._run_shell(f"""
            subset-feats --include=tuning.ids ark:val-fmllr.ark ark:- |
                gmm-latgen-faster --beam=12 --lattice-beam=4 --max-active=7000 --acoustic-scale={1 / INITIAL_LM_SCALE} \
                {model}.mdl graph.fst ark:- ark:tuning.lattices""")
        best_paths = (
            self._run_shell(f"lattice-best-path --acoustic-scale={1 / scale} ark:tuning.lattices ark,t:-")
            for scale in LM_SCALES
        )
        return LM_SCALES[np.argmin([self._count_errors(paths, TUNING_LINE_STRIDE).wer for paths in best_paths])]

    @cached_property
    def _graph_loading_seconds(self) -> float:
        start_seconds = get_child_seconds()
        self._run_shell("gmm-decode-faster tied.mdl graph.fst ark:/dev/null ark:/dev/null || true")  # fails: no lines
        return get_child_seconds() - start_seconds

    def _write_tables(self) -> None:
        words = sorted({word for words in self.word_lines for word in words})
        word_ids = {word: str(word_id) for word_id, word in enumerate(words, 1)}
        rows = [" ".join([line.id, *map(word_ids.get, line.text.split())]) for line in self.utterances["train"]]
        self._write_rows("text", rows)
        self._write_rows("mono.text", rows[::MONOPHONE_LINE_STRIDE])
        self._write_rows("topology", format_topology(self.phones))
        self._write_rows("disambig.int", list_disambiguation_symbols(self.phones))
        self._write_rows("sets.int", [SPACE_PHONE, *self.phones.values()])
        self._write_rows("roots.int", (f"shared split {phone}" for phone in [SPACE_PHONE, *self.phones.values()]))
        for name, utterances in self.utterances.items():
            writers = groupby(utterances, lambda line: line.writer)
            self._write_rows(
                f"{name}.spk2utt", (" ".join([key, *(line.id for line in lines)]) for key, lines in writers)
            )
            self._write_rows(f"{name}.utt2spk", (f"{line.id} {line.writer}" for line in utterances))
        self._compile_lexicon("L", words, 0)

    def _train_monophones(self) -> None:
        dimension_count = next(self.archives["train"].iter_frames()).shape[1]
        initial_count = self._run_shell(f"""
            subset-feats --include=mono.text {self._get_frames("train")} ark:mono.ark
            gmm-init-mono --train-feats=ark:mono.ark topology {dimension_count} mono.mdl mono.tree
            compile-train-graphs --read-disambig-syms=disambig.int mono.tree mono.mdl L.fst ark:mono.text ark:graphs
            align-equal-compiled ark:graphs ark,s,cs:mono.ark ark:train.ali
            gmm-info mono.mdl""").split()[-1]
        self._update_model("mono", "ark:mono.ark", "--min-gaussian-occupancy=3")
        for iterations in self._group_iterations(40):
            if iterations & MONOPHONE_ALIGNMENT_ITERATIONS:
                self._align_frames("mono", "ark,s,cs:mono.ark", 6 if 1 in iterations else 10)
            gaussian_count = np.interp(max(iterations), (1, 31), (int(initial_count), MONOPHONE_GAUSSIAN_COUNT))
            self._update_model("mono", "ark:mono.ark", f"--mix-up={gaussian_count:.0f}")

    def _build_tree(self) -> None:
        """Estimate LDA, the decision tree and an initial tied model from the monophones' alignments of all lines."""
        self._run_shell(
            "compile-train-graphs --read-disambig-syms=disambig.int mono.tree mono.mdl L.fst ark:text ark:graphs"
        )
        self._align_frames("mono", self._get_frames("train"))
        self._run_shell(f"""
            {_weight_posteriors("mono", "train")} | acc-lda --rand-prune=4 mono.mdl ark:spliced.ark ark,s,cs:- lda.acc
            est-lda --dim=40 lda.mat lda.acc
            transform-feats lda.mat ark:spliced.ark ark:train-lda.ark
            acc-tree-stats --ci-phones={SPACE_PHONE} mono.mdl ark:train-lda.ark ark:train.ali tree.acc
            cluster-phones --pdf-class-list=1 tree.acc sets.int questions.int; cat sets.int >> questions.int
            compile-questions topology questions.int questions.qst
            build-tree --max-leaves={TIED_STATE_COUNT} tree.acc roots.int questions.qst topology tied.tree
            gmm-init-model tied.tree tree.acc topology tied.mdl
            convert-ali mono.mdl tied.mdl tied.tree ark:train.ali ark:tied.ali; mv tied.ali train.ali""")

    def _group_iterations(self, iteration_count: int) -> Iterator[set[int]]:
        """Yield, for each iteration that is run, the numbers of those of Kaldi's `iteration_count` that it replaces."""
        groups = np.array_split(np.arange(1, iteration_count), round((iteration_count - 1) * self.schedule))
        return (set(group.tolist()) for group in groups)

    def _align_frames(self, model: str, frames: str, beam: float = 10) -> None:
        self._run_shell(f"""
            gmm-align-compiled --transition-scale=1.0 --acoustic-scale=0.1 --self-loop-scale=0.1 \
                --beam={beam} --retry-beam={4 * beam} {model}.mdl ark:graphs {frames} ark:train.ali""")

    def _update_model(self, model: str, frames: str, options: str = "") -> None:
        self._run_shell(f"""
            gmm-acc-stats-ali {model}.mdl {frames} ark,s,cs:train.ali model.acc
            gmm-est {options} --power=0.25 {model}.mdl model.acc {model}.mdl""")

    def _update_fmllr(self, model: str, split: str) -> None:
        """Estimate a further transform of each writer's frames in `split`, and apply it."""
        self._run_shell(f"""
            {_weight_posteriors(model, split)} |
                gmm-est-fmllr --spk2utt=ark:{split}.spk2utt {model}.mdl ark,s,cs:{split}-fmllr.ark ark,s,cs:- ark:fmllr
            transform-feats --utt2spk=ark:{split}.utt2spk ark:fmllr ark:{split}-fmllr.ark ark:transformed.ark
            mv transformed.ark {split}-fmllr.ark""")

    def _compile_lexicon(self, name: str, words: Sequence[str], penalty: float) -> None:
        self._write_rows(f"{name}.words", format_word_table(words))
        self._write_rows(f"{name}.txt", format_lexicon(words, self.phones, penalty))
        self._run_shell(f"fstcompile {name}.txt | fstarcsort --sort_type=olabel > {name}.fst")

    def _count_errors(self, transcripts: str, stride: int = 1) -> ErrorCounts:
        """Score `transcripts`, whose rows are an id and word ids, against every `stride`th validation line."""
        words = [row.split(" ")[0] for row in (self.directory / "graph-L.words").read_text("utf-8").splitlines()]
        separator = "" if SPACE in words else " "
        texts = {
            line_id: " ".join(separator.join(words[int(word_id)] for word_id in word_ids).replace(SPACE, " ").split())
            for line_id, *word_ids in map(str.split, transcripts.splitlines())
        }
        lines = self.utterances["val"][::stride]
        return ErrorCounts.sum(count_errors(line.text, texts.get(line.id, "")) for line in lines)

    def _get_frames(self, split: str) -> str:
        return f"ark,s,cs:{shlex.quote(str(self.archives[split].path))}"

    def _write_rows(self, name: str, rows: Iterable[object]) -> None:
        write_text(self.directory / name, (f"{row}\n" for row in rows))

    def _run_shell(self, script: str) -> str:
        """Return the standard output of `script`. Kaldi's messages go to the file `log`."""
        with (self.directory / "log").open("a") as log:
            command = "bash", "-eo", "pipefail", "-c", script
            process = subprocess.run(command, cwd=self.directory, stdout=subprocess.PIPE, stderr=log, text=True)
        if process.returncode:
            sys.exit(f"Kaldi failed; see {log.name}. The commands were:{script}")
        return process.stdout


def _weight_posteriors(model: str, split: str) -> str:
    """Return the pipeline that prints the alignments of `split` as posteriors, without those of spaces."""
    return f"ali-to-post ark:{split}.ali ark:- | weight-silence-post 0.0 {SPACE_PHONE} {model}.mdl ark:- ark:-"
