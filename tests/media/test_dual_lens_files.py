import numpy as np
import pytest
from helpers import refusal, save, twinsr
from media_files import error, frames_of, make_video, textured_pair
from PIL import Image

from twinsr.errors import TwinsrError
from twinsr.images import read_picture, read_rgb
from twinsr.media.dual_lens_tasks import dual_lens_plan
from twinsr.media.saving import Saving
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.sample import motorcycle

WIDE = textured_pair(48, 32)[0]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    truth, path = motorcycle()[0][100:292, 200:456], tmp_path_factory.mktemp("rig") / "rig.safetensors"
    wide = np.array(Image.fromarray(truth).reduce(2))
    DualLensUpscaler.adapt(wide, truth[32:160, 48:208], steps=1).save(path)
    return path


def test_only_the_word_tele_makes_a_tele_frame(tmp_path):
    for name in ("telephone_box.png", "hostelEntrance.png", "a_tele.png", "tele/b.png"):
        save(tmp_path / "in" / name, WIDE)
    tasks, refused = dual_lens_plan([tmp_path / "in"], tmp_path / "out", Saving())
    assert [task.sources[0].stem for task in tasks] == ["hostelEntrance", "telephone_box"]
    assert sorted(path.stem for path in refused) == ["a_tele", "b"]
    with pytest.raises(TwinsrError, match="typo does not exist"):
        dual_lens_plan([tmp_path / "in", tmp_path / "typo"], tmp_path / "out", Saving())


@pytest.mark.parametrize("suffix", ["jpg", "tif", "heic"])
def test_a_photo_is_written_in_other_formats_with_its_exif(suffix, rig, tmp_path):
    exif = Image.Exif()
    exif[272] = "Phone 11"
    Image.fromarray(WIDE).save(tmp_path / "wide.png", exif=exif)
    twinsr("dual-lens", tmp_path / "wide.png", "--rig", rig, "-o", tmp_path / f"a.{suffix}")
    written = read_picture(tmp_path / f"a.{suffix}")
    assert written.pixels.shape == (64, 96, 3) and error(written.pixels, WIDE) < 4 and b"Phone 11" in written.exif


def test_a_folders_pictures_and_videos_are_all_done(rig, tmp_path, capsys):
    save(tmp_path / "in/a.png", WIDE), make_video(tmp_path / "in/b.mp4", [WIDE] * 2)
    twinsr("dual-lens", tmp_path / "in", "--rig", rig, "-o", tmp_path / "out", "--format", "jpg")
    assert error(read_rgb(tmp_path / "out/a.jpg"), WIDE) < 4
    assert [error(frame, WIDE) < 5 for _, frame in frames_of(tmp_path / "out/b.mp4")] == [True] * 2
    Image.fromarray(WIDE).save(tmp_path / "own.png")
    assert "--overwrite" in refusal(
        capsys, "dual-lens", tmp_path / "in/a.png", "--rig", rig, "-o", tmp_path / "own.png"
    )
