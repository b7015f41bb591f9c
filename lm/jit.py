"""The numba decorators for the language models' kernels, which allocate nothing, and for their inlined steps."""

from numba import njit

inlined = njit(nogil=True, forceinline=True, no_cfunc_wrapper=True, _nrt=False)
kernel = njit(nogil=True, cache=True, no_cfunc_wrapper=True, _nrt=False, error_model="numpy")
