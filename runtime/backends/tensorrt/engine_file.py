"""An engine on disk: a plain TensorRT plan, and its description in NAME.engine.json beside it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twinsr.description import Description
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write


@dataclass(frozen=True)
class Engine:
    plan: bytes
    description: Description
    build: dict[str, Any]
    """The TensorRT and the GPU that it is tied to, and what its build measured."""


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def write_engine(engine: Engine, path: Path) -> None:
    record = {"description": json.loads(engine.description.to_json()), "build": engine.build}
    with atomic_write(sidecar(path)) as record_aside, atomic_write(path) as plan_aside:
        plan_aside.write_bytes(engine.plan)
        record_aside.write_text(json.dumps({**record, "sha256": hashlib.sha256(engine.plan).hexdigest()}, indent=1))


def read_engine(path: Path) -> Engine:
    try:
        plan, record = path.read_bytes(), json.loads(sidecar(path).read_bytes())
        description, build, digest = json.dumps(record["description"]), dict(record["build"]), record["sha256"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TwinsrError(
            f"cannot read {path} and its {sidecar(path).name} ({first_line(error)}): copy both, or build it again"
        ) from error
    if hashlib.sha256(plan).hexdigest() != digest:
        raise TwinsrError(f"{path} is cut short, or is not the engine its .json describes: build it again")
    return Engine(plan, Description.from_json(description, sidecar(path)), build)
