"""Importing ONNX Runtime, late and only where that is safe."""

import subprocess
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from twinsr.errors import TwinsrError

_CORES = Path("/sys/devices/system/cpu")
_TRIAL = "import onnxruntime; onnxruntime.SessionOptions()"


@cache
def onnx_runtime_problem() -> str | None:
    """Why ONNX Runtime cannot be used here, or None if it can.

    Up to version 1.23 it aborts the process where cores are switched off, as in a Jetson's low power modes. Nothing
    can catch that, so on such a machine another process tries it first.
    """
    if "onnxruntime" in sys.modules:
        return None
    if not find_spec("onnxruntime"):
        return "ONNX Runtime is not installed: pip install onnxruntime"
    if _cores_are_off() and subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True).returncode:
        return (
            "ONNX Runtime aborts while cores are switched off: use a power mode with all of them (sudo nvpmodel), "
            "or onnxruntime 1.24 or later"
        )
    return None


def load() -> ModuleType:
    if problem := onnx_runtime_problem():
        raise TwinsrError(problem)
    return import_module("onnxruntime")


def _cores_are_off() -> bool:
    try:
        return (_CORES / "online").read_text() != (_CORES / "present").read_text()
    except OSError:
        return False
