"""Which of two cameras is the left one, by what they are called."""

import re

from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.stated import Stated

STATE_SIDES = "--left-camera {} (in Python, Calibration(rig, left_camera=...))"
_SIDES = {("left", "right"), ("l", "r"), ("infra1", "infra2"), ("fisheye1", "fisheye2")}
_NUMBERED = {("cam0", "cam1")}
_WORD = re.compile(r"(?:infra|fisheye|cam)\d|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def second_is_left(first: Fields, second: Fields, stated: Stated, numbered: bool = False) -> bool | None:
    """None if nothing says. With `numbered`, cam0 is taken for the left one where no name gives a side."""
    if stated.left_camera:
        return stated.left_camera == "second"
    names = list(zip(_names(first), _names(second), strict=True))
    verdicts = {_reversed(*pair, _SIDES) for pair in names} - {None}
    if len(verdicts) > 1:
        raise TwinsrError(
            f"the names of {first.source} and {second.source} disagree with those inside them on which is the left "
            f"camera: swap them, or give {STATE_SIDES.format('first or second')}"
        )
    if numbered and not verdicts:
        verdicts = {_reversed(*pair, _NUMBERED) for pair in names} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None


def _names(camera: Fields) -> list[str]:
    return [camera.source, camera.section("header").text("frame_id"), *map(camera.text, ("camera_name", "rostopic"))]


def _reversed(first: str, second: str, spellings: set[tuple[str, str]]) -> bool | None:
    """By the last side in which two names differ: front_left/right is a right camera."""
    words = ([word.lower() for word in reversed(_WORD.findall(name))] for name in (first, second))
    for pair in zip(*words, strict=False):
        if pair in spellings or pair[::-1] in spellings:
            return pair not in spellings
    return None
