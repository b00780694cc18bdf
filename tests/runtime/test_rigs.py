import json
import logging
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from helpers import real_pair, refusal, save, shared, twinsr
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.images import read_rgb
from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.rigs.calibration_files import Calibration
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.options import RigOptions
from twinsr.runtime.rigs.stereo_rig import Optics, StereoRig

POINTS = np.random.default_rng(0).uniform((-0.15, -0.1, 1), (0.15, 0.1, 1), (50, 3)) * np.linspace(2, 9, 50)[:, None]
MATRIX, DISTORTION = np.array([[100.0, 0, 47], [0, 101, 33], [0, 0, 1]]), np.array([-0.1, 0.02, 0, 0, 0])
TURN, SHIFT = cv2.Rodrigues(np.array([0.02, -0.01, 0.015]))[0], np.array([-0.12, 0.002, 0.001])
OPENCV = {"M1": MATRIX, "D1": DISTORTION, "M2": MATRIX, "D2": DISTORTION, "R": TURN, "T": SHIFT}
SIZE = Size(96, 64)
FISHEYE = np.array([0.02, 0.003, -0.005, 0.001])
CALIBRATIONS = "data/formats/calib"


def raw_pixels(view, points):
    project = cv2.fisheye.projectPoints if view.fisheye else cv2.projectPoints
    return project(points[None], np.zeros(3), np.zeros(3), view.matrix, view.distortion)[0].reshape(-1, 2)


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
        lambda text: text.partition("\nT:")[0] + f"\nT: !!opencv-nd-matrix\n  sizes: [ 3 ]\n  data: {SHIFT.tolist()}",
        lambda text: "\n" * 100_000 + text,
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
    "name",
    [
        "opencv_baumer",
        "ros_ps4eye",
        "kitti_calib_cam_to_cam.txt",
        "middlebury_artroom1_calib.txt",
        "camchain-imucam.yaml",
    ],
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


def test_the_runtime_rectifies_and_gives_the_outputs_matrices(tmp_path, capsys):
    rig = StereoRig.from_pose([(MATRIX, DISTORTION)] * 2, TURN, SHIFT, SIZE)
    rig.save(tmp_path / "rig.json")
    pair = real_pair(*SIZE)
    views = [save(tmp_path / f"{side}.png", view) for side, view in zip("LR", pair, strict=True)]
    twinsr("stereo", *views, "--rig", tmp_path / "rig.json", "-o", tmp_path / "out")
    output = read_rgb(tmp_path / "out/R.png")
    np.testing.assert_array_equal(output, StereoUpscaler(rig=rig)(*pair)[1])
    assert psnr(cv2.resize(output, SIZE, interpolation=cv2.INTER_AREA), rig.rectify(pair)[1]) > 30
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
    assert errors["lens"] == "pinhole"
    assert errors["board"] == "9x6" and errors["pairs"] >= 10 and errors["mean_vertical_px"] < 0.2
    assert Calibration(tmp_path / "r.json").rig_for(Size(640, 480)).baseline == pytest.approx(0.083, abs=0.003)


def test_pictures_with_no_chessboard_are_refused(pairs_folder, tmp_path, capsys):
    assert "shows in 0 pairs" in refusal(capsys, "calibrate", "rig", "--data", pairs_folder, "-o", tmp_path / "r.json")


def fisheye_picture(turn, shift, matrix, distortion):
    """A 7x5 board with squares of 0.1, at this pose before a 400x300 fisheye."""
    pixels = np.dstack(np.meshgrid(np.arange(400.0), np.arange(300.0)))
    offsets = (pixels - matrix[:2, 2]) / matrix[0, 0]
    radius, angles = np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-9, np.linspace(0, 2, 500)
    angle = np.interp(radius, angles * np.polyval([*distortion[::-1], 1], angles**2), angles)
    rays = np.dstack([offsets / radius * np.sin(angle), np.cos(angle)])
    places = rays @ np.linalg.inv(np.column_stack([turn[:, :2], shift])).T
    squares = np.where(places[..., 2:] > 0, places[..., :2] / places[..., 2:], 9) / 0.1 + (4, 3)
    board = np.kron(np.indices((6, 8)).sum(0) % 2, np.full((12, 12), 255)).astype(np.uint8)
    board = cv2.GaussianBlur(np.pad(board, 12, constant_values=255), (0, 0), 0.7)
    return cv2.remap(board, np.float32(squares * 12 + 11.5), None, cv2.INTER_LINEAR, borderValue=255)


