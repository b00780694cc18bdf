import ctypes
import subprocess
import sys

import numpy as np
import pytest
from helpers import real_pair, refusal, save, shared, twinsr
from media_files import make_video, textured_pair
from PIL import Image, ImageCms

from twinsr.images import Picture, read_picture, read_rgb, read_views, write_pictures
from twinsr.images.picture import ColourCodes
from twinsr.media.saving import Saving
from twinsr.media.stereo_tasks import stereo_plan
from twinsr.media.stills import read_stereo
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.offsets import measure_offset

PAIR = real_pair(192, 128)


@pytest.fixture(scope="module")
def expected():
    return StereoUpscaler()(*PAIR)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("mpo/Panasonic-DMC-GX8.mpo", (1368, 1824)),
        ("heic/vision-pro.HEIC", (2560, 2560)),
        ("sbs/test.jps", (1944, 1296)),
    ],
)
def test_real_stereo_files_give_two_views_of_one_scene(name, size):
    pictures, _ = read_stereo([shared(f"data/formats/{name}")])
    left, right = (picture.pixels for picture in pictures)
    assert left.shape == right.shape == (*size, 3) and not np.array_equal(left, right)
    assert measure_offset(left, right)
    assert bool(pictures[0].icc_profile) == name.endswith("HEIC")


@pytest.mark.parametrize(
    "name", ["heic/arrow.heic", "exif/Portrait_6.jpg", "chessboard_opencv/left01.jpg", "png16/basn2c16.png"]
)
def test_an_ordinary_photo_needs_a_second_view(name, tmp_path, capsys):
    assert "second view is needed" in refusal(capsys, "stereo", shared(f"data/formats/{name}"), "-o", tmp_path)


def test_a_phones_jpeg_with_a_thumbnail_is_not_stereo(tmp_path):
    Image.fromarray(PAIR[0]).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    assert len(read_views(tmp_path / "a.jpg")) == 1


@pytest.mark.parametrize("join", [np.hstack, np.vstack])
def test_one_picture_of_both_views(join, expected, tmp_path):
    twinsr("stereo", save(tmp_path / "a.png", join(PAIR)), "-o", tmp_path)
    np.testing.assert_array_equal([read_rgb(tmp_path / f"a_{side}.png") for side in ("left", "right")], expected)


@pytest.mark.parametrize(("name", "form"), [("a.jps", "JPEG"), ("a.PNS", "PNG")])
def test_jps_and_pns_have_the_right_view_first(name, form, tmp_path):
    Image.fromarray(np.hstack([PAIR[1] * 0, PAIR[0]])).save(tmp_path / name, form)
    twinsr("stereo", tmp_path / name, "-o", tmp_path)
    assert read_rgb(tmp_path / "a_left.png").mean() > 50 > read_rgb(tmp_path / "a_right.png").mean()


def test_views_with_different_orientation_tags(expected, tmp_path):
    turned = Image.fromarray(np.rot90(PAIR[1]))
    turned.getexif()[274] = 6
    turned.save(tmp_path / "R.png", exif=turned.getexif())
    twinsr("stereo", save(tmp_path / "L.png", PAIR[0]), tmp_path / "R.png", "-o", tmp_path / "out")
    np.testing.assert_array_equal(read_rgb(tmp_path / "out/R.png"), expected[1])


