"""Telling the calibration formats apart, and handing each to its reader."""

from collections.abc import Callable
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.data_sets import read_kitti, read_middlebury
from twinsr.runtime.rigs.fields import Fields, read_fields
from twinsr.runtime.rigs.kalibr import chain_names, read_euroc, read_kalibr
from twinsr.runtime.rigs.opencv import OPENCV_NAMES, read_opencv
from twinsr.runtime.rigs.ros import read_ros, read_twinsr
from twinsr.runtime.rigs.stated import Stated
from twinsr.runtime.rigs.stereo_rig import StereoRig
from twinsr.runtime.rigs.zed import ZED_NAMES, read_zed

_FORMATS = "an OpenCV, ROS, Kalibr, EuRoC, ZED, KITTI, Middlebury or twinsr calibration"
_SUFFIXES = (".yml", ".yaml", ".json", ".xml", ".txt", ".conf")
_MOST_FILES = 100

_FILE_FOR_EACH_CAMERA = {"ROS": read_ros, "EuRoC": read_euroc}
_CAMERAS_NAMED = {"twinsr": read_twinsr, "Kalibr": read_kalibr}
_CAMERAS_IN_ORDER: dict[str, Callable[[Fields, Stated], list[StereoRig]]] = {
    "OpenCV": read_opencv,
    "ZED": read_zed,
    "KITTI": read_kitti,
    "Middlebury": read_middlebury,
}


def format_of(fields: Fields) -> str | None:
    marks = {
        "twinsr": fields.has("left") and fields.has("right"),
        "ROS": fields.has("projection_matrix", "P"),
        "Kalibr": bool(chain_names(fields)),
        "EuRoC": fields.has("T_BS") and fields.has("intrinsics"),
        "ZED": fields.has(*ZED_NAMES),
        "KITTI": fields.has("P_rect_00", "P_rect_02", "P0"),
        "Middlebury": fields.has("cam0"),
        "OpenCV": fields.has(*OPENCV_NAMES),
    }
    return next((name for name, marked in marks.items() if marked), None)


def read_rigs(records: list[Fields], stated: Stated) -> list[StereoRig]:
    """Every rig that the records describe. Only a file that has no size gives a rig without one."""
    names = " and ".join(record.source for record in records)
    kinds = {format_of(record) for record in records}
    if kinds <= {None}:
        raise TwinsrError(f"{names or 'an empty list'} is not a calibration: give {_FORMATS}")
    kind = kinds.pop()
    if kinds or len(records) > (2 if kind in (*_FILE_FOR_EACH_CAMERA, "OpenCV") else 1):
        raise TwinsrError(f"{names} are not one calibration: name the one or two files of this camera")
    if kind in _FILE_FOR_EACH_CAMERA:
        if len(records) == 1:
            raise TwinsrError(f"{names} describes one camera: give the left and the right file to --rig")
        return _FILE_FOR_EACH_CAMERA[kind](records[0], records[1], stated)
    if kind in _CAMERAS_NAMED:
        return _CAMERAS_NAMED[kind](records[0], stated)
    rigs = _CAMERAS_IN_ORDER[str(kind)](_merged(records, names), stated)
    return [rig.swapped() if stated.left_camera == "second" else rig for rig in rigs]


def _merged(records: list[Fields], names: str) -> Fields:
    """OpenCV's sample writes the intrinsics and the extrinsics apart."""
    for name in OPENCV_NAMES if len(records) > 1 else ():
        if all(record.has(name) for record in records):
            first, second = (record.numbers(name, counts=tuple(range(15))).tolist() for record in records)
            if first != second:
                raise TwinsrError(f"{names} give different values of {name}: name the files of one calibration")
    return Fields({key: value for record in records for key, value in record.values.items()}, names)


def calibrations_in(folder: Path) -> list[Fields]:
    """Calibrators leave pictures, reports and the calibrations of other sensors beside the cameras'."""
    paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES and path.is_file()]
    paths += [*folder.glob("cam*/sensor.yaml"), *folder.glob("mav0/cam*/sensor.yaml")]
    if len(paths) > _MOST_FILES:
        raise TwinsrError(f"{folder} holds over {_MOST_FILES} text files: name the calibration's own")
    records, unread = [], []
    for path in sorted(paths):
        try:
            records.append(read_fields(path))
        except TwinsrError as error:
            if path.suffix.lower() != ".txt":  # which may be a report, in no syntax at all
                raise
            unread.append(error)
    records = [record for record in records if format_of(record)]
    if not records:
        raise unread[0] if unread else TwinsrError(f"{folder} holds no calibration: give {_FORMATS}")
    # KITTI's laser and IMU files have an R and a T, as OpenCV's do.
    kitti = [record for record in records if format_of(record) == "KITTI"]
    # Kalibr's second step repeats the cameras' chain, with the IMU added.
    with_imu = [record for record in records if "imucam" in Path(record.source).name]
    repeated = {record.source.replace("-imucam", "") for record in with_imu} - {record.source for record in with_imu}
    return kitti or [record for record in records if record.source not in repeated]