def test_a_fisheye_is_recognised_and_fitted(tmp_path):
    matrix, distortion = np.array([[140.0, 0, 203], [0, 140, 147], [0, 0, 1]]), np.array([-0.02, 0.004, 0, 0])
    for index, (pan, tilt) in enumerate(
        [(0, 0), (0.7, 0), (-0.7, 0.1), (0, 0.45), (0.5, -0.4), (-0.5, -0.4), (-0.5, 0.4)]
    ):
        towards = cv2.Rodrigues(np.array([tilt, pan, 0.0]))[0]
        turn, place = towards @ cv2.Rodrigues(np.array([0.3, -0.2, 0.1]) * (-1) ** index)[0], towards @ (0, 0, 0.6)
        save(tmp_path / f"left/{index}.png", fisheye_picture(turn, place, matrix, distortion))
        save(tmp_path / f"right/{index}.png", fisheye_picture(TURN @ turn, TURN @ place + SHIFT, matrix, distortion))
    twinsr("calibrate", "rig", "--data", tmp_path, "--square", 0.1, "--board", "7x5", "-o", tmp_path / "r.json")
    rig = Calibration(tmp_path / "r.json").rig_for(Size(400, 300))
    assert rig.left.fisheye and rig.baseline == pytest.approx(0.12, rel=0.01)
    wide = POINTS * (7, 7, 1)  # to 46 degrees off the axis
    true = SimpleNamespace(matrix=matrix, distortion=distortion, fisheye=True)
    assert np.abs(raw_pixels(rig.left, wide) - raw_pixels(true, wide)).max() < 1


# Lens models


def four_coefficients(distortion):
    return OPENCV | {"D1": distortion, "D2": distortion}


@pytest.mark.parametrize("lens", ["fisheye", "pinhole"])
def test_an_unnamed_lens_is_told_by_the_rectification_that_was_saved(lens, tmp_path):
    arguments = (MATRIX, FISHEYE, MATRIX, FISHEYE, SIZE, TURN, SHIFT[:, None])
    made = cv2.stereoRectify(*arguments, alpha=0)
    if lens == "fisheye":
        made = cv2.fisheye.stereoRectify(*arguments, cv2.fisheye.CALIB_ZERO_DISPARITY)
    values = four_coefficients(FISHEYE) | dict(zip(("R1", "R2", "P1", "P2"), made, strict=False))
    rig = Calibration(opencv_file(tmp_path / "a.yml", values)).rig_for(SIZE)
    assert rig.left.fisheye == rig.right.fisheye == (lens == "fisheye")
    check_geometry(rig, TURN, SHIFT)
    with pytest.raises(TwinsrError, match="--lens fisheye"):
        Calibration(values | {"P1": made[2] * 1.1}).rig_for(SIZE)


@pytest.mark.parametrize(
    ("values", "lens", "fisheye"),
    [
        (four_coefficients([0.02, -0.1, 0.2, -0.1]), None, True),
        (four_coefficients([-0.28, 0.07, 0.0002, 0]), None, False),
        (four_coefficients([0, 0, 0, 0]), None, False),
        (four_coefficients(FISHEYE) | {"distortion_model": "equidistant"}, None, True),
        (four_coefficients(FISHEYE) | {"fisheye_model": 0}, None, False),
        (four_coefficients(FISHEYE), "fisheye", True),
        (four_coefficients(FISHEYE), "pinhole", False),
    ],
)
def test_a_lens_is_stated_named_or_evident(values, lens, fisheye):
    rig = Calibration(values, lens=lens).rig_for(SIZE)
    assert rig.left.fisheye == rig.right.fisheye == fisheye
    check_geometry(rig, TURN, SHIFT)


def test_a_lens_that_could_be_either_is_refused(tmp_path):
    path = opencv_file(tmp_path / "a.yml", four_coefficients(FISHEYE))
    with pytest.raises(TwinsrError, match="--lens fisheye or --lens pinhole"):
        RigOptions((path,)).calibration()
    assert RigOptions((path,), lens="fisheye").calibration().rig_for(SIZE).left.fisheye
    with pytest.raises(TwinsrError, match="with --rig"):
        RigOptions(lens="fisheye").calibration()


