import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

import hmmhtr
from hmmhtr import cli
from hmmhtr.demo.corpus import SplitSpecification, generate_corpus
from hmmhtr.execution.executor import Executor

_HYPOTHESIS_OPTIONS = {"deadline": None, "database": None, "suppress_health_check": list(hypothesis.HealthCheck)}
hypothesis.settings.register_profile("quick", max_examples=40, derandomize=True, **_HYPOTHESIS_OPTIONS)
hypothesis.settings.register_profile("fuzz", max_examples=3000, **_HYPOTHESIS_OPTIONS)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all tests that need the demo, so that it runs once."""
    for item in items:
        if "demo" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("demo"))


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def synthetic_directory(tmp_path_factory):
    """Return a directory with train.tsv and val.tsv: synthetic cursive by disjoint writers."""
    directory, used_texts = tmp_path_factory.mktemp("synthetic"), set()
    for split in SplitSpecification("train", range(12), 180), SplitSpecification("val", range(12, 16), 24):
        generate_corpus(directory, split, Executor(), used_texts)
    return directory


@pytest.fixture(scope="session")
def training(synthetic_directory):
    return hmmhtr.read_corpus(synthetic_directory / "train.tsv")


@pytest.fixture(scope="session")
def validation(synthetic_directory):
    return hmmhtr.read_corpus(synthetic_directory / "val.tsv")


@pytest.fixture(scope="session")
def recognizer(training, validation):
    return hmmhtr.train(training, validation=validation, unit="word", distorted_lines=0)


@pytest.fixture(scope="session")
def model_path(recognizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.hmmhtr"
    recognizer.save(path)
    return path


class DemoResult(NamedTuple):
    directory: Path
    stdout: str


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    return DemoResult(
        directory / "demo-output",
        subprocess.check_output([sys.executable, "-m", "hmmhtr", "demo"], cwd=directory, text=True),
    )


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real corpora are not available")
    return directory


class CommandResult(NamedTuple):
    stdout: str
    stderr: str
    failed: bool


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Return a function that runs `hmmhtr` in `tmp_path`. An uncaught exception propagates."""
    monkeypatch.chdir(tmp_path)

    def run_main(*arguments, expect_error=False):
        monkeypatch.setattr(sys, "argv", ["hmmhtr", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        stdout, stderr = capsys.readouterr()
        code = exit_info.value.code
        result = CommandResult(stdout, stderr + (code if isinstance(code, str) else ""), bool(code))
        assert result.failed == expect_error, result.stderr
        return result

    return run_main


@pytest.fixture
def write_file(tmp_path):
    """Return a function that saves text, bytes or an image below `tmp_path`."""

    def save_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if hasattr(content, "save"):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_content


@pytest.fixture
def evaluate_files(run_command):
    """Return a function that gives the figures of `hmmhtr evaluate --json`."""
    return lambda *arguments: json.loads(run_command("evaluate", *arguments, "--json").stdout)
