"""Surrogate models and what they say about a design space."""

from contextlib import AbstractContextManager
from typing import cast


def one_thread() -> AbstractContextManager[object]:
    """The matrices are small, so more threads only contend with the simulators and each other."""
    import scipy.linalg  # noqa: F401 - a limit reaches only the libraries that are loaded
    from threadpoolctl import threadpool_limits

    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping new pages
    # for each matrix, which took 40% of a fit on 500 rows.
    bytes(31 << 20)
    return cast(AbstractContextManager[object], threadpool_limits(1, user_api="blas"))