def test_depth_alpha_and_profile_reach_the_output(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    views = [np.dstack([view, np.full(view.shape[:2], 99, np.uint8)]).astype(np.uint16) * 257 for view in PAIR]
    write_pictures({tmp_path / f"{side}.png": Picture(view, profile) for side, view in zip("LR", views, strict=True)})
    twinsr("stereo", tmp_path / "L.png", tmp_path / "R.png", "-o", tmp_path / "out")
    written = read_picture(tmp_path / "out/L.png")
    assert (written.pixels.dtype, written.icc_profile) == (np.uint16, profile) and (
        written.pixels[..., 3] == 99 * 257
    ).all()


@pytest.mark.parametrize("folders", [["l", "r"], ["."]])
def test_folders_go_on_past_bad_pairs_name_them_and_end_non_zero(folders, expected, tmp_path, capsys):
    for name in ("a", "b", "c", "d"):
        for side, view in zip("lr", PAIR, strict=True):
            save(tmp_path / side / f"{name}.png", view)
    (tmp_path / "r/a.png").unlink()
    (tmp_path / "l/c.png").write_bytes(b"cut")
    for _ in range(2):  # the second run must not take the first one's outputs as inputs
        with pytest.raises(SystemExit):
            twinsr("stereo", *(tmp_path / folder for folder in folders), "-o", tmp_path / "out")
        said = capsys.readouterr().err
        assert "l/a.png: it has no other view" in said and "l/c.png is damaged" in said and "2 of 4" in said
    written = sorted(path for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert [path.name for path in written] == ["b.png", "d.png"] * 2
    np.testing.assert_array_equal(read_rgb(written[-1]), expected[1])


def test_two_folders_pair_names_that_differ_by_their_side(tmp_path):
    for number in (1, 2):
        save(tmp_path / f"a/frame_000{number}_L.png", PAIR[0]), save(tmp_path / f"b/frame_000{number}_R.png", PAIR[1])
    stills, unpaired = stereo_plan([tmp_path / "a", tmp_path / "b"], tmp_path / "out", Saving())
    assert [[path.stem[-3:] for path in still.targets] for still in stills] == [["1_L", "1_R"], ["2_L", "2_R"]]
    assert not unpaired


def test_two_inputs_never_share_an_output(tmp_path, capsys):
    save(tmp_path / "in/a.png", np.hstack(PAIR))
    Image.fromarray(np.hstack(PAIR)).save(tmp_path / "in/a.jpg")
    assert "would both be written" in refusal(capsys, "stereo", tmp_path / "in", "-o", tmp_path / "out")


def test_a_huge_file_is_refused_unread(tmp_path, capsys):
    with (tmp_path / "a.png").open("wb") as file:
        file.truncate(700_000_000)
    assert "too large" in refusal(capsys, "stereo", tmp_path / "a.png", "-o", tmp_path / "out")


def test_nothing_in_a_folder_is_passed_over_in_silence(tmp_path, capsys):
    folder, small = tmp_path / "in", textured_pair()
    save(folder / "joined.png", np.hstack(small))
    for side, view in zip(("left", "right"), small, strict=True):
        for name, form in (("a_{}.jfif", "JPEG"), ("b_{}.avif", "AVIF"), ("c_{}.picture", "PNG")):
            Image.fromarray(view).save(folder / name.format(side), form)
        make_video(folder / f"a_{side}.mp4", [view])
    make_video(folder / "film.mp4", [np.hstack(small)]).rename(folder / "film")
    (folder / "a_left.cr3").write_bytes(bytes(99))
    (folder / "notes.txt").write_text("shot on Monday")
    with pytest.raises(SystemExit):
        twinsr("stereo", folder, "-o", tmp_path / "out")
    said = capsys.readouterr().err
    assert "a_left.cr3" in said and "notes.txt" in said and "1 of 7" in said
    names = [name.format(side) for name in ("a_{}.png", "b_{}.png", "c_{}.png") for side in ("left", "right")]
    names += ["joined_left.png", "joined_right.png", "a_left.mp4", "a_right.mp4", "film.mkv"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(names)


@pytest.mark.skipif(sys.platform != "linux", reason="gives up root's capabilities through prctl")
def test_locked_folders_are_named(tmp_path):
    def as_plain_user():
        for capability in (1, 2):  # to pass over a file's permissions
            ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)

    for name in ("a_L", "a_R", "locked/b_L", "locked/b_R"):
        save(tmp_path / f"in/{name}.png", PAIR[0][:8, :8])
    cases = [["in/locked/b_L.png", "in/locked/b_R.png"], ["in/a_L.png", "in/a_R.png", "-o", "in/locked/x"], ["in"]]
    code = f"""
from twinsr.cli import main
for case in {cases}:
    try:
        main(["stereo", *case])
    except SystemExit as stopped:
        print(stopped.code)
"""
    (tmp_path / "in/locked").chmod(0)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, preexec_fn=as_plain_user, capture_output=True, text=True
    )
    (tmp_path / "in/locked").chmod(0o700)
    assert done.stdout.split() == ["1"] * 3 and "Traceback" not in done.stderr
    assert sum("locked" in line for line in done.stderr.splitlines()) == 3
    assert (tmp_path / "out/a_L.png").exists()


def test_a_result_that_cannot_be_written_is_named_and_the_rest_are_written(tmp_path, capsys):
    for number in range(7):
        codes = ColourCodes(9, 16) if number == 2 else None
        write_pictures({tmp_path / f"in/{number}_{side}.png": Picture(PAIR[0][:8, :8], None, codes) for side in "LR"})
    with pytest.raises(SystemExit, match="1"):
        twinsr("stereo", tmp_path / "in", "-o", tmp_path / "out", "--format", "jpg")
    said = capsys.readouterr().err
    assert "2_L.png" in said and "HDR" in said and "1 of 7" in said
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == list("013456")
