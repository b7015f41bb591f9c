"""The frames that Kaldi and hmmhtr both train on and decode, as Kaldi archives with a table of transcripts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import kaldiio
import numpy as np

import hmmhtr
from hmmhtr.execution.executor import Executor
from hmmhtr.recognition.line_groups import partition_usable_lines
from hmmhtr.recognition.preprocessing import preprocess_lines


class Utterance(NamedTuple):
    id: str  # starts with `writer`, so that Kaldi's sorted tables keep a writer's lines together
    writer: str  # or the page, if the corpus names no writers
    text: str


class FrameArchive(NamedTuple):
    path: Path  # of the `.ark` file

    def write_corpus(self, corpus: hmmhtr.Corpus, recognizer: hmmhtr.Recognizer) -> None:
        """Write the frames that the front end of `recognizer` computes for the usable lines of `corpus`."""
        corpus = corpus.select_transcribed(recognizer.settings)
        lines = preprocess_lines([line for line in corpus if line.text], recognizer.settings, Executor())
        utterances = []
        with kaldiio.WriteHelper(f"ark:{self.path}") as writer:
            for group_index, group in enumerate(partition_usable_lines(lines)):
                for index in group:
                    utterances.append(
                        Utterance(f"{group_index:05}-{index:07}", f"{group_index:05}", lines[index].line.text)
                    )
                    writer[utterances[-1].id] = recognizer.compute_frames(lines[index])
        self.table_path.write_text(json.dumps(utterances))

    @property
    def table_path(self) -> Path:
        return self.path.with_suffix(".json")

    def read_utterances(self) -> list[Utterance]:
        return list(map(Utterance._make, json.loads(self.table_path.read_text())))

    def iter_frames(self) -> Iterator[np.ndarray]:
        return (frames for _, frames in kaldiio.load_ark(str(self.path)))
