"""What this process may use."""

import ctypes
import math
import os
import sys
from functools import cache
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


@cache
def cpu_count() -> int:
    """The cores on offer: a container's quota, where it is below the host's count."""
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, int(os.environ.get("TRAPLINE_THREADS") or cpu_quota(_CGROUP) or cores))


def cpu_quota(cgroup: Path) -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            return math.ceil(int(quota) / int(period)) if quota.isdigit() else None
    return None


def has_cuda_device() -> bool:
    """Whether there is a GPU. The driver says so far sooner than a framework would."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and bool(count)
