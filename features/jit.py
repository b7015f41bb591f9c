"""The numba decorator for the front end's kernels."""

from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz", "reassoc", "arcp"})
