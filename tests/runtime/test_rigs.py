import json

import cv2
import numpy as np
import pytest
from helpers import real_pair, refusal, save, shared, twinsr
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.images import read_rgb
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.rigs.calibration_files import Calibration
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.stereo_rig import StereoRig

POINTS = np.random.default_rng(0).uniform((-0.15, -0.1, 1), (0.15, 0.1, 1), (50, 3)) * np.linspace(2, 9, 50)[:, None]
MATRIX, DISTORTION = np.array([[100.0, 0, 47], [0, 101, 33], [0, 0, 1]]), np.array([-0.1, 0.02, 0, 0, 0])
TURN, SHIFT = cv2.Rodrigues(np.array([0.02, -0.01, 0.015]))[0], np.array([-0.12, 0.002, 0.001])
OPENCV = {"M1": MATRIX, "D1": DISTORTION, "M2": MATRIX, "D2": DISTORTION, "R": TURN, "T": SHIFT}
SIZE = Size(96, 64)


def raw_pixels(view, points):
    return cv2.projectPoints(points, np.zeros(3), np.zeros(3), view.matrix, view.distortion)[0].reshape(-1, 2)


def check_geometry(rig, turn, shift):
    """Points seen through the raw cameras land on equal rows, and their disparity gives back their distance."""
    left = rig.left.rectify_points(raw_pixels(rig.left, POINTS))
    right = rig.right.rectify_points(raw_pixels(rig.right, POINTS @ turn.T + shift))
    assert np.abs(left - right)[:, 1].max() < 0.002 * rig.left.projection[0, 0]
    left, right = ((pixels + 0.5) * 4 - 0.5 for pixels in (left, right))
    seen = np.column_stack([left, (left - right)[:, 0]])[None]
    found = cv2.perspectiveTransform(seen, rig.enlarged(4).disparity_to_depth)[0]
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), np.linalg.norm(POINTS, axis=1), rtol=0.02)


def opencv_file(path, values=OPENCV):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in values.items():
        storage.write(name, np.atleast_2d(value))
    storage.release()
    return path


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_files_in_each_syntax(suffix, tmp_path):
    check_geometry(Calibration(opencv_file(tmp_path / f"a.{suffix}")).rig_for(SIZE), TURN, SHIFT)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# our rig\n\n" + text.partition("---")[2] + "\n\n",
        lambda text: text.replace("M1", "cameraMatrix1").replace("M2", "K2").replace("D1", "distCoeffs1"),
        lambda text: text.replace("data: [", "data:[").replace("\n   ", "\n\t"),
    ],
)
def test_opencv_files_as_people_save_them(change, tmp_path):
    (tmp_path / "b.yaml").write_bytes(change(opencv_file(tmp_path / "a.yml").read_text()).encode())
    check_geometry(Calibration(tmp_path / "b.yaml").rig_for(SIZE), TURN, SHIFT)


def test_the_real_opencv_pair_of_files():
    folder = shared("data/formats/calib/opencv_baumer")
    storage = cv2.FileStorage(str(folder / "extrinsics.yml"), cv2.FILE_STORAGE_READ)
    check_geometry(
        Calibration(folder).rig_for(Size(696, 524)), storage.getNode("R").mat(), storage.getNode("T").mat().ravel()
    )


def test_ros_files_in_either_order():
    files = [shared(f"data/formats/calib/ros_ps4eye/{side}.yaml") for side in ("right", "left")]
    rig = Calibration(files).rig_for(Size(640, 400))
    assert (rig.left.matrix[0, 0], rig.baseline) == pytest.approx((414.872943, 34.083392 / 433.812194))
    check_geometry(rig, rig.right.rotation.T @ rig.left.rotation, rig.right.rotation.T @ (-rig.baseline, 0, 0))


@pytest.mark.parametrize(("mono", "numbers"), [(False, (2, 3)), (True, (0, 1))])
def test_kitti_raw_and_rectified_frames(mono, numbers):
    path = shared("data/formats/calib/kitti_calib_cam_to_cam.txt")
    lines = dict(line.split(":", 1) for line in path.read_text().splitlines() if line)
    (first, second), (near, far) = ([np.array(lines[f"{key}_0{n}"].split(), float) for n in numbers] for key in "RT")
    turn = second.reshape(3, 3) @ first.reshape(3, 3).T
    check_geometry(Calibration(path).rig_for(Size(1392, 512), mono), turn, far - turn @ near)
    rectified = Calibration(path).rig_for(Size(1242, 375), mono)
    assert rectified.left.is_rectified and rectified.baseline == pytest.approx(0.535, abs=0.005)


