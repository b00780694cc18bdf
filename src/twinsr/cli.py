"""The `twinsr` command. Only the subcommand that is asked for gets imported."""

import importlib
import sys
from types import ModuleType

from twinsr.console import command_line, command_list, named, subcommand
from twinsr.errors import TwinsrError, first_line

COMMANDS = {
    "demo": ("twinsr.commands.demo", "upscale a real pair, and compare it with bicubic"),
    "stereo": ("twinsr.commands.stereo", "upscale stereo pictures, folders, video or a camera"),
    "dual-lens": ("twinsr.commands.dual_lens", "learn a wide + tele camera, and upscale the wide frame"),
    "ros": ("twinsr.commands.ros", "run a ROS 2 node that upscales a stereo camera"),
    "eval": ("twinsr.commands.evaluate", "compare models and other methods on a data set"),
    "bench": ("twinsr.commands.bench", "measure latency and memory, or profile each layer"),
    "models": ("twinsr.commands.models", "list the shipped models, or describe one"),
    "doctor": ("twinsr.commands.doctor", "check this machine: versions, build, parity and latency"),
    "train": ("twinsr.train.run", "train a network (train/run.py)"),
    "average": ("twinsr.train.average", "average the weights of several checkpoints"),
    "to-onnx": ("twinsr.export.to_onnx", "export a model to ONNX (export/to_onnx.py)"),
    "to-trt": ("twinsr.export.to_trt", "build a TensorRT engine (export/to_trt.py)"),
    "calibrate": ("twinsr.calibration.run", "calibrate a model for INT8, or a stereo camera (calibration/run.py)"),
}


def main(arguments: list[str] | None = None) -> None:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    with command_line(), named("twinsr"):
        if name in ("-h", "--help"):
            print(command_list({command: summary for command, (_, summary) in COMMANDS.items()}))
        elif name == "--version":
            print("twinsr", importlib.import_module("importlib.metadata").version("twinsr"))
        elif name in COMMANDS:
            with subcommand(name):
                _load(COMMANDS[name][0]).main(rest)
        else:
            raise TwinsrError(f"no command '{name}': choose from {', '.join(COMMANDS)}")


def _load(command: str) -> ModuleType:
    try:
        return importlib.import_module(command)
    except ImportError as error:
        raise TwinsrError(
            f"a library is missing or broken ({first_line(error)}): in the twinsr checkout, run ./setup.sh or "
            "pip install . again"
        ) from error
