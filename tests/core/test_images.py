import numpy as np
import pytest
from helpers import real_pair, save
from PIL import Image, ImageCms, ImageOps

from twinsr.errors import TwinsrError
from twinsr.images import Picture, read_picture, read_rgb, read_size, write_pictures

PICTURE = real_pair(40, 24)[0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_upright(tmp_path, orientation, suffix):
    image, path = Image.fromarray(PICTURE), tmp_path / f"a.{suffix}"
    image.getexif()[274] = orientation
    image.save(
        path, exif=image.getexif(), quality=100, subsampling=0, lossless=True
    ) if suffix != "tif" else image.save(path, exif=image.getexif())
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


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp"])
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