def test_middlebury():
    rig = Calibration(shared("data/formats/calib/middlebury_artroom1_calib.txt")).rig_for(Size(1920, 1080))
    check_geometry(rig, np.eye(3), np.array([-536.62, 0, 0]))


@pytest.mark.parametrize(
    "name", ["opencv_baumer", "ros_ps4eye", "kitti_calib_cam_to_cam.txt", "middlebury_artroom1_calib.txt"]
)
def test_a_rig_that_does_not_fit_the_frames_is_refused(name):
    with pytest.raises(TwinsrError, match="these are 1280x720"):
        Calibration(shared(f"data/formats/calib/{name}")).rig_for(Size(1280, 720))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"M1": MATRIX.T}, "transposed"),
        ({"T": -SHIFT}, "not to the right"),
        ({"D1": np.zeros(3)}, "D1 in .* numbers"),
        ({"T": SHIFT * np.nan}, "T in .* numbers"),
    ],
)
def test_impossible_calibrations_are_named(change, message, tmp_path):
    with pytest.raises(TwinsrError, match=message):
        Calibration(opencv_file(tmp_path / "a.yml", OPENCV | change))


@given(
    st.recursive(
        st.none() | st.floats() | st.text(max_size=8),
        lambda inner: st.lists(inner) | st.fixed_dictionaries({"data": inner}),
    )
)
def test_any_value_gives_finite_numbers_or_a_message(value):
    try:
        assert np.isfinite(Fields({"K": value}, "a file").numbers("k", counts=(1, 2, 3))).all()
    except TwinsrError as error:
        assert "k in a file" in str(error)


def test_the_runtime_rectifies_and_gives_the_outputs_matrices(tiny_onnx, tmp_path, capsys):
    rig = StereoRig.from_pose([(MATRIX, DISTORTION)] * 2, TURN, SHIFT, SIZE)
    rig.save(tmp_path / "rig.json")
    pair = real_pair(*SIZE)
    views = [save(tmp_path / f"{side}.png", view) for side, view in zip("LR", pair, strict=True)]
    twinsr("stereo", *views, "--rig", tmp_path / "rig.json", "--model", tiny_onnx, "-o", tmp_path / "out")
    expected = StereoUpscaler(tiny_onnx, rectified=True)(*rig.rectify(pair))
    np.testing.assert_array_equal(read_rgb(tmp_path / "out/R.png"), expected[1])
    written = Calibration(tmp_path / "out/cameras.json").rig_for(Size(192, 128))
    np.testing.assert_allclose(written.disparity_to_depth, rig.enlarged(2).disparity_to_depth)
    small = [save(tmp_path / f"small{side}.png", view[1:]) for side, view in zip("LR", pair, strict=True)]
    assert "for 96x64 frames" in refusal(
        capsys, "stereo", *small, "--rig", tmp_path / "rig.json", "-o", tmp_path / "no"
    )


def test_rectified_pictures_follow_rectified_points():
    rig = StereoRig.from_pose([(MATRIX, DISTORTION)] * 2, TURN, SHIFT, SIZE)
    spot = np.exp(-np.square(np.indices((64, 96)).T - (20, 70)).sum(-1).T / 4).astype(np.float32)
    moments = cv2.moments(rig.rectify([spot, spot])[1])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(centre, rig.right.rectify_points(np.array([[70, 20]]))[0], atol=0.05)


def test_chessboards_calibrate_to_a_fifth_of_a_pixel(tmp_path):
    twinsr(
        "calibrate",
        "rig",
        "--data",
        shared("data/formats/chessboard_opencv"),
        "--square",
        0.025,
        "-o",
        tmp_path / "r.json",
    )
    errors = json.loads((tmp_path / "r.json").read_text())["errors"]
    assert errors["board"] == "9x6" and errors["pairs"] >= 10 and errors["mean_vertical_px"] < 0.2
    assert Calibration(tmp_path / "r.json").rig_for(Size(640, 480)).baseline == pytest.approx(0.083, abs=0.003)


def test_pictures_with_no_chessboard_are_refused(pairs_folder, tmp_path, capsys):
    assert "shows in 0 pairs" in refusal(capsys, "calibrate", "rig", "--data", pairs_folder, "-o", tmp_path / "r.json")
