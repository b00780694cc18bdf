"""The command-line options that name a calibration."""

from dataclasses import dataclass
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.calibration_files import Calibration
from twinsr.runtime.rigs.stated import LeftCamera, Lens


@dataclass(frozen=True)
class RigOptions:
    rig: tuple[Path, ...] = ()
    """A calibration: one file, two, or their folder. The results are then rectified."""
    lens: Lens | None = None
    """The calibration's lens model, where it does not say."""
    left_camera: LeftCamera | None = None
    """Which of the calibration's two cameras is the left one, where it does not say."""
    rig_size: str | None = None
    """WIDTHxHEIGHT that was calibrated, where the file gives no size or several."""

    def calibration(self) -> Calibration | None:
        if self.rig:
            return Calibration(self.rig, lens=self.lens, left_camera=self.left_camera, size=self.rig_size)
        if self != NO_RIG:
            raise TwinsrError("--lens, --left-camera and --rig-size describe a calibration: give it with --rig")
        return None


NO_RIG = RigOptions()
