from dataclasses import dataclass

import pytest

import hmmhtr

# These run every stage of the `strong` preset on a small corpus.
SMALL_TRAINING_SETTINGS = {
    "distorted_lines": 48,
    "gaussians": 2,
    "mmi_passes": 1,
    "final_passes": 1,
    "unit": "char",
    "tune": ["lm_scale"],
}


@dataclass
class CallCounter:
    call_count: int = 0


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def train_model(training, validation, tmp_path_factory):
    """Return a function that trains a small model and returns the bytes of its file."""

    def train_and_serialize(lines=training[:24], **options):
        path = tmp_path_factory.mktemp("model") / "model"
        hmmhtr.train(lines, validation=validation[:3], **SMALL_TRAINING_SETTINGS | options).save(path)
        return path.read_bytes()

    return train_and_serialize


@pytest.fixture(scope="session")
def reference_model_bytes(train_model):
    """Return the model file of an uninterrupted local training run."""
    return train_model()


@pytest.fixture
def install_spy(monkeypatch):
    """Return a function that wraps the function `name` of `target`, and returns a `CallCounter` of its calls.

    `before_call` receives the number of each call, starting at 1.
    """

    def wrap_function(target, name, before_call):
        counter, original_function = CallCounter(), getattr(target, name)

        def count_and_call(*arguments, **options):
            counter.call_count += 1
            before_call(counter.call_count)
            return original_function(*arguments, **options)

        monkeypatch.setattr(target, name, count_and_call)
        return counter

    return wrap_function
