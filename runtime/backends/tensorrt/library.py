"""Finding TensorRT, or its sibling TensorRT-RTX, and listening to it."""

import importlib
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from twinsr.errors import TwinsrError, first_line

_MODULES = ("tensorrt", "tensorrt_rtx")
_OLDEST = (10, 3)
_HOW_TO_GET = (
    "on a Jetson it comes with JetPack 6.1 or later (make the venv with --system-site-packages); on a PC, "
    "pip install tensorrt; to check that a model builds with no GPU, pip install '.[rtx]'"
)


def installed() -> bool:
    return any(map(find_spec, _MODULES))


def load(gpu_present: bool = True) -> ModuleType:
    """Standard TensorRT where there is a GPU. Only TensorRT-RTX builds without one."""
    name = next(filter(find_spec, _MODULES if gpu_present else _MODULES[::-1]), None)
    if name is None:
        raise TwinsrError(f"TensorRT is not installed: {_HOW_TO_GET}")
    try:
        trt = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise TwinsrError(f"{name} does not import ({first_line(error)}): {_HOW_TO_GET}") from error
    if not is_rtx(trt) and tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST:
        raise TwinsrError(f"TensorRT {trt.__version__} is older than 10.3: {_HOW_TO_GET}")
    return trt


def is_rtx(trt: ModuleType) -> bool:
    return trt.__name__ == "tensorrt_rtx"


def version(trt: ModuleType) -> str:
    return f"{'TensorRT-RTX' if is_rtx(trt) else 'TensorRT'} {trt.__version__}"


@cache
def logger(trt: ModuleType) -> Any:
    """The process's one logger: TensorRT keeps the first it is given, so it must outlive every engine."""

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.transcript: list[str] | None = None
            """Every message, while a build wants them."""
            self.error = ""

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                self.error = self.error or message
            if self.transcript is not None:
                self.transcript.append(message)

        def take_error(self) -> str:
            """The first error since the last call."""
            error, self.error = self.error, ""
            return " ".join(error.split())[:300] or "it gave no reason"

    return Logger()
