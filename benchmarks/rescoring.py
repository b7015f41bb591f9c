"""The processor time of rescoring with a causal language model, against one padded batch for each line."""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import hmmhtr
from hmmhtr.data.paragraphs import find_paragraphs
from hmmhtr.decoding.nbest import NbestEntry
from hmmhtr.decoding.second_pass import rescore_nbest_lists
from hmmhtr.neural.loading import load_rescorer

PLAIN_TEXT_COUNT = 12


@torch.no_grad()
def score_in_plain_batches(name: str, paragraphs: list[list[list[NbestEntry]]], context_line_count: int) -> float:
    """Return the processor seconds for scoring each line's best texts, each after its own copy of the context."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    start_time = time.process_time()
    for nbest_lists in paragraphs:
        for index, entries in enumerate(nbest_lists):
            context = [previous[0].text for previous in nbest_lists[max(index - context_line_count, 0) : index]]
            texts = [tokenizer.eos_token + " ".join([*context, entry.text]) for entry in entries[:PLAIN_TEXT_COUNT]]
            batch = tokenizer(texts, padding=True, return_tensors="pt")
            model(**batch).logits[:, :-1].log_softmax(2).gather(2, batch.input_ids[:, 1:, None])
    return time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("val")
    parser.add_argument("--rescore", default="openai-community/gpt2")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth paragraph")
    options = parser.parse_args()

    torch.set_num_threads(1)
    recognizer, corpus = hmmhtr.load(options.model), hmmhtr.read_corpus(options.val)
    rescorer, paragraphs = load_rescorer(options.rescore), []
    assert rescorer
    for indices in find_paragraphs(corpus)[:: options.every]:
        readings = recognizer.recognize_all([corpus[index] for index in indices], words=False, nbest=30, jobs=1)
        nbest_lists = [[NbestEntry(*entry, []) for entry in reading.alternatives] for reading in readings]
        paragraphs.append(list(filter(None, nbest_lists)))
    line_count = sum(map(len, paragraphs))

    start_time = time.process_time()
    for nbest_lists in paragraphs:
        rescore_nbest_lists(recognizer, rescorer, nbest_lists)
    seconds = time.process_time() - start_time
    print(f"{line_count} lines. Prefix trees: {seconds / line_count:.3f} s a line")
    for context_line_count in 0, 1:
        plain_seconds = score_in_plain_batches(options.rescore, paragraphs, context_line_count)
        print(
            f"Plain batches with {context_line_count} previous lines: {plain_seconds / line_count:.3f} s a line, "
            f"{plain_seconds / seconds:.1f} times as long"
        )


if __name__ == "__main__":
    main()
