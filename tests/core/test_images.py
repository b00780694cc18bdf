import zlib
from dataclasses import replace

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import real_pair, save, shared
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from twinsr.errors import TwinsrError
from twinsr.images import (
    WRITTEN_SUFFIXES,
    Picture,
    is_marked_picture,
    read_picture,
    read_rgb,
    read_size,
    read_views,
    write_pictures,
    write_views,
)

PICTURE = real_pair(40, 24)[0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_upright(tmp_path, orientation, suffix):
    image, path = Image.fromarray(PICTURE), tmp_path / f"a.{suffix}"
    image.getexif()[274] = orientation
    best = {} if suffix == "tif" else {"quality": 100, "subsampling": "4:4:4", "lossless": True}
    image.save(path, exif=image.getexif(), **best)
    upright = ImageOps.exif_transpose(image)
    assert np.abs(read_rgb(path) - np.asarray(upright, int)).max() < 8
    assert read_size(path) == upright.size


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_depth_channels_and_profile_survive(tmp_path, shape, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() if len(shape) == 3 else None
    write_pictures({tmp_path / "é.png": Picture(pixels, profile)})
    read = read_picture(tmp_path / "é.png")
    np.testing.assert_array_equal(read.pixels, pixels, strict=True)
    assert read.icc_profile == profile


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp", "ppm", "avif"])
def test_a_cut_file_is_refused_in_our_words_alone(tmp_path, suffix, capfd):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(real_pair(200, 120)[0]).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(TwinsrError, match="damaged"):
        read_picture(path)
    assert not capfd.readouterr().err


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 9000 9000 255 ")
    with pytest.raises(TwinsrError, match="crop or reduce"):
        read_picture(tmp_path / "a.pgm")


def test_pictures_are_written_together_or_not_at_all(tmp_path):
    old = save(tmp_path / "a.png", PICTURE).read_bytes()
    (tmp_path / "b.png").mkdir()
    with pytest.raises(TwinsrError):
        write_pictures({tmp_path / name: Picture(PICTURE[::-1].copy()) for name in ("a.png", "b.png")})
    assert (tmp_path / "a.png").read_bytes() == old
    assert len(list(tmp_path.iterdir())) == 2


DEEP = PICTURE * np.uint16(257)
GREY = PICTURE[..., 1].copy()
HALF = np.full((24, 40), 128, np.uint8)
INKS = np.dstack([255 - PICTURE, HALF * 0])
TIFFS = {
    "planes": (np.moveaxis(DEEP, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, DEEP),
    "tiles": (DEEP, {"tile": (16, 16), "compression": "lzw", "predictor": True, "byteorder": ">"}, DEEP),
    "big": (PICTURE, {"bigtiff": True, "compression": "zstd"}, PICTURE),
    "straight alpha": (np.dstack([PICTURE, HALF]), {"extrasamples": ["unassalpha"]}, np.dstack([PICTURE, HALF])),
    "multiplied alpha": (np.dstack([PICTURE // 2, HALF]), {"extrasamples": ["assocalpha"]}, np.dstack([PICTURE, HALF])),
    "infrared": (np.dstack([PICTURE, HALF]), {"extrasamples": ["unspecified"]}, PICTURE),
    "grey alpha": (
        np.dstack([GREY, HALF]) * np.uint16(257),
        {"photometric": "minisblack", "extrasamples": ["unassalpha"]},
        np.dstack([GREY, GREY, GREY, HALF]) * np.uint16(257),
    ),
    "white is zero": (255 - GREY, {"photometric": "miniswhite"}, GREY),
    "one bit": (GREY > 99, {"photometric": "minisblack"}, (GREY > 99) * np.uint8(255)),
    "twelve bits": (DEEP[..., 1] >> 4, {"bitspersample": 12}, DEEP[..., 1]),
    "palette": (GREY, {"colormap": np.outer([257, 0, 257], np.arange(256))}, np.dstack([GREY, GREY * 0, GREY])),
    "float": (PICTURE / np.float32(255), {"photometric": "rgb"}, DEEP),
    "signed": (GREY.astype(np.int16), {}, GREY.astype(np.uint16)),
    "inks": (INKS, {"photometric": "separated"}, PICTURE),
    "deep inks in planes": (
        np.moveaxis(INKS, 2, 0) * np.uint16(257),
        {"photometric": "separated", "planarconfig": "separate"},
        PICTURE,
    ),
    "inks and alpha": (
        np.dstack([INKS, HALF]),
        {"photometric": "separated", "extrasamples": ["unassalpha"]},
        np.dstack([PICTURE, HALF]),
    ),
    "jpeg": (PICTURE, {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)}, PICTURE),
}


def assert_like(read, wanted, levels=2):
    assert (read.shape, read.dtype) == (wanted.shape, wanted.dtype)
    assert np.abs(read - wanted.astype(int)).mean() < levels * np.iinfo(read.dtype).max / 255


@pytest.mark.parametrize("kind", TIFFS)
def test_every_ordinary_tiff(kind, tmp_path):
    stored, options, wanted = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_like(read_picture(tmp_path / "a.tif").pixels, wanted)


@pytest.mark.parametrize(
    ("stored", "options", "message"),
    [(GREY * np.float32(9), {}, "black and white are unknown"), (PICTURE, {"subfiletype": 1}, "raw file")],
)
def test_a_tiff_that_would_be_misread_is_refused(stored, options, message, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    with pytest.raises(TwinsrError, match=message):
        read_picture(tmp_path / "a.tif")


@given(st.integers(1, 65535), st.sampled_from([2, 3, 5, 6]), st.sampled_from([b" ", b"\r\n", b"\n# 7 7\n"]))
def test_a_pnms_stated_maximum_is_its_white(tmp_path_factory, white, kind, gap):
    share = (PICTURE if kind in (3, 6) else GREY)[:3, :4] / 255
    values = np.rint(share * white).astype(">u2" if white > 255 else "u1")
    body = values.tobytes() if kind > 3 else b" ".join(b"%d" % value for value in values.ravel())
    path = tmp_path_factory.getbasetemp() / "a.pnm"
    path.write_bytes(gap.join([b"P%d" % kind, b"4", b"3", b"%d" % white]) + b"\n" + body)
    read = read_picture(path).pixels
    np.testing.assert_allclose(read / np.iinfo(read.dtype).max, values / white, atol=0.002)
    if white > 255:
        np.testing.assert_array_equal(read_picture(path, stretch=False).pixels, values)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("I;16", "png"), ("P", "png"), ("RGB", "png"), ("P", "gif")]
)
def test_a_transparent_level_becomes_alpha(mode, suffix, tmp_path):
    grey = np.where(np.arange(24)[:, None] < 8, 0, GREY | 1).astype(np.uint8)
    image = Image.fromarray(grey.astype(np.uint16)) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(tmp_path / f"a.{suffix}", transparency=(0, 0, 0) if mode == "RGB" else 0)
    np.testing.assert_array_equal(read_picture(tmp_path / f"a.{suffix}").pixels[..., 3] > 0, grey > 0)


@pytest.mark.parametrize("suffix", sorted(set(WRITTEN_SUFFIXES) - {".pgm"}))
def test_every_format_is_marked_and_read_back_under_any_name(suffix, tmp_path):
    write_pictures({tmp_path / f"a{suffix}": Picture(PICTURE)}, quality=100)
    assert is_marked_picture(tmp_path / f"a{suffix}")
    misnamed = (tmp_path / f"a{suffix}").rename(tmp_path / "b.png")
    assert_like(read_picture(misnamed).pixels, PICTURE, levels=5)
    assert read_size(misnamed) == (40, 24)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".heic"])
@pytest.mark.parametrize("pixels", [DEEP, DEEP[..., 1], np.dstack([DEEP, HALF * np.uint16(257)])], ids=np.shape)
def test_deep_formats_keep_depth_and_channels(suffix, pixels, tmp_path):
    write_pictures({tmp_path / f"a{suffix}": Picture(pixels)}, quality=100)
    assert_like(read_picture(tmp_path / f"a{suffix}").pixels, pixels, levels=5)


@pytest.mark.parametrize("kind", ["heic", "avif"])
def test_hdr_colour_codes_go_wherever_they_can_and_are_never_dropped(kind, tmp_path):
    path = tmp_path / f"a.{kind}"
    if kind == "heic":
        codes = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
        pillow_heif.from_bytes("RGB;16", (40, 24), DEEP.tobytes()).save(path, quality=100, **codes)
    else:
        path.write_bytes(imagecodecs.avif_encode(DEEP >> 6, 100, bitspersample=10, primaries=9, transfer=16))
    picture = read_picture(path)
    assert_like(picture.pixels, DEEP, levels=5)
    write_pictures({tmp_path / "b.png": picture, tmp_path / "b.heic": picture})
    assert b"cICP\x09\x10\0\1" in (tmp_path / "b.png").read_bytes()
    assert {read_picture(tmp_path / name).colour_codes for name in ("b.png", "b.heic")} == {(9, 16)}
    with pytest.raises(TwinsrError, match="HDR"):
        write_pictures({tmp_path / "b.jpg": picture})


@pytest.mark.parametrize(("second", "views"), [(PICTURE[::-1], 2), (GREY, 1), (PICTURE[:12], 1)])
def test_an_untyped_mpo_picture_is_a_view_if_it_is_like_the_first(second, views, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.mpo", save_all=True, append_images=[Image.fromarray(second)])
    assert len(read_views(tmp_path / "a.mpo")) == views


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [(".mpo", PICTURE), (".heic", np.dstack([PICTURE, HALF])), (".heic", np.tile(PICTURE[:16], (1, 103, 1)))],
    ids=["mpo", "alpha", "tiles"],
)
def test_both_views_go_in_one_file(suffix, pixels, tmp_path):
    write_views(tmp_path / f"a{suffix}", [Picture(pixels), Picture(255 - pixels)], quality=95)
    for read, wanted in zip(read_views(tmp_path / f"a{suffix}"), (pixels, 255 - pixels), strict=True):
        assert_like(read.pixels, wanted, levels=8)


def test_a_row_wider_than_libpng_takes_is_written(tmp_path):
    with Image.open(save(tmp_path / "a.png", np.full((2, 1_000_004), 9, np.uint8))) as image:
        assert (image.size, image.getextrema()) == ((1_000_004, 2), (9, 9))


def test_xmp_is_put_right_and_otherwise_left_alone(tmp_path):
    kept = b"<dc:title>Width 20</dc:title>"
    old = (
        b'<r tiff:Orientation="6" hdrgm:Version="1.0" GPano:FullPanoWidthPixels=\'50\'>%b<exif:PixelXDimension>20'
        b"</exif:PixelXDimension><xmp:Thumbnails><rdf:Alt/></xmp:Thumbnails></r>"
    )
    write_pictures({tmp_path / "a.png": Picture(PICTURE, xmp=old % kept, scale=2)})
    assert read_picture(tmp_path / "a.png").xmp == (
        b"<r tiff:Orientation=\"1\" GPano:FullPanoWidthPixels='100'>%b<exif:PixelXDimension>40"
        b"</exif:PixelXDimension></r>" % kept
    )


@given(st.sampled_from([".jpg", ".png", ".tif"]), st.dictionaries(st.integers(0, 130), st.integers(0, 255), max_size=4))
def test_damaged_exif_never_costs_the_picture(tmp_path_factory, suffix, changes):
    tags = Image.Exif()
    tags.update({271: "Maker", 274: 1, 0x8769: {36867: "2020:08:10 11:16:55", 41486: 100.0}, 0x8825: {1: "N"}})
    exif = bytearray(tags.tobytes())
    for place, value in changes.items():
        exif[place % len(exif)] = value
    path = tmp_path_factory.getbasetemp() / f"a{suffix}"
    write_pictures({path: Picture(PICTURE, exif=bytes(exif))})
    assert read_picture(path).pixels.shape == PICTURE.shape


@pytest.mark.parametrize("suffix", ["png", "gif", "webp", "avif", "tif"])
def test_of_several_frames_the_first_is_read_with_a_warning(suffix, tmp_path, caplog):
    first, *others = (Image.new("RGB", (16, 16), (level,) * 3) for level in (50, 120, 200))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=others)
    assert read_rgb(tmp_path / f"a.{suffix}").mean() == pytest.approx(50, abs=2)
    assert "only the first" in caplog.text


@pytest.mark.parametrize("compressed", [False, True])
def test_a_pngs_metadata_is_found_in_text_chunks(compressed, tmp_path):
    exif, texts = Image.Exif(), PngImagePlugin.PngInfo()
    exif[274] = 6
    texts.add_text("Raw profile type exif", f"\nexif\n      32\n{exif.tobytes().hex()}\n", zip=compressed)
    texts.add_itxt("XML:com.adobe.xmp", "<x/>", zip=compressed)
    Image.fromarray(PICTURE).save(tmp_path / "a.png", pnginfo=texts)
    picture = read_picture(tmp_path / "a.png")
    assert (picture.pixels.shape, picture.xmp) == ((40, 24, 3), b"<x/>")


def test_each_page_of_a_lab_tiff_is_its_own_view(tmp_path):
    first, second = (Image.fromarray(view).convert("LAB") for view in (PICTURE, PICTURE[::-1]))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    for read, wanted in zip(read_views(tmp_path / "a.tif"), (PICTURE, PICTURE[::-1]), strict=True):
        assert_like(read.pixels, wanted)


@pytest.mark.parametrize(
    ("contents", "wanted"),
    [
        (b"P5\r\n2 1\r\n255\r\n\x07\x09", [[7, 9]]),
        (b"P5 2 1 255\r\n\x09", [[10, 9]]),
        (b"P2 2 1 255\n# 3 4\n7 9\n", [[7, 9]]),
        (
            b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 15\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\x0f\x05",
            [[[255] * 3 + [85]]],
        ),
    ],
    ids=["windows", "not windows", "comment", "pam"],
)
def test_pnm_as_other_programs_write_it(contents, wanted, tmp_path):
    (tmp_path / "a").write_bytes(contents)
    assert read_picture(tmp_path / "a").pixels.tolist() == wanted


def test_an_mpos_view_numbers_give_the_order(tmp_path):
    write_views(tmp_path / "a.mpo", [Picture(PICTURE), Picture(255 - PICTURE)])
    view_number = b"\x01\xb1\4\0\1\0\0\0"
    (tmp_path / "a.mpo").write_bytes(
        (tmp_path / "a.mpo").read_bytes().replace(view_number + b"\1", view_number + b"\3")
    )
    assert_like(read_views(tmp_path / "a.mpo")[1].pixels, PICTURE, levels=8)


def test_a_pngs_stereo_chunk_gives_the_layout_less_its_padding(tmp_path):
    view, chunk = PICTURE[:, :21], b"\0\0\0\1sTER\0" + zlib.crc32(b"sTER\0").to_bytes(4, "big")
    plain = imagecodecs.png_encode(np.hstack([view, view[:, :3] * 0, 255 - view]))
    (tmp_path / "a.png").write_bytes(plain[:33] + chunk + plain[33:])
    picture = read_picture(tmp_path / "a.png")
    assert picture.layout == "cross-eyed"
    np.testing.assert_array_equal(picture.pixels, np.hstack([view, 255 - view]))


def test_a_pngs_gamma_is_kept(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4, "big"))
    Image.fromarray(PICTURE).save(tmp_path / "a.png", pnginfo=chunks)
    write_pictures({tmp_path / "b.png": read_picture(tmp_path / "a.png")})
    with Image.open(tmp_path / "b.png") as written:
        assert written.info["gamma"] == 1


def test_a_spatial_photo_keeps_its_cameras_at_any_size(tmp_path):
    source = shared("data/formats/heic/vision-pro.HEIC")
    views = [replace(view, pixels=view.pixels[::40, ::40]) for view in read_views(source)]
    write_views(tmp_path / "a.heic", views)
    for before, after in zip(pillow_heif.open_heif(source), pillow_heif.open_heif(tmp_path / "a.heic"), strict=True):
        old, new = (image.info["heif"]["camera_intrinsic_matrix"] for image in (before, after))
        assert new == pytest.approx({name: value / 40 for name, value in old.items()})
    left, right = read_views(tmp_path / "a.heic")
    assert [left.heif_cameras, right.heif_cameras] == [view.heif_cameras for view in views]
    assert len(left.heif_cameras) == 3 and left.heif_cameras != right.heif_cameras
    assert_like(right.pixels, views[1].pixels, levels=8)
