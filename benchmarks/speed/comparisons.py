"""Speed comparisons with hmmlearn, lmplz and kraken, of two threads with one, and of startup with minimal programs."""

import argparse
import gzip
import statistics
import sys
from functools import partial

import numpy as np
from measurement import CommandRunner, print_comparison, time_call
from PIL import Image
from scipy.ndimage import grey_closing
from skimage.measure import block_reduce
from skimage.morphology import closing
from skimage.transform import warp

import hmmhtr
from hmmhtr.features.foreground import _compute_block_maxima
from hmmhtr.hmm.forward_backward import run_forward_backward
from hmmhtr.hmm.graph import build_training_graph

STARTUP_REPEAT_COUNT = 15
EMPTY_TYPER_SCRIPT = "import typer; app = typer.Typer(); app.command()(lambda: None); app()"
KRAKEN_SCRIPT = """
import sys, time, torch
from kraken.configs import RecognitionInferenceConfig
from kraken.containers import BBoxLine, Segmentation
from kraken.tasks import RecognitionTaskModel
from PIL import Image
model = RecognitionTaskModel.load_model(sys.argv[1]).net
model.prepare_for_inference(RecognitionInferenceConfig(num_line_workers=0, num_threads=1, accelerator="cpu"))
torch.set_num_threads(1)
torch.set_grad_enabled(False)
def recognize_line(path):
    image = Image.open(path).convert("L")
    segmentation = Segmentation(
        type="bbox", imagename=path, text_direction="horizontal-lr", script_detection=False,
        lines=[BBoxLine(id="line", bbox=(0, 0, *image.size))],
    )
    return next(model.predict(im=image, segmentation=segmentation)).prediction
recognize_line(sys.argv[2])
start_time = time.process_time()
print(*map(recognize_line, sys.argv[2:]), sep="\\n")
print(time.process_time() - start_time)
"""


