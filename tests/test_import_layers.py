"""The layer table and the import rules of docs/architecture.md. Relative, lazy and local imports all count."""

import ast
import graphlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "features lm textbook errors",
    "common",
    "hmm data execution",
    "search estimation formats evaluation",
    "corpus settings",
    "decoding",
    "recognition posteriors",
    "training spotting teaching export",
    "experiments",
    "report neural",
    "api",
    "demo",
    "cli",
    "__main__",
]
LAYER_INDICES = {package: index for index, layer in enumerate(LAYERS) for package in layer.split()}
FORBIDDEN_IMPORTS = {
    "hmm search estimation features lm": "common.files execution data formats settings",
    "search decoding": "features corpus hmm.gmm",
}
LIBRARY_IMPORTERS = {
    "torch": "neural",
    "transformers": "neural",
    "distributed": "execution.dask_backend",
    "dask": "execution.dask_backend",
    "kenlm": "decoding.rescoring",
    "hmmlearn": "teaching.hmmlearn_export",
    "typer": "cli",
    "jinja2": "report",
    "matplotlib": "report",
    "hmmhtr.neural": "cli api neural",
    "hmmhtr.api": "cli demo",
}


def list_modules():
    paths = [path for directory in ("hmmhtr", "lm", "features") for path in (ROOT / directory).rglob("*.py")]
    names = {path: ".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths}
    return {
        "hmmhtr." + name.removeprefix("hmmhtr."): path for path, name in names.items() if "lessons" not in path.parts
    }


MODULES = list_modules()


def parse_imports(module_name, source):
    """Return the absolute names of the modules that `source` imports."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module_name.rpartition(".")[0])
            for member in (f"{base}.{alias.name}" for alias in node.names if alias.name != "__version__"):
                names.add(member if {member, f"{member}.__init__"} & MODULES.keys() else base)
    return names


IMPORTS = {name: parse_imports(name, path.read_bytes()) for name, path in MODULES.items() if name != "hmmhtr.__init__"}
EDGES = [(importer, imported) for importer, names in IMPORTS.items() for imported in names]


def is_inside(name, packages, prefix="hmmhtr."):
    return any(f"{name}.".startswith(f"{prefix}{package}.") for package in packages.split())


def test_every_form_of_import_is_resolved():
    source = "from . import trie\nlazy from ..hmm.gmm import Mixtures\ndef load():\n    import torch"
    assert parse_imports("hmmhtr.lm.arpa", source) == {"hmmhtr.lm.trie", "hmmhtr.hmm.gmm", "torch"}


def test_imports_point_down_the_layers():
    assert not [edge for edge in EDGES if edge[1] == "hmmhtr"]
    internal = [(*edge, *(name.split(".")[1] for name in edge)) for edge in EDGES if edge[1].startswith("hmmhtr.")]
    assert len(internal) > 500
    assert not [
        (importer, imported)
        for importer, imported, source, target in internal
        if source != target and LAYER_INDICES[target] >= LAYER_INDICES[source]
    ]


def test_modules_have_no_import_cycle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) >= IMPORTS.keys()  # a cycle raises CycleError


@pytest.mark.parametrize(("packages", "forbidden"), FORBIDDEN_IMPORTS.items())
def test_algorithms_import_no_infrastructure(packages, forbidden):
    assert not [edge for edge in EDGES if is_inside(edge[0], packages) and is_inside(edge[1], forbidden)]


@pytest.mark.parametrize(("library", "importers"), LIBRARY_IMPORTERS.items())
def test_each_optional_library_has_one_importer(library, importers):
    assert not [edge for edge in EDGES if is_inside(edge[1], library, "") and not is_inside(edge[0], importers)]


def test_the_root_package_has_at_most_seven_modules():
    assert len(list((ROOT / "hmmhtr").glob("*.py"))) <= 7


def test_kernels_below_the_jit_module_use_no_imported_global():
    """numba's cache tracks only a kernel's own file, and `features/` and `lm/` cannot import `common.jit`."""
    kernel_count = 0
    for name in filter(lambda name: is_inside(name, "features lm"), MODULES):
        tree = ast.parse(MODULES[name].read_bytes())
        relative_imports = (node for node in tree.body if isinstance(node, ast.ImportFrom) and node.level)
        imported_names = {alias.asname or alias.name for node in relative_imports for alias in node.names}
        for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
            if {"compiled", "kernel", "inlined"}.intersection(map(ast.unparse, function.decorator_list)):
                kernel_count += 1
                nodes = (node for statement in function.body for node in ast.walk(statement))
                assert not imported_names & {node.id for node in nodes if isinstance(node, ast.Name)}, function.name
    assert kernel_count > 15


def run_python(code, directory):
    return subprocess.run([sys.executable, "-c", code], cwd=directory, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("modules", "unexpected"),
    [
        (["hmmhtr.cli.app"], {"numpy", "numba"}),
        (["hmmhtr.api"], {"distributed", "matplotlib", "hmmhtr.estimation.mmi"}),
        ([name for name in MODULES if is_inside(name, "data formats evaluation")], {"numba"}),
    ],
)
def test_slow_imports_are_deferred(modules, unexpected, tmp_path):
    loaded = run_python(f"import sys, {', '.join(modules)}; print(*sys.modules)", tmp_path).stdout.split()
    assert modules[0] in loaded
    assert not unexpected.intersection(loaded)


def test_importing_changes_no_global_state(tmp_path):
    code = """
import logging, os, warnings, numba, scipy.ndimage, scipy.special, skimage.filters
from PIL import Image
def get_state():
    return list(warnings.filters), dict(os.environ), Image.MAX_IMAGE_PIXELS, list(logging.root.handlers)
before = get_state()
import hmmhtr.api, hmmhtr.cli.app, hmmhtr.corpus.reader
print(get_state() == before)
"""
    assert run_python(code, tmp_path).stdout == "True\n"


def test_help_works_on_every_module_without_the_extras(tmp_path):
    """The modules that subclass an optional library's types cannot be imported without it."""
    names = (name.removesuffix(".__init__") for name in MODULES)
    modules = [
        name for name in names if not name.startswith(("hmmhtr.__main__", "hmmhtr.neural.", "hmmhtr.teaching.hmmlearn"))
    ]
    code = f"""
import importlib, pydoc, sys
class ExtrasBlocker:
    def find_spec(self, name, *_):
        if name in "torch transformers distributed dask hmmlearn kenlm pyarrow".split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, ExtrasBlocker())
for name in {modules}:
    try:
        pydoc.render_doc(importlib.import_module(name))
    except ImportError:
        print(name)
"""
    result = run_python(code, tmp_path)
    assert (result.stderr, result.stdout) == ("", "")


def test_lm_is_not_a_top_level_package_once_installed(tmp_path):
    assert "No module named 'lm'" in run_python("import hmmhtr.lm; import lm", tmp_path).stderr
