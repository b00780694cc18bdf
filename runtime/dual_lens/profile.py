"""What a lens profile stores beside its network."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinsr.description import Description, Size, check_format, size_of
from twinsr.errors import TwinsrError, first_line
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.locating import Placement
from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.runtime.dual_lens.shot import Shot

PROFILE_KEY, PROFILE_FORMAT = "rig", 1


class Profile(NamedTuple):
    record: dict[str, Any]
    """As it is stored, in the provenance of the network's description."""
    camera: Camera
    placements: dict[tuple[Size, Size], Placement]
    """By the sizes of the wide and the tele frame. Profiles of the first release have none."""

    @classmethod
    def of(cls, description: Description) -> "Profile":
        try:
            record = description.provenance[PROFILE_KEY]
            check_format(record["format_version"], PROFILE_FORMAT, Path(description.name))
            camera = Camera.from_record(record["camera"])
            if camera.scale != description.scale:
                raise ValueError("camera of its scale")
            return cls(record, camera, _placements(record["placement"]) if "placement" in record else {})
        except (KeyError, TypeError, ValueError) as error:
            raise TwinsrError(
                f"{description.name} is not a lens profile (no {first_line(error)}): make one with --save-rig"
            ) from error


def new_record(options: Adaptation, pairs: int, findings: dict[str, Any], camera: Camera, shot: Shot) -> dict[str, Any]:
    return {
        "format_version": PROFILE_FORMAT,
        "recipe": options.recipe,
        "pairs": pairs,
        "rotations": options.recipe == "paper" and "ensemble" not in options.paper.without,
        **findings,
        "camera": camera.to_record(),
        "placement": {
            "wide": list(size_of(shot.wide)),
            "tele": list(size_of(shot.tele)),
            "to_tele": shot.placement.to_tele.tolist(),
            "magnification": shot.placement.magnification,
        },
    }


def _placements(stored: dict[str, Any]) -> dict[tuple[Size, Size], Placement]:
    placement = Placement(np.array(stored["to_tele"], float).reshape(3, 3), float(stored["magnification"]))
    is_invertible = np.isfinite(placement.to_tele).all() and abs(np.linalg.det(placement.to_tele)) > 1e-6
    if not (is_invertible and 1 < placement.magnification < 8):
        raise ValueError("usable placement")
    return {(Size(*stored["wide"]), Size(*stored["tele"])): placement}
