"""Rescoring with a causal language model, which is a tiny one in a local directory here."""

import json

import numpy as np
import pytest
from helpers import FAST_TRAINING_OPTIONS

import hmmhtr
from hmmhtr.execution.executor import Executor
from hmmhtr.neural.loading import load_rescorer

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.xdist_group("transformers")


def create_model(architecture="GPT2"):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = getattr(transformers, f"{architecture}Config")(
        vocab_size=129, max_position_embeddings=256, initializer_range=0.5, **sizes
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def score_sequence(model, tokens):
    scores = model(torch.tensor([tokens])).logits[0].log_softmax(1)
    return scores[range(len(tokens) - 1), tokens[1:]].sum().item()


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """Return the directory of a random GPT-2 whose token ids are the ASCII codes, with 128 as its start token."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    directory = tmp_path_factory.mktemp("lm") / "tiny"
    tokenizer = Tokenizer(models.BPE({chr(code): code for code in range(128)} | {"<s>": 128}, []))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>").save_pretrained(directory)
    create_model().save_pretrained(directory)
    return directory


@pytest.mark.parametrize("architecture", ["GPT2", "Llama"])
def test_a_prefix_tree_has_the_scores_of_separate_sequences(architecture):
    from hmmhtr.neural.prefix_tree import PrefixTreeScorer

    model, rng = create_model(architecture), np.random.default_rng(0)
    scorer, context = PrefixTreeScorer(model), [0]
    for _ in range(12):  # the context grows and shrinks, so the cache is both reused and truncated
        sequences = [context + rng.integers(3, size=rng.integers(6)).tolist() for _ in range(rng.integers(1, 8))]
        differences = scorer.score_sequences(sequences) - [score_sequence(model, tokens) for tokens in sequences]
        assert np.ptp(differences) < 1e-3
        context = sequences[0][: rng.integers(1, 20)]


def test_each_shared_prefix_is_computed_once():
    from hmmhtr.neural.prefix_tree import PrefixTreeScorer

    model, inputs = create_model(), []
    model.register_forward_pre_hook(lambda _, __, kwargs: inputs.append(kwargs["input_ids"].tolist()), with_kwargs=True)
    scorer = PrefixTreeScorer(model)
    scorer.score_sequences([[1, 2, 3, 4, 5], [1, 2, 3, 6, 7], [1, 2, 8, 9]])
    scorer.score_sequences([[1, 2, 8, 9, 10], [1, 2, 8, 9, 11]])
    assert inputs == [[[1, 2, 3, 4, 6, 8]], [[8, 9]]]


def test_a_model_that_is_not_causal_is_detected():
    from hmmhtr.neural.prefix_tree import supports_prefix_trees

    assert not supports_prefix_trees(create_model("Bert"))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["he said : \" no , it 's", 'not ( yet ) . "'], 'he said: "no, it\'s not (yet)."'),
        (["a well-", "known man -", "", "he"], "a wellknown man - he"),
        (['home," he said. "Why?" asked Tom'], 'home," he said. "Why?" asked Tom'),
        (['home , " he said . " Why ? " asked Tom'], 'home," he said. "Why?" asked Tom'),
    ],
)
def test_lines_are_joined_into_running_text(lines, expected):
    from hmmhtr.neural.lm_rescorer import join_lines

    assert join_lines(lines) == expected


def test_a_line_is_scored_between_its_neighbors_and_replaces_its_share(model_directory, recognizer):
    score_texts = load_rescorer(model_directory).create_line_scorer(recognizer)
    texts = ["a boat", "a goat", "<s>"]
    scores = score_texts(texts, np.array([0, 0.25, 1]), ["the old", "baker mends"], "in town")
    model = create_model()
    expected = [score_sequence(model, [128, *f"the old baker mends {text} in".encode()]) for text in texts]
    assert np.ptp(scores[2] - expected) < 1e-3
    assert scores[0] == pytest.approx([-recognizer.compute_lm_costs(text).sum() for text in texts])
    assert scores[1] == pytest.approx(0.75 * scores[0] + 0.25 * scores[2])

    long_scores = score_texts([f"{text} " * 50 for text in texts[:2]], np.array([0, 1]), [], "")
    assert long_scores[0] == pytest.approx(long_scores[1])  # the line exceeds the model's 256 positions


def test_run_tunes_the_weights_and_recognize_repeats_its_readings(
    model_directory, run_command, synthetic_directory, training, write_file, tmp_path
):
    data = write_file("data.tsv", "image\ttext\n" + "".join(f"{line.image}\t{line.text}\n" for line in training[::20]))
    options = "--set", "tune=rescore_weight,rescore_scale", "--rescore", model_directory
    run_command("run", synthetic_directory / "val.tsv", *FAST_TRAINING_OPTIONS, *options, "--val", data, "-o", "out")
    results = json.loads((tmp_path / "out/results.json").read_bytes())
    assert results["settings"]["rescore_weight"] < 0.5  # the model is random
    assert "rescored with tiny" in results["val"]["protocol"]["language_model"]
    assert "the training text of tiny is unknown" in results["val"]["protocol"]["extra_text"]
    stdout = run_command("recognize", "out/model.hmmhtr", data, "--rescore", model_directory).stdout
    assert stdout == (tmp_path / "out/readings/val.tsv").read_text("utf-8")


def test_threads_that_load_at_once_share_one_model(model_directory):
    from hmmhtr.neural.lm_rescorer import CausalRescorer

    rescorer = CausalRescorer(model_directory, "as unpickled on a worker")
    assert len({id(model) for model, _ in Executor(4).map(lambda _: rescorer._load_model(), range(4))}) == 1


def test_unusable_sources_are_refused(model_directory, tmp_path):
    create_model().save_pretrained(tmp_path / "no-tokenizer")
    for source, message in (tmp_path, "cannot be loaded"), (tmp_path / "no-tokenizer", "tokenizer"):
        with pytest.raises(hmmhtr.InputError, match=message):
            load_rescorer(source)
    with pytest.raises(hmmhtr.InputError, match=r"missing\.arpa does not exist"):
        load_rescorer("missing.arpa")
