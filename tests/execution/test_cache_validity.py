"""No cache runs code, and none goes stale."""

import gc
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from helpers import render_page

from hmmhtr import Reading
from hmmhtr.execution.cache import get_cache_directory, load_or_compute_entry
from hmmhtr.execution.serialization import deserialize, serialize


class FileCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_in_the_cache_is_recomputed_and_never_executed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [load_or_compute_entry("key", lambda value=value: value) for value in (1, 2)] == [1, 1]
    (entry,) = (get_cache_directory() / "work").iterdir()
    entry.write_bytes(pickle.dumps(FileCreator(tmp_path / "marker")))
    assert load_or_compute_entry("key", lambda: 3) == 3
    assert not (tmp_path / "marker").exists()


def test_a_serialized_value_can_name_only_our_record_types():
    content = b"".join(serialize(Reading("a", "b")))
    original_name = b"hmmhtr.data.results"
    assert original_name in content
    modified = content.replace(original_name, b"subprocess".rjust(len(original_name), b"_"))
    with pytest.raises(ValueError, match="subprocess"):
        deserialize(np.frombuffer(modified, np.uint8).copy())


def test_the_keyword_index_follows_an_image_whose_size_and_time_are_unchanged(run_command, model_path, write_file):
    def write_image(text):
        path = write_file("scans/a.bmp", render_page([text])[0])
        os.utime(path, (0, 0))

    for word in "boat", "kettle":
        write_image(f"the old baker mends a {word}")
        assert f"{word}\ta\t" in run_command("search", model_path, "scans", "--query", word).stdout


def test_a_cached_kernel_is_recompiled_when_an_imported_constant_changes(write_file, tmp_path):
    source = (
        "from hmmhtr.common.jit import kernel\nfrom sample.limits import LIMIT\n@kernel\ndef get_limit(): return LIMIT"
    )
    write_file("sample/kernels.py", source)
    for limit in 1, 22:
        write_file("sample/limits.py", f"LIMIT = {limit}")
        code = "from sample.kernels import get_limit; print(get_limit())"
        assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == f"{limit}\n"


def test_kernel_cache_keys_are_equal_in_every_process(tmp_path):
    code = (
        "import sys, hmmhtr.api, hmmhtr.estimation.mmi; from hmmhtr.common.jit import hash_dependencies, kernel\n"
        "print([hash_dependencies(name) for name, module in sorted(sys.modules.items())"
        " if name.startswith('hmmhtr') and vars(module).get('kernel') is kernel])"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) for _ in range(2))
    assert first == second != b"[]\n"


def test_serialization_frees_its_arrays_without_a_garbage_collection(request):
    gc.disable()
    request.addfinalizer(gc.enable)
    array = np.zeros(100)
    content = np.frombuffer(b"".join(serialize([array])), np.uint8).copy()
    assert (deserialize(content)[0] == array).all()
    references = weakref.ref(array), weakref.ref(content)
    del array, content
    assert [reference() for reference in references] == [None, None]
