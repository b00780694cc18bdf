"""From the name of a model to its file."""

from pathlib import Path

from twinsr.errors import TwinsrError

SHIPPED = Path(__file__).parent / "shipped"
DEFAULT_MODEL = "camera-x2"

WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".pt")
ENGINE_SUFFIXES = (".engine", ".plan")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


def model_path(model: str | Path, shipped_suffix: str = ".onnx") -> Path:
    """The file itself, or a shipped model's file of the kind asked for."""
    if model in shipped_names():
        return SHIPPED / f"{model}{shipped_suffix}"
    path = Path(model).expanduser()
    if not path.is_file():
        raise TwinsrError(f"no model '{model}': name a model file, or one of {', '.join(shipped_names())}")
    if path.suffix.lower() not in (*WEIGHTS_SUFFIXES, ".onnx", *ENGINE_SUFFIXES):
        raise TwinsrError(f"{path} is not a model: name a .safetensors, .pth, .onnx or .engine file")
    return path


def fusion_path(scale: int) -> Path:
    """The graph of the network that fuses a tele frame."""
    return SHIPPED / f"fusion-x{scale}.onnx"


def is_weights(path: Path) -> bool:
    return path.suffix.lower() in WEIGHTS_SUFFIXES


def is_engine(path: Path) -> bool:
    return path.suffix.lower() in ENGINE_SUFFIXES


def weights_path(model: str | Path) -> Path:
    path = model_path(model, ".safetensors")
    if not is_weights(path):
        raise TwinsrError(f"{path} is already exported, and this needs weights: name the .safetensors or .pth file")
    return path


def shipped_int8(model: str | Path) -> Path | None:
    """A shipped model's graph as calibrated on its training scenes."""
    path = SHIPPED / f"{model}.int8.onnx"
    return path if model in shipped_names() and path.exists() else None