@given(st.floats(20, 120))
def test_a_rectified_fisheye_keeps_its_detail_and_shows_nothing_beyond_the_frame(focal):
    matrix = np.array([[focal, 0, 47], [0, focal, 33], [0, 0, 1]])  # 20 sees 275 degrees across
    view = StereoRig.from_pose([Optics(matrix, FISHEYE / 10, True)] * 2, TURN, SHIFT, SIZE).right
    maps = cv2.fisheye.initUndistortRectifyMap(matrix, view.distortion, view.rotation, view.projection[:, :3], SIZE, 5)
    assert all(places.min() >= 0 and places.max() <= side - 1 for places, side in zip(maps, SIZE, strict=True))
    assert focal <= view.projection[0, 0] < 1.25 * focal


# ROS


def camera_info(centre, tx, **changes):
    """The left camera is told by its principal point, 48."""
    values = {
        "width": 96,
        "height": 64,
        "distortion_model": "plumb_bob",
        "d": [0.0] * 5,
        "r": np.eye(3).ravel().tolist(),
    }
    return (
        values
        | {"k": [100, 0, centre, 0, 100, 32, 0, 0, 1], "p": [100, 0, 48, tx, 0, 100, 32, 0, 0, 0, 1, 0]}
        | changes
    )


def written(folder, **cameras):
    for name, values in cameras.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(values))
    return [folder / f"{name}.yaml" for name in cameras]


def check_sides(calibration):
    rig = calibration.rig_for(SIZE)
    assert (rig.left.matrix[0, 2], rig.right.matrix[0, 2], rig.baseline) == pytest.approx((48, 51, 0.075))
    assert rig.from_left().left.projection[0, 3] == 0 and rig.from_left().right.projection[0, 3] == pytest.approx(-7.5)


@pytest.mark.parametrize("offsets", [(0, -7.5), (0, 7.5), (7.5, 0), (-7.5, 0)])
@pytest.mark.parametrize("order", [1, -1])
def test_sides_follow_names_whatever_the_sign_of_tx(offsets, order, tmp_path):
    left, right = camera_info(48, offsets[0]), camera_info(51, offsets[1])
    check_sides(Calibration(written(tmp_path, front_left_left=left, front_left_right=right)[::order]))
    check_sides(Calibration({"left": left, "right": right}))
    check_sides(Calibration([left, right][::order], left_camera="first" if order == 1 else "second"))
    named = [info | {"header": {"frame_id": f"camera_infra{n}_optical_frame"}} for n, info in ((1, left), (2, right))]
    check_sides(Calibration(named[::order]))


def test_unnamed_sides_follow_a_negative_tx_and_no_other():
    check_sides(Calibration([camera_info(51, -7.5), camera_info(48, 0)]))
    with pytest.raises(TwinsrError, match=r"positive Tx.*--left-camera"):
        Calibration([camera_info(48, 0), camera_info(51, 7.5)])


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ({"camera_name": "right"}, {"camera_name": "left"}, "disagree"),
        ({"camera_name": "narrow_stereo/left"}, camera_info(51, 7.5), "not to the right"),
        ({}, camera_info(51, 0), "no baseline"),
        ({"k": [0] * 9}, {}, "uncalibrated"),
        ({"distortion_model": "fov"}, {}, "distortion_model 'fov'"),
        ({"camera_model": "fisheye", "d": [0.1] * 5}, {}, "a fisheye has 4"),
        ({"width": 48}, {}, "different frame sizes"),
    ],
)
def test_ros_files_that_cannot_be_right_are_refused(left, right, message, tmp_path):
    with pytest.raises(TwinsrError, match=message):
        Calibration(written(tmp_path, left=camera_info(48, 0) | left, right=camera_info(51, -7.5) | right))


@pytest.mark.parametrize("naming", [{"camera_model": "fisheye"}, {"distortion_model": "equidistant"}])
def test_ros_fisheyes_by_either_key(naming):
    rig = Calibration([camera_info(48, tx, d=[*FISHEYE, 0], **naming) for tx in (0, -7.5)]).rig_for(SIZE)
    assert rig.left.fisheye and rig.right.fisheye and (rig.right.distortion == FISHEYE).all()


def test_messages_in_memory_and_their_region_of_interest():
    roi = SimpleNamespace(x_offset=10, y_offset=4, width=48, height=32)
    messages = [
        SimpleNamespace(**{key: np.array(value) if key in "krp" else value for key, value in info.items()}, roi=roi)
        for info in (camera_info(48, 0), camera_info(51, -7.5))
    ]
    rig = Calibration(Calibration(messages)).rig_for(Size(48, 32))  # half the size, but a crop and not binned
    np.testing.assert_array_equal(rig.right.matrix, [[100, 0, 41], [0, 100, 28], [0, 0, 1]])
    assert Calibration(rig).rig_for(Size(48, 32)).baseline == pytest.approx(0.075)


