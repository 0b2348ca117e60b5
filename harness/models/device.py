"""Where a local model runs."""

import os
import platform
import sys
from functools import cache

import psutil


@cache
def best_device() -> str:
    """cuda, mps or cpu. Only a machine that may have a GPU pays for importing torch."""
    import ctranslate2

    apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    if not (apple_silicon or ctranslate2.get_cuda_device_count()):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def cores() -> int:
    """The physical cores that this process may use, or OMP_NUM_THREADS."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    physical = psutil.cpu_count(logical=False) or 1
    return min(physical, len(os.sched_getaffinity(0))) if sys.platform == "linux" else physical