def compare_with_hmmlearn(_: CommandRunner, options: argparse.Namespace) -> None:
    """Time forward-backward from frames on the line of median length, without pruning and with the training beam."""
    recognizer = hmmhtr.load(options.model)
    optical_model = recognizer.optical_model
    lines = sorted(hmmhtr.read_corpus(options.val), key=lambda line: len(line.text))
    line = lines[len(lines) // 2]
    frames = recognizer.frames_of(line)
    peer_model = recognizer.to_hmmlearn(line.text)

    def compute_posteriors(beam: float) -> object:
        character_ids = optical_model.alphabet.encode_line(line.text.split())
        graph = build_training_graph(optical_model.topology, character_ids).graph
        return run_forward_backward(graph, optical_model.score_frames(frames), beam=beam)

    peer_seconds = min(time_call(lambda: peer_model.score_samples(frames.astype(float)))[1] for _ in range(3))
    for beam in np.inf, recognizer.settings.training_beam:
        hmmhtr_seconds = min(time_call(partial(compute_posteriors, beam))[1] for _ in range(3))
        task = f"forward-backward, {len(frames)} frames by {peer_model.n_components} states, beam {beam:g}"
        print_comparison(task, "hmmlearn", 1000 * peer_seconds, 1000 * hmmhtr_seconds, "ms")


def compare_with_lmplz(runner: CommandRunner, options: argparse.Namespace) -> None:
    open_file = gzip.open if options.text.suffix == ".gz" else open
    with open_file(options.text, "rb") as file:
        (runner.working_directory / "text.txt").write_bytes(file.read())
    peer_result = runner.run_command(
        "lmplz", "-o", 3, "-S", "500M", "--skip_symbols", "--text", "text.txt", "--arpa", "lmplz.arpa"
    )
    (runner.working_directory / "short.txt").write_text("a few words")
    runner.run_hmmhtr("lm", "short.txt", "-o", "short.arpa")  # compiles the kernels
    hmmhtr_result = runner.run_hmmhtr("lm", "text.txt", "--order", 3, "--vocabulary", 10**7, "-o", "hmmhtr.arpa")
    task = "an unpruned trigram, text to ARPA file"
    print_comparison(task, "lmplz", peer_result.cpu_seconds, hmmhtr_result.cpu_seconds, "s")


def compare_with_kraken(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Time recognition from images to text, excluding model loading."""
    kraken_python, kraken_model_path, hmmhtr_model_path, corpus_path = options.kraken
    corpus = hmmhtr.read_corpus(corpus_path)
    recognizer = hmmhtr.load(hmmhtr_model_path)
    peer_result = runner.run_command(
        kraken_python, "-c", KRAKEN_SCRIPT, kraken_model_path, *(line.image for line in corpus)
    )
    *peer_hypotheses, peer_seconds = peer_result.stdout.splitlines()
    peer_cer = hmmhtr.evaluate(corpus, dict(zip((line.id for line in corpus), peer_hypotheses, strict=True))).cer
    peer_milliseconds = 1000 * float(peer_seconds) / len(corpus)
    recognizer.recognize_all(corpus[:5])  # compiles the kernels and builds the search graph
    for name, system in ("--fast", recognizer.fast()), ("default", recognizer):
        readings, seconds = time_call(partial(system.recognize_all, corpus, words=False, jobs=1))
        task = f"a line from its image, {name}, CER {100 * hmmhtr.evaluate(corpus, readings).cer:.2f}"
        print_comparison(
            task, f"kraken, CER {100 * peer_cer:.2f}", peer_milliseconds, 1000 * seconds / len(corpus), "ms"
        )


def compare_thread_counts(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Time training and recognition on one thread and on two, and check that their outputs are identical."""
    line_ids = [line.id for line in hmmhtr.read_corpus(options.train)[:: options.every]]
    (runner.working_directory / "ids.txt").write_text("\n".join(line_ids), "utf-8")
    commands = {
        "training": ("train", options.train, "--train-split", "ids.txt"),
        "recognition": ("recognize", options.model, options.val),
    }
    for name, command in commands.items():
        output_paths = {thread_count: runner.working_directory / f"{name}{thread_count}" for thread_count in (1, 2)}
        serial, parallel = (
            runner.run_hmmhtr(*command, "--jobs", thread_count, "-o", path, clear_cache=True)
            for thread_count, path in output_paths.items()
        )
        is_identical = output_paths[1].read_bytes() == output_paths[2].read_bytes()
        task = f"{name} on two threads, {'identical' if is_identical else 'DIFFERENT'} output"
        print_comparison(task, "one thread", serial.wall_seconds, parallel.wall_seconds, "s")


def compare_startup_times(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Compare the median wall times of short commands with those of programs that only load the dependencies."""

    def compare_command(task: str, arguments: list[object], peer_name: str, peer_arguments: list[str]) -> None:
        peer_seconds, hmmhtr_seconds = [], []
        for _ in range(STARTUP_REPEAT_COUNT):
            peer_seconds.append(runner.run_command(sys.executable, "-c", *peer_arguments).wall_seconds)
            hmmhtr_seconds.append(runner.run_hmmhtr(*arguments).wall_seconds)
        print_comparison(task, peer_name, statistics.median(peer_seconds), statistics.median(hmmhtr_seconds), "s")

    recognize_arguments = ["recognize", options.model, hmmhtr.read_corpus(options.val)[0].image]
    compare_command("`--help`", ["--help"], "an empty typer program", [EMPTY_TYPER_SCRIPT, "--help"])
    compare_command("`recognize`, one line", recognize_arguments, "importing numba", ["import numba, scipy.ndimage"])


def compare_with_skimage(runner: CommandRunner, options: argparse.Namespace) -> None:
    """Time the steps for every line image that scikit-image offers and that hmmhtr does otherwise."""
    images = [np.asarray(Image.open(line.image).convert("F")) for line in hmmhtr.read_corpus(options.val)[:200]]
    shift = np.array([[1.0, 0, 1], [0, 1, 2], [0, 0, 1]])

    def crop_with_pillow(image: np.ndarray) -> object:
        return Image.fromarray(image).transform(image.shape[::-1], Image.Transform.AFFINE, shift[:2].ravel().tolist())

    steps = {
        "block maxima": (
            lambda image: block_reduce(image, 10, np.nanmax),
            lambda image: _compute_block_maxima(image, 10),
        ),
        "closing": (
            lambda image: closing(image[::10, ::10], np.ones((5, 5), bool)),
            lambda image: grey_closing(image[::10, ::10], 5),
        ),
        "cropping a line": (lambda image: warp(image, shift, order=0, clip=False), crop_with_pillow),
    }
    for name, functions in steps.items():
        seconds = []
        for function in functions:
            function(images[0])
            seconds.append(time_call(lambda function=function: list(map(function, images)))[1])
        print_comparison(name, "scikit-image", *(1000 * value / len(images) for value in seconds), "ms")
