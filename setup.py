"""The plain install's dependencies. They are chosen here because three depend on what the environment already has.

pip knows packages by name alone. Left to itself it would put the CPU `onnxruntime` over `onnxruntime-gpu`, and hide
JetPack's OpenCV, which has GStreamer, behind a wheel that has not. The rest of the project is in pyproject.toml.
"""

import os
import subprocess
import sys
from pathlib import Path

import setuptools

ALWAYS = [
    "av>=17",
    "imagecodecs>=2024.9",
    "onnx>=1.17",
    "pillow>=11.3",
    "pillow-heif>=1.8.1",
    "pyyaml>=6",
    "safetensors>=0.4",
    "tifffile>=2024.8",
    "tqdm>=4.66",
    "tyro>=1.0",
]
FOLDERS = {
    "twinsr": "src/twinsr",
    "twinsr.calibration": "calibration",
    "twinsr.export": "export",
    "twinsr.runtime": "runtime",
    "twinsr.train": "train",
}


def run_in_target(code: str) -> subprocess.CompletedProcess:
    """In the environment being installed to. pip hides its packages from a build with these two variables."""
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    return subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)


def installed(distribution: str) -> bool:
    return run_in_target(f"from importlib.metadata import version; version('{distribution}')").returncode == 0


def opencv_and_numpy() -> list[str]:
    """An OpenCV that is there is kept, and with it NumPy 1: JetPack's fails beside NumPy 2."""
    wheel = "opencv-python-headless>=4.8"
    found = run_in_target("import cv2, numpy; print(cv2.__version__, numpy.__version__)")
    if found.returncode == 0:
        opencv, numpy = (tuple(map(int, version.split(".")[:2])) for version in found.stdout.split()[-2:])
        usable, needs_numpy_1 = opencv >= (4, 8), numpy < (2, 0)
    else:  # missing, or already broken by NumPy 2, which going back mends
        message = found.stderr.strip().rpartition("\n")[2]  # the lines before it quote the code
        usable = needs_numpy_1 = "numpy" in message
    if not usable:
        return ["numpy>=1.26", wheel]
    numpy_range = "numpy>=1.26,<2" if needs_numpy_1 else "numpy>=1.26"
    return [numpy_range, wheel] if installed("opencv-python-headless") else [numpy_range]


def packages() -> list[str]:
    return sorted(
        {
            ".".join([name, *file.parent.relative_to(folder).parts])
            for name, folder in FOLDERS.items()
            for file in Path(folder).rglob("__init__.py")
        }
    )


if int(setuptools.__version__.split(".")[0]) < 69:
    # Ubuntu 22.04's pip lets the system's setuptools into the build, which would make an empty package named UNKNOWN.
    sys.exit(f"setuptools {setuptools.__version__} cannot build twinsr: run ./setup.sh, or pip install --upgrade pip")

setuptools.setup(
    packages=packages(),
    package_dir=FOLDERS,
    install_requires=ALWAYS + opencv_and_numpy() + ([] if installed("onnxruntime-gpu") else ["onnxruntime>=1.20"]),
)