def test_aliases_do_not_blow_up(tmp_path):
    laughs = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
    merges = "m0: &m0 {a: 1}\n" + "".join(f"m{n}: &m{n} {{<<: [{f'*m{n - 1},' * 9}]}}\n" for n in range(1, 30))
    left, right = written(tmp_path, left=camera_info(48, 0), right=camera_info(51, -7.5))
    left.write_text(laughs + merges + left.read_text().replace("plumb_bob", "*a29"))
    check_sides(Calibration([left, right]))
    left.write_text(left.read_text() + "k: *a29")
    with pytest.raises(TwinsrError, match="gives k twice"):
        Calibration([left, right])


# ZED, Kalibr and EuRoC


def test_zed_in_each_mode_and_in_metres():
    calibration = Calibration(shared(f"{CALIBRATIONS}/SN1267.conf"))
    turn = cv2.Rodrigues(np.array([-0.00325192, 0.0228216, -0.00116869]))[0]
    for size, centre in ((Size(672, 376), 348.013), (Size(1280, 720), 665.025), (Size(2208, 1242), 1157.05)):
        assert calibration.rig_for(size).right.matrix[0, 2] == centre
        check_geometry(calibration.rig_for(size), turn, np.array([-0.12, 0, 0]))
    with pytest.raises(TwinsrError, match=r"1280x720 or 1920x1080.*--rig-size"):
        calibration.rig_for(Size(640, 360))
    binned = Calibration(shared(f"{CALIBRATIONS}/SN1267.conf"), size="1280x720").rig_for(Size(640, 360))
    assert binned.left.matrix[0, 0] == 700.357 / 2


@pytest.mark.parametrize(
    ("terms", "distortion"),
    [
        ("k1=.02\nk2=.003\nk3=-.005\nk4=.001\n", FISHEYE),
        (
            "k1=.1\nk2=0\np1=0\np2=0\n[SIDE_DISTO]\nk1=.01\nk2=.02\nk3=.03\nk4=.04\nk5=.05\nk6=.06\np1=.001\np2=.002\n",
            [0.01, 0.02, 0.001, 0.002, 0.03, 0.04, 0.05, 0.06],
        ),
    ],
)
def test_zeds_other_lens_models(terms, distortion, tmp_path):
    camera = "[SIDE_CAM_VGA]\nfx=350\nfy=350\ncx=336\ncy=188\n" + terms
    pose = "[STEREO]\nBaseline=120\nTY=2\nTZ=1\nRX_VGA=0.02\nCV_VGA=-0.01\nRZ_VGA=0.015\n"
    (tmp_path / "SN1.conf").write_text(camera.replace("SIDE", "LEFT") + camera.replace("SIDE", "RIGHT") + pose)
    rig = Calibration(tmp_path).rig_for(Size(672, 376))
    assert rig.left.fisheye == (len(distortion) == 4) and rig.right.distortion.tolist() == list(distortion)
    check_geometry(rig, TURN, SHIFT)


def test_kalibr_from_the_folder_that_it_leaves(tmp_path):
    text = shared(f"{CALIBRATIONS}/camchain-imucam.yaml").read_text()
    others = {
        "imu-run.yaml": "imu0: {model: calibrated}",
        "results-cam-run.txt": "Results\n===\ncam0 (/a):\n\tq: [1] +- [2]",
    }
    for name, content in ({"camchain-run.yaml": text, "camchain-imucam-run.yaml": text} | others).items():
        (tmp_path / name).write_text(content)
    rig = Calibration(tmp_path).rig_for(Size(640, 480))
    chain = yaml.safe_load(text)
    pose = np.array(chain["cam1"]["T_cam_imu"]) @ np.linalg.inv(chain["cam0"]["T_cam_imu"])
    assert rig.left.fisheye and rig.left.matrix[0, 0] == chain["cam0"]["intrinsics"][0]
    check_geometry(rig, pose[:3, :3], pose[:3, 3])

    mirrored = {"cam0": chain["cam1"], "cam1": chain["cam0"] | {"T_cn_cnm1": np.linalg.inv(pose)}}
    check_geometry(Calibration(mirrored).rig_for(Size(640, 480)), pose[:3, :3], pose[:3, 3])
    del mirrored["cam0"]["rostopic"]
    with pytest.raises(TwinsrError, match="--left-camera"):
        Calibration(mirrored)


