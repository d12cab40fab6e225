"""The one way in which kernels are compiled, and where the machine code is kept."""

import math
import os
import stat
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

COUNT_LOGS = np.log2(np.arange(2**16).clip(1))
"""log2 of whole counts. Looking it up is several times faster than computing it."""

NO_LOGS = np.empty(0)
"""Passed instead of COUNT_LOGS where counts are weighted, and so not whole."""

_jit = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)
inlined = _jit(inline="always")


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use and cache: in NUMBA_CACHE_DIR, beside the code, in the user's cache, or under /tmp.

    Numba notices a change only in a kernel's own file. After editing a kernel that another file's kernels call,
    delete `__pycache__`.
    """
    try:
        return _jit(cache=True, **options)(function)
    except RuntimeError:
        numba.config.CACHE_DIR = str(_private_temporary_folder())
        return _jit(cache=True, **options)(function)


reassociating_kernel = partial(kernel, fastmath={"reassoc", "contract"})
"""For kernels whose sums may be reordered, so that they vectorise."""


def _private_temporary_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"lungops-numba-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    # The cache holds code, so a folder that someone else could have filled is never read.
    is_private = status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700
    return folder if is_private else Path(tempfile.mkdtemp(prefix="lungops-numba-"))


@inlined
def log_count(count: float, logs: np.ndarray) -> float:
    return logs[np.uintp(count)] if count < logs.size else math.log2(count)
