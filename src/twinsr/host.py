"""The machine and process we run in: its processor, its peak memory and its allocator."""

import ctypes
import os
import platform
import re
import sys
from pathlib import Path

from twinsr.errors import TwinsrError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Stop glibc handing large blocks back to the kernel; the page faults can triple PyTorch's time on a CPU.

    It holds for the whole process, so only commands call it, never the library.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def peak_megabytes() -> float:
    """The most host memory this process has held."""
    if sys.platform == "linux":  # getrusage would count the parent's peak too
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else []
    return names[0] if names else platform.machine()


def usable_cores() -> int:
    """Fewer than the machine has, under taskset or in a container."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def gpu_index(device: str) -> int | None:
    """The GPU that 'cuda' or 'cuda:N' names; None for 'cpu' and 'auto'."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device):
        raise TwinsrError(f"'{device}' is not a device: use auto, cpu, cuda or cuda:N")
    return int(device[5:] or 0) if device.startswith("cuda") else None
