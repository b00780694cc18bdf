import numpy as np
import pytest
from helpers import refusal, save, shared, twinsr
from media_files import error, exiftool, textured_pair
from PIL import Image

from twinsr.images import Picture, read_picture, read_rgb, read_views, write_pictures, write_views
from twinsr.media.saving import Saving
from twinsr.media.stereo_tasks import stereo_plan
from twinsr.media.stills import read_stereo

LEFT, RIGHT = PAIR = textured_pair()
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/></rdf:RDF></x:xmpmeta>'
)


@pytest.fixture
def views(tmp_path):
    return [save(tmp_path / f"in/a_{side}.png", view) for side, view in zip("LR", PAIR, strict=True)]


@pytest.mark.parametrize(
    ("name", "layout", "wanted"),
    [
        ("a.jps", None, np.hstack([RIGHT, LEFT])),
        ("a.JPG", None, np.hstack(PAIR)),
        ("a.tif", "top-bottom", np.vstack(PAIR)),
        ("a.heic", "side-by-side", np.hstack(PAIR)),
        ("a.png", "anaglyph", np.dstack([LEFT[..., :1], RIGHT[..., 1:]])),
    ],
)
def test_a_file_for_o_gets_both_views(name, layout, wanted, views, tmp_path):
    twinsr("stereo", *views, "-o", tmp_path / name, *(["--output-layout", layout] if layout else []))
    written = read_rgb(tmp_path / name)
    assert written.size == 4 * wanted.size and error(written, wanted) < 4


def test_a_cameras_metadata_is_kept_and_put_right_in_every_format(tmp_path):
    source = shared("data/formats/mpo/Panasonic-DMC-GX8.mpo")
    exif = read_views(source)[0].exif.replace(b"\x12\x01\3\0\1\0\0\0\1", b"\x12\x01\3\0\1\0\0\0\6")  # a quarter turn
    for side, view in zip("lr", PAIR, strict=True):
        Image.fromarray(np.rot90(view)).save(tmp_path / f"{side}.jpg", exif=exif, xmp=XMP, quality=98)
    twinsr("stereo", tmp_path / "l.jpg", tmp_path / "r.jpg", "-o", tmp_path / "a.mpo")
    left, right = read_views(tmp_path / "a.mpo")
    assert error(left.pixels, LEFT) < 4 and error(right.pixels, RIGHT) < 4
    others = [tmp_path / f"a.{suffix}" for suffix in ("png", "heic", "webp", "tif")]
    write_pictures(dict.fromkeys(others, left))
    write_pictures({tmp_path / "from_tiff.jpg": read_picture(others[-1])})

    before, mpo, *rest = exiftool(source, tmp_path / "a.mpo", *others, tmp_path / "from_tiff.jpg")
    for tags in (mpo, *rest):
        assert (tags["IFD0:Model"], tags["ExifIFD:DateTimeOriginal"]) == ("DMC-GX8", "2020:08:10 11:16:55")
        assert (tags["ExifIFD:ExifImageWidth"], tags.get("IFD0:Orientation", 1)) == (192, 1)
        assert (tags["XMP-xmp:Rating"], tags["IFD0:Software"]) == (4, "twinsr")
    notes = {key: value for key, value in before.items() if key.startswith("Panasonic:")}
    assert len(notes) > 50 and notes.items() <= mpo.items()
    assert mpo["MPImage1:MPImageType"] == mpo["MPImage2:MPImageType"] == 0x020002
    assert mpo["Doc2:IFD0:Model"] == "DMC-GX8"
    start, length = mpo["IFD1:ThumbnailOffset"], mpo["IFD1:ThumbnailLength"]
    (tmp_path / "thumbnail").write_bytes((tmp_path / "a.mpo").read_bytes()[start : start + length])
    assert error(read_rgb(tmp_path / "thumbnail"), LEFT) < 6