def test_euroc_from_its_folder_or_in_either_order(tmp_path):
    files = [shared(f"{CALIBRATIONS}/euroc_cam{n}_sensor.yaml") for n in (0, 1)]
    for n, file in enumerate(files):
        (tmp_path / f"mav0/cam{n}").mkdir(parents=True)
        shutil.copy(file, tmp_path / f"mav0/cam{n}/sensor.yaml")
    left, right = (np.reshape(yaml.safe_load(file.read_text()[10:])["T_BS"]["data"], (4, 4)) for file in files)
    pose = np.linalg.inv(right) @ left
    for given_as in (tmp_path, files[::-1]):
        rig = Calibration(given_as).rig_for(Size(752, 480))
        assert not rig.left.fisheye and (rig.left.matrix[0, 0], rig.baseline) == pytest.approx(
            (458.654, 0.110), abs=1e-3
        )
        check_geometry(rig, pose[:3, :3], pose[:3, 3])


# Folders and sizes


def test_folders_as_ros_and_kitti_leave_them(tmp_path):
    written(tmp_path, left=camera_info(48, 0), right=camera_info(51, -7.5))
    (tmp_path / "ost.txt").write_text("# oST version 5.0 parameters\n\n[image]\n\nwidth\n96\n\n[narrow_stereo/left]\n")
    check_sides(Calibration(tmp_path))
    opencv_file(tmp_path / "older.yml")
    with pytest.raises(TwinsrError, match="not one calibration"):
        Calibration(tmp_path)
    (tmp_path / "kitti").mkdir()
    (tmp_path / "kitti/calib_cam_to_cam.txt").write_text(
        "P0: 99 0 48 0 0 99 32 0 0 0 1 0\nP1: 99 0 48 -9.9 0 99 32 0 0 0 1 0"
    )
    (tmp_path / "kitti/calib_velo_to_cam.txt").write_text(
        "calib_time: 15-Mar-2012 11:37:16\nR: 1 0 0 0 1 0 0 0 1\nT: 0 0 1"
    )
    assert Calibration(tmp_path / "kitti").rig_for(SIZE).baseline == pytest.approx(0.1)


def test_two_whole_calibrations_are_not_mixed():
    with pytest.raises(TwinsrError, match="different values of T"):
        Calibration([OPENCV, OPENCV | {"T": SHIFT * 2}])


def test_a_file_whose_second_camera_is_the_left_one():
    rig = Calibration(OPENCV | {"R": TURN.T, "T": -TURN.T @ SHIFT}, left_camera="second").rig_for(SIZE)
    check_geometry(rig, TURN, SHIFT)


@pytest.mark.parametrize("factor", [2, 4])
def test_binned_frames_see_the_same_scene_and_that_is_logged(factor, caplog):
    calibration = Calibration(OPENCV, size=SIZE)
    assert calibration.size == SIZE and Calibration(OPENCV).size is None
    with caplog.at_level(logging.INFO, "twinsr"):
        binned = calibration.rig_for(Size(96 // factor, 64 // factor))
    assert f"binned by {factor}" in caplog.text and binned.size == (96 // factor, 64 // factor)
    whole = raw_pixels(calibration.rig_for(SIZE).right, POINTS)
    np.testing.assert_allclose(raw_pixels(binned.right, POINTS), (whole + 0.5) / factor - 0.5)
    check_geometry(binned, TURN, SHIFT)


@pytest.mark.parametrize("frame", [(64, 48), (48, 64), (48, 30), (72, 48), (192, 128)])
def test_other_sizes_are_refused(frame):
    with pytest.raises(TwinsrError, match="is for 96x64 frames"):
        Calibration(OPENCV | {"image_size": SIZE}).rig_for(Size(*frame))


@pytest.mark.parametrize(
    ("calibrated", "frame"), [((640, 480), (848, 480)), ((640, 480), (752, 480)), ((1280, 800), (1280, 720))]
)
def test_a_file_with_no_size_is_not_taken_for_another_mode(calibrated, frame):
    matrix = np.array([[500, 0, calibrated[0] / 2], [0, 500, calibrated[1] / 2], [0, 0, 1]])
    calibration = Calibration(OPENCV | {"M1": matrix, "M2": matrix})
    assert calibration.rig_for(Size(*calibrated)).size == calibrated
    with pytest.raises(TwinsrError, match=r"states no size.*--rig-size"):
        calibration.rig_for(Size(*frame))


def test_a_rig_of_the_first_release_opens_unchanged():
    path = shared("released/d3e0d70/rig.json")
    stored, read = json.loads(path.read_text()), Calibration(path).rig_for(Size(640, 480)).to_record()
    assert read == {key: stored[key] for key in read}
