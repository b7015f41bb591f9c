"""The numba decorators for kernels and their steps.

Kernels allocate nothing: their callers pass the arrays. That lets numba omit reference counting, which otherwise
dominates any loop that passes tuples of arrays between functions.
"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba import njit
from xxhash import xxh3_64

# Casts that mypy treats as plain numbers. An unsigned index needs no test for wraparound.
float32: Callable[[Any], Any] = np.float32
int32: Callable[[Any], Any] = np.int32
uint32: Callable[[Any], Any] = np.uint32

# Full fastmath would assume that no score is minus infinity.
_NJIT_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
_CONSTANT_TYPES = (int, float, str, tuple, np.generic, np.dtype, np.ndarray)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a step of a kernel, which is inlined into its callers."""
    return njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_NJIT_OPTIONS)(function)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a long or rarely run step, which is not force-inlined into its callers."""
    return njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_NJIT_OPTIONS)(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point from Python, which is cached on disk and runs without the interpreter lock."""
    # numba invalidates its cache only when this function's own file changes, so the name hashes the dependencies.
    function.__qualname__ += "_" + hash_dependencies(function.__module__)
    return njit(cache=True, no_cfunc_wrapper=True, **_NJIT_OPTIONS)(function)


@cache
def hash_dependencies(module_name: str) -> str:
    """Return a digest of the dependencies of the compiled code in `module_name`.

    These are its source and its constants, and recursively those of the modules of its package from which it imports.
    """
    module, package_name = sys.modules[module_name], module_name.partition(".")[0]
    digest = xxh3_64(Path(module.__file__ or "").read_bytes() + Path(__file__).read_bytes())
    for name, value in sorted(vars(module).items()):
        if name.startswith("__"):
            continue
        if isinstance(value, _CONSTANT_TYPES):
            digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        defining_module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if (
            isinstance(defining_module, str)
            and defining_module.partition(".")[0] == package_name
            and defining_module != module_name
        ):
            digest.update(hash_dependencies(defining_module).encode())
    return digest.hexdigest()[:8]