def test_format_same_keeps_each_inputs_kind_and_layout(views, tmp_path):
    write_views(tmp_path / "in/b.mpo", list(map(Picture, PAIR)))
    write_views(tmp_path / "in/c.heic", list(map(Picture, PAIR)))
    save(tmp_path / "in/d.jps", np.hstack([RIGHT, LEFT])), save(tmp_path / "in/e.heic", np.vstack(PAIR))
    twinsr("stereo", tmp_path / "in", "-o", tmp_path / "out", "--format", "same")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {path.name for path in (tmp_path / "in").iterdir()}
    for name, layout in {"b.mpo": None, "c.heic": None, "d.jps": "cross-eyed", "e.heic": "top-bottom"}.items():
        (left, right), found = read_stereo([tmp_path / "out" / name])
        assert (found, left.pixels.shape) == (layout, (128, 192, 3))
        assert error(left.pixels, LEFT) < 5 and error(right.pixels, RIGHT) < 5


def test_a_pair_in_one_file_is_named_without_its_sides(tmp_path):
    for name in ("a_{0}.png", "{1}/b.png", "scene/{1}.png", "{1}.png"):
        for sides in (("L", "left"), ("R", "right")):
            save(tmp_path / "in" / name.format(*sides), LEFT[:1, :1])
    tasks = stereo_plan([tmp_path / "in"], tmp_path / "out", Saving("mpo")).tasks
    assert sorted(task.targets for task in tasks) == [
        [tmp_path / f"out/{n}.mpo"] for n in ("a", "b", "scene", "stereo")
    ]


def test_quality_sets_the_size(views, tmp_path):
    for quality in (30, 95):
        twinsr("stereo", *views, "-o", tmp_path / f"{quality}.mpo", "--quality", quality)
    assert (tmp_path / "30.mpo").stat().st_size < (tmp_path / "95.mpo").stat().st_size / 2


def test_only_our_own_results_are_replaced_unasked(views, tmp_path, capsys):
    command, master = ("stereo", *views, "-o", tmp_path), tmp_path / "a_R.png"
    Image.fromarray(RIGHT).save(master)
    before = master.read_bytes()
    assert "--overwrite" in refusal(capsys, *command)
    assert master.read_bytes() == before and not (tmp_path / "a_L.png").exists()
    twinsr(*command, "--overwrite")
    twinsr(*command)
    assert read_rgb(master).shape == (128, 192, 3)
    assert "is an input" in refusal(capsys, "stereo", *views, "-o", views[0], "--overwrite")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o a.mp4", "save pictures as"),
        ("-o a.gif", "save pictures as"),
        ("-o a.png --format jpg", "already gives its format"),
        ("--format mkv", "cannot become mkv"),
        ("--format pdf", "no format"),
        ("-o a.mpo --output-layout anaglyph", "its own layout"),
        ("--quality 0", "1 to 100"),
        ("--codec vp3", "no video encoder"),
        ("--codec hevc", "is for video"),
        ("--sink fakesink", "add --camera"),
        ("--scale 4 --model edge-x2", "enlarges 2 times"),
    ],
)
def test_outputs_that_cannot_be_are_refused_first(arguments, message, views, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in refusal(capsys, "stereo", *views, *arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_name_that_is_not_utf_8_is_printed(tmp_path, capsys):
    twinsr("stereo", save(tmp_path / "caf\udce9.png", np.hstack(PAIR)), "-o", tmp_path)
    assert r"caf\udce9_left.png" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "layout"), [("a.png", "cross-eyed"), ("a.jpg", "cross-eyed"), ("a.jpg", "bottom-top")]
)
def test_a_frame_with_the_right_view_first_says_so(name, layout, views, tmp_path):
    twinsr("stereo", *views, "-o", tmp_path / name, "--output-layout", layout)
    (left, right), found = read_stereo([tmp_path / name])
    assert found == layout and error(left.pixels, LEFT) < 4 and error(right.pixels, RIGHT) < 4
    assert left.layout is None


def test_twelve_bit_values_stay_in_a_png_and_are_not_dark_in_a_picture_for_viewing(tmp_path):
    views = [save(tmp_path / f"{side}.png", view * np.uint16(16)) for side, view in zip("lr", PAIR, strict=True)]
    for name, levels in {"a.png": 16, "a.jpg": 1, "a.heic": 257, "a.ppm": 257}.items():
        twinsr("stereo", *views, "-o", tmp_path / name, "--bits", 12, "--output-layout", "side-by-side")
        assert error(read_picture(tmp_path / name).pixels / levels, np.hstack(PAIR)) < 4
